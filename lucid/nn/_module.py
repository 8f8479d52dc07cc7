"""The base class of layers and models."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lucid._base.arrays import Array
from lucid._base.checks import check_flag, check_optional_flag
from lucid._base.devices import OWN_DEVICE, check_device
from lucid._base.dtypes import DTypeLike, numpy_dtype
from lucid._base.sparse import zeroed
from lucid._tensor import Tensor
from lucid.nn import _hooks
from lucid.nn._hooked_call import call_with_hooks
from lucid.nn._hooks import HookHandle, HookTable, add_hook
from lucid.nn._parameter import Buffer, Parameter
from lucid.nn._placement import DeviceOfModule, convert_tensors
from lucid.nn._state import collect_state, load_state, tied_keys

__all__ = ["Module", "check_module"]

_REGISTRIES = ("_parameters", "_buffers", "_modules")


class _SetByInit:
    """A class attribute that `Module.__init__` hides, and that complains if it did not run."""

    def __get__(self, module: Module | None, owner: type) -> Any:
        if module is None:
            return self
        raise AttributeError(
            f"{owner.__name__}.__init__ must call super().__init__() before the module is used "
            "or given parameters, buffers or modules"
        )


def _set_by_init() -> Any:
    return _SetByInit()


def check_name(name: object) -> str:
    """Return `name`, if it can be one step of a state-dict key."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    if not name or "." in name:
        raise ValueError(f"name must be non-empty and have no '.', got {name!r}")
    return name


def _recurses(recurse: object) -> bool:
    return check_optional_flag("recurse", recurse)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """A layer or model. Parameters, buffers and modules assigned to it become part of it.

    A subclass calls `super().__init__()`, assigns its parts and defines `forward`.

    Every `register_*_hook` method returns a function that removes the hook, and that also works in
    a `with` statement. Hooks run in the order of registration; `prepend=True` puts one first.
    """

    device = DeviceOfModule()
    training: bool = _set_by_init()

    # Each member is in its registry and is an ordinary attribute too, so reading one is free.
    _parameters: dict[str, Parameter | None] = _set_by_init()
    _buffers: dict[str, Tensor | None] = _set_by_init()
    _modules: dict[str, Module | None] = _set_by_init()
    _non_persistent: set[str] = _set_by_init()
    _call_hooks: HookTable = _set_by_init()
    _state_hooks: HookTable = _set_by_init()

    # The dotted names that `set_state_dict_pass_attr` keeps out of the state.
    _passed_over: ClassVar[tuple[str, ...]] = ()
    # A wrapper names its child here, and then saves and loads the same keys as the bare child.
    _unprefixed_child: ClassVar[str | None] = None

    def __init__(self) -> None:
        # With two module bases this runs twice, and must keep what the first has registered.
        for name in (*_REGISTRIES, "_call_hooks", "_state_hooks"):
            self.__dict__.setdefault(name, {})
        self.__dict__.setdefault("_non_persistent", set())
        self.__dict__.setdefault("training", True)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself rather than this method, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._call_hooks:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def reset_parameters(self) -> None:
        """Draw the initial weights again. Layers that have weights override this."""

    # Members

    def __setattr__(self, name: str, value: Any) -> None:
        registry = self._registry_for(name, value)
        if registry is None or isinstance(getattr(type(self), name, None), property):
            self.setattr_raw(name, value)
            return
        if registry is self._buffers and value is not None:
            is_ready = isinstance(value, Buffer) or getattr(value, "requires_grad", False)
            value = value if is_ready else Buffer(value)
        self._register(registry, check_name(name), value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._unregister(name)

    def _registry_for(self, name: str, value: Any) -> dict[str, Any] | None:
        if isinstance(value, Parameter):
            return self._parameters
        if isinstance(value, Buffer):
            return self._buffers
        if isinstance(value, Module):
            return self._modules
        current = self._registry_of(name)
        if current is None or value is None:
            return current
        if current is self._parameters:
            raise TypeError(
                f"{name} must be a Parameter or None, got {type(value).__name__}; "
                f"assign to {name}.data to change its values, or delete it first"
            )
        stays_a_buffer = current is self._buffers and isinstance(value, Tensor | np.ndarray)
        return current if stays_a_buffer else None

    def _registry_of(self, name: str) -> dict[str, Any] | None:
        attributes = self.__dict__
        if name in attributes:
            for registry in _REGISTRIES:
                if name in attributes.get(registry, ()):
                    return attributes[registry]
        return None

    def _register(self, registry: dict[str, Any], name: str, value: Any) -> None:
        if name not in registry:
            self._unregister(name)
        registry[name] = self.__dict__[name] = value

    def _unregister(self, name: str) -> None:
        if "_modules" in self.__dict__:
            for registry in (self._parameters, self._buffers, self._modules):
                registry.pop(name, None)
            self._non_persistent.discard(name)

    def _is_reserved(self, name: str) -> bool:
        return hasattr(Module, name) or callable(getattr(type(self), name, None))

    def _checked_member_name(self, name: str) -> str:
        if self._is_reserved(check_name(name)):
            raise ValueError(f"name {name!r} would hide an attribute of {type(self).__name__}")
        return name

    def setattr_raw(self, name: str, value: object) -> None:
        """Set a plain attribute. A parameter or module set this way is no part of this module."""
        if self._registry_of(name) is not None:
            self._unregister(name)
        object.__setattr__(self, name, value)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child under `name`."""
        if module is not None and not isinstance(module, Module):
            raise TypeError(f"module must be a Module or None, got {type(module).__name__}")
        self._register(self._modules, self._checked_member_name(name), module)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter under `name`."""
        if param is not None and not isinstance(param, Parameter):
            raise TypeError(f"param must be a Parameter or None, got {type(param).__name__}")
        self._register(self._parameters, self._checked_member_name(name), param)

    def register_buffer(
        self,
        name: str,
        buffer: Tensor | ArrayLike | None,
        dtype: DTypeLike | None = None,
        *,
        persistent: bool = True,
    ) -> None:
        """Add state that is not trained. Unless `persistent`, it stays out of the state dict."""
        persistent = check_optional_flag("persistent", persistent)
        if buffer is not None and (dtype is not None or not isinstance(buffer, Buffer)):
            buffer = Buffer(buffer, dtype)
        self._register(self._buffers, self._checked_member_name(name), buffer)
        if persistent:
            self._non_persistent.discard(name)
        else:
            self._non_persistent.add(name)

    # Walking the tree. Whatever is reachable by several names comes once, under the first.

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield each direct child with its name."""
        seen = set()
        for name, child in tuple(self._modules.items()):
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """Yield the direct children."""
        return (child for _, child in self.named_children())

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """Yield this module and then its descendants, depth first, with their dotted names."""
        seen = {}
        stack = [(prefix, self)]
        while stack:
            path, module = stack.pop()
            if id(module) not in seen:
                seen[id(module)] = module
                yield path, module
                for name, child in reversed(module._modules.items()):
                    if child is not None:
                        stack.append((_joined(path, name), child))

    def modules(self) -> Iterator[Module]:
        """Yield this module and then its descendants, depth first."""
        return (module for _, module in self.named_modules())

    def _tensors(self, registry: str, prefix: str, recurse: bool) -> Iterator[tuple[str, str, Any]]:
        seen = {}
        for path, module in self.named_modules(prefix) if recurse else ((prefix, self),):
            for name, tensor in tuple(getattr(module, registry).items()):
                if tensor is not None and id(tensor) not in seen:
                    seen[id(tensor)] = tensor
                    yield path, name, tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield each parameter with its dotted name. A tied parameter comes once."""
        found = self._tensors("_parameters", prefix, _recurses(recurse))
        return ((_joined(path, name), parameter) for path, name, parameter in found)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield each parameter once: this module's own, and with `recurse` its descendants'."""
        return (
            parameter for _, _, parameter in self._tensors("_parameters", "", _recurses(recurse))
        )

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Yield each buffer, persistent or not, with its dotted name."""
        found = self._tensors("_buffers", prefix, _recurses(recurse))
        return ((_joined(path, name), buffer) for path, name, buffer in found)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield each buffer once: this module's own, and with `recurse` its descendants'."""
        return (buffer for _, _, buffer in self._tensors("_buffers", "", _recurses(recurse)))

    def get_submodule(self, target: str) -> Module:
        """Return the descendant with a dotted name, such as "encoder.layers.0"."""
        if not isinstance(target, str):
            raise TypeError(f"target must be a string, got {target!r}")
        module: Module = self
        for name in target.split(".") if target else ():
            child = module._modules.get(name)
            if child is None:
                raise AttributeError(
                    f"no submodule {target!r}: {type(module).__name__} has no child {name!r}"
                )
            module = child
        return module

    def count_parameters(self, recurse: bool = True) -> int:
        """The number of values in the parameters, frozen ones included."""
        return sum(parameter.data.size for parameter in self.parameters(recurse))

    @property
    def parameter_size(self) -> int:
        """The number of values in all parameters."""
        return self.count_parameters()

    # Changing the whole tree

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on this module and then on each descendant."""
        for _, module in self.named_modules():
            fn(module)
        return self

    def train(self, mode: bool = True) -> Self:
        """Put this module and its descendants in training mode, or take them out of it."""
        self.training = mode = check_flag("mode", mode)
        for _, child in self.named_children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Put this module and its descendants in evaluation mode."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze every parameter, or with False freeze it."""
        requires_grad = check_optional_flag("requires_grad", requires_grad)
        for parameter in self.parameters():
            if parameter.data.dtype.kind in "fc":
                parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or without `set_to_none` make it zero."""
        set_to_none = check_optional_flag("set_to_none", set_to_none)
        for parameter in self.parameters():
            if parameter.grad is not None:
                parameter.grad = None if set_to_none else zeroed(parameter.grad, parameter.data)

    def to(self, device: DTypeLike | None = OWN_DEVICE, dtype: DTypeLike | None = None) -> Self:
        """Move parameters, their gradients and buffers, or convert those that are floats.

        Write `to("gpu")`, `to(lucid.Float64)` or both; without a device, nothing moves. The tensors
        stay the same objects, so ties and optimizers hold.
        """
        names_a_device = device is None or (isinstance(device, str) and device not in np.sctypeDict)
        if dtype is None and not names_a_device:
            device, dtype = None, device
        place = check_device(device)
        if dtype is not None and numpy_dtype(dtype).kind != "f":
            raise TypeError(f"dtype must be a float type, got {dtype!r}")
        convert_tensors((*self.parameters(), *self.buffers()), place, dtype)
        if place is not None:
            for module in self.modules():
                vars(module)["_last_device"] = place
        return self

    # State

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Return copies of the parameters and persistent buffers, as arrays by dotted name.

        With `keep_vars` the values are the tensors themselves. A tied one has all its names.
        """
        keep_vars = check_optional_flag("keep_vars", keep_vars)
        if destination is not None:
            collect_state(self, destination, prefix, keep_vars)
            return destination
        state: OrderedDict[str, Any] = OrderedDict()
        collect_state(self, state, prefix, keep_vars)
        # Each name gets a copy of its own, so that a loop may edit them in place. This note lets
        # `lucid.save` store a tied weight once all the same.
        if ties := tied_keys(self):
            vars(state)["_tied_keys"] = [[prefix + key for key in keys] for keys in ties]
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Tensor | ArrayLike], strict: bool = True
    ) -> None:
        """Copy the values into the parameters and buffers, which keep their dtypes.

        It is all or nothing. One error, both a KeyError and a ValueError, lists every wrong shape,
        every value that its dtype cannot hold and, if `strict`, every missing and unexpected key.
        Without `strict`, a state in which no key matches gives a warning.
        """
        load_state(self, state_dict, check_optional_flag("strict", strict))

    def _translate_state(self, state: dict[str, Array]) -> dict[str, Array]:
        """Return an incoming state under this module's own keys, or raise if it cannot fit.

        Loading calls it on the root module, with the whole state, before keys are matched. The
        dict may be edited, but its arrays are the caller's. A state may pass through it twice, so
        one that has the module's own keys must come back as it is.
        """
        return state

    def _prepare_for_state(self, state: Mapping[str, Any], undo: ExitStack) -> None:
        """Take sizes from this module's share of a state. `undo` runs if the load fails."""

    # Hooks

    def register_forward_pre_hook(
        self,
        hook: _hooks.ForwardPreHook[Self] | _hooks.ForwardPreHookKwargs[Self],
        *,
        with_kwargs: bool = False,
        prepend: bool = False,
    ) -> HookHandle:
        """Call `hook(module, args)` before `forward`. It may return new args, or a single one.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return `(args, kwargs)`.
        """
        return add_hook(self._call_hooks, "forward_pre", hook, prepend, with_kwargs)

    def register_forward_hook(
        self,
        hook: _hooks.ForwardHook[Self] | _hooks.ForwardHookKwargs[Self],
        *,
        with_kwargs: bool = False,
        prepend: bool = False,
    ) -> HookHandle:
        """Call `hook(module, args, output)` after `forward`. It may return a new output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`.
        """
        return add_hook(self._call_hooks, "forward", hook, prepend, with_kwargs)

    def register_backward_hook(
        self, hook: _hooks.BackwardHook, *, prepend: bool = False
    ) -> HookHandle:
        """Call `hook(tensor, grad)` for each output that gets a gradient. It may return another."""
        return add_hook(self._call_hooks, "backward", hook, prepend)

    def register_full_backward_pre_hook(
        self, hook: _hooks.FullBackwardPreHook[Self], *, prepend: bool = False
    ) -> HookHandle:
        """Call `hook(module, grad_output)` as the gradient enters. It may return a new tuple.

        The tuple has an array or None for each output; nested outputs are flattened.
        """
        return add_hook(self._call_hooks, "full_backward_pre", hook, prepend)

    def register_full_backward_hook(
        self, hook: _hooks.FullBackwardHook[Self], *, prepend: bool = False
    ) -> HookHandle:
        """Call `hook(module, grad_input, grad_output)` as the gradient leaves.

        `grad_input` has this call's share of each positional argument's gradient, or None; nested
        arguments are flattened. The hook may return a new `grad_input`.
        """
        return add_hook(self._call_hooks, "full_backward", hook, prepend)

    def register_state_dict_pre_hook(
        self, hook: _hooks.StateDictPreHook[Self], *, prepend: bool = False
    ) -> HookHandle:
        """Call `hook(module, prefix, keep_vars)` before this module's state is collected."""
        return add_hook(self._state_hooks, "state_dict_pre", hook, prepend)

    def register_state_dict_hook(
        self, hook: _hooks.StateDictHook[Self], *, prepend: bool = False
    ) -> HookHandle:
        """Call `hook(module, destination, prefix, keep_vars)`, which may edit the state so far."""
        return add_hook(self._state_hooks, "state_dict", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: _hooks.LoadStateDictPreHook[Self], *, prepend: bool = False
    ) -> HookHandle:
        """Call `hook(module, state_dict, strict)` before loading.

        It may edit the dict, which is a copy of this module's share, without the prefix.
        """
        return add_hook(self._state_hooks, "load_pre", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: _hooks.LoadStateDictPostHook[Self], *, prepend: bool = False
    ) -> HookHandle:
        """Call `hook(module, missing_keys, unexpected_keys, strict)` after loading.

        Keys that it removes from those sets are forgiven. If any remain, a strict load is undone.
        """
        return add_hook(self._state_hooks, "load_post", hook, prepend)

    # Copying and printing

    def __copy__(self) -> Self:
        """A module with the same members and hooks, which can gain or lose some by itself."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        for name in (*_REGISTRIES, "_non_persistent", "_call_hooks", "_state_hooks"):
            twin.__dict__[name] = getattr(self, name).copy()
        return twin

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        if not self._modules and len(lines) <= 1:
            return f"{type(self).__name__}({''.join(lines)})"
        for name, child in self._modules.items():
            lines += f"({name}): {child!r}".splitlines()
        return "\n".join([f"{type(self).__name__}(", *(f"  {line}" for line in lines), ")"])


def check_module(name: str, value: object) -> Module:
    """Return `value`, if it is a module."""
    if not isinstance(value, Module):
        raise TypeError(f"{name} must be a Module, got {type(value).__name__}")
    return value
