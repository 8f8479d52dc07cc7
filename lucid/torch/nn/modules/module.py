"""`Module`: a tree of parameters, buffers and other modules."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, Self

from lucid import no_grad
from lucid.torch import _types as types
from lucid.torch._errors import UnsupportedName, unsupported
from lucid.torch._hooks import RemovableHandle
from lucid.torch._meta import means_meta, requested_device
from lucid.torch._tensor import Tensor
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.modules._hooks import (
    GLOBAL,
    Hook,
    Hooked,
    Hooks,
    add_hook,
    add_missing_tables,
    global_call_hooks,
    has_call_hooks,
    replaced_by_hooks,
)
from lucid.torch.nn.modules._state import EXTRA_STATE, State, Stateful, _IncompatibleKeys
from lucid.torch.nn.parameter import Buffer, Parameter, new_tensor

__all__ = [
    "Module",
    "_IncompatibleKeys",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]

_EXTRA_STATE_KEY_SUFFIX = EXTRA_STATE
_OF_TORCHSCRIPT = ("save", "save_to_buffer", "code", "graph", "inlined_graph")
_STORES = ("_parameters", "_buffers", "_modules")
_registration_hooks: dict[str, Hooks] = {store: OrderedDict() for store in _STORES}

(
    _global_forward_pre_hooks,
    _global_forward_hooks,
    _global_backward_pre_hooks,
    _global_backward_hooks,
) = global_call_hooks
register_module_forward_pre_hook = GLOBAL.register_forward_pre_hook
register_module_forward_hook = GLOBAL.register_forward_hook
register_module_full_backward_pre_hook = GLOBAL.register_full_backward_pre_hook
register_module_full_backward_hook = GLOBAL.register_full_backward_hook


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, parameter)` for each new parameter. It may return another."""
    return add_hook(_registration_hooks["_parameters"], hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` for each new buffer. It may return another."""
    return add_hook(_registration_hooks["_buffers"], hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, child)` for each new submodule. It may return another."""
    return add_hook(_registration_hooks["_modules"], hook)


def _addindent(text: str, spaces: int) -> str:
    return text.replace("\n", "\n" + " " * spaces)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _is_inexact(x: Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def _no_forward(self: Module, *args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError(f"{type(self).__name__} has no forward method")


# Helpers are functions, since a user's subclass may give any name to something of its own.
def _check_ready(module: Module, name: str) -> None:
    if "_modules" not in module.__dict__:
        raise AttributeError(f"call Module.__init__() before assigning {name!r}")


def check_kind(name: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name!r} must be a {kind.__name__} or None, got {type(value).__name__}")


def _check_new(module: Module, store: str, name: str, value: object, kind: type) -> None:
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {type(name).__name__}")
    _check_ready(module, name)
    if not name or "." in name:
        raise KeyError(f"name must be neither empty nor dotted, got {name!r}")
    if name not in module.__dict__[store] and hasattr(module, name):
        raise KeyError(f"attribute {name!r} already exists")
    check_kind(name, value, kind)


def _release(module: Module, name: str, keep: str | None) -> None:
    """Take a name out of every place but the store `keep`, where it holds its position."""
    _check_ready(module, name)
    module.__dict__.pop(name, None)
    module._non_persistent_buffers_set.discard(name)
    for store in _STORES:
        if store != keep:
            module.__dict__[store].pop(name, None)


def _store(module: Module, store: str, name: str, value: object) -> None:
    if value is not None:
        value = replaced_by_hooks(_registration_hooks[store], module, name, value)
    module.__dict__[store][name] = value


class Module(Stateful):
    """The base of layers and models. Assigning a parameter or a module registers it."""

    training: bool
    forward: Callable[..., Any] = _no_forward
    call_super_init = False
    dump_patches = False
    _compiled_call_impl: Callable[..., Any] | None = None
    _is_full_backward_hook = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}() takes no arguments, got {args or kwargs}")
        vars(self).update(
            training=True,
            _parameters={},
            _buffers={},
            _modules={},
            _non_persistent_buffers_set=set(),
        )
        add_missing_tables(self)
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_call_impl is not None:
            return self._compiled_call_impl(*args, **kwargs)
        if (
            self._forward_pre_hooks
            or self._forward_hooks
            or self._backward_pre_hooks
            or self._backward_hooks
            or any(global_call_hooks)
            or type(self)._call_impl is not Hooked._call_impl
        ):
            return self._call_impl(*args, **kwargs)
        return self.forward(*args, **kwargs)

    _wrapped_call_impl = __call__

    def _uncompiled_call(self, /, *args: Any, **kwargs: Any) -> Any:
        return (self._call_impl if has_call_hooks(self) else self.forward)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        for store in _STORES:
            if store in own and name in (members := own[store]):
                return members[name]
        if name in _OF_TORCHSCRIPT:  # Scripting and tracing return the module itself.
            raise UnsupportedName(
                f"{type(self).__name__!r} object has no attribute {name!r}: that of a scripted or "
                "traced module is not supported by lucid.torch"
            )
        raise AttributeError(
            f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self
        )

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if isinstance(value, Parameter):
            _release(self, name, "_parameters")
            self.register_parameter(name, value)
        elif name in own.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            check_kind(name, value, Module)
            _release(self, name, "_modules")
            _store(self, "_modules", name, value)
        elif isinstance(value, Buffer):
            _release(self, name, "_buffers")
            self.register_buffer(name, value, getattr(value, "persistent", True))
        elif name in own.get("_buffers", ()):
            check_kind(name, value, Tensor)
            _store(self, "_buffers", name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if any(name in self.__dict__.get(store, ()) for store in _STORES):
            _release(self, name, None)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *self._parameters, *self._buffers, *self._modules}
        return sorted(name for name in names if not name[0].isdigit())

    def __getstate__(self) -> State:
        return {k: x for k, x in vars(self).items() if k != "_compiled_call_impl"}

    def __setstate__(self, state: State) -> None:
        self.__dict__.update(state)
        add_missing_tables(self)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, or None in the place of one."""
        _check_new(self, "_parameters", name, param, Parameter)
        _store(self, "_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained. A persistent one is part of the state dict."""
        _check_new(self, "_buffers", name, tensor, Tensor)
        _store(self, "_buffers", name, tensor)
        passing = self._non_persistent_buffers_set
        (passing.discard if persistent else passing.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child, or None in the place of one."""
        _check_new(self, "_modules", name, module, Module)
        _store(self, "_modules", name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """The same as `add_module`."""
        self.add_module(name, module)

    def get_submodule(self, target: str) -> Module:
        """Return the module at a dotted path."""
        module = self
        for name in target.split(".") if target else ():
            if not isinstance(module := getattr(module, name), Module):
                raise AttributeError(f"{name!r} in {target!r} is not a Module")
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a dotted path. With `strict`, one must be there already."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"expected a path and a Module, got {target!r} and {module!r}")
        path, _, name = target.rpartition(".")
        if strict or hasattr(self.get_submodule(path), name):
            self.get_submodule(target)
        setattr(self.get_submodule(path), name, module)

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        if not isinstance(found := getattr(self.get_submodule(path), name), Parameter):
            raise AttributeError(f"{target!r} is not a Parameter")
        return found

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        if name not in (buffers := self.get_submodule(path)._buffers):
            raise AttributeError(f"{target!r} is not a buffer")
        return buffers[name]

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield this module and all below it, with their paths."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """Yield this module and all below it."""
        for _, module in self.named_modules(remove_duplicate=remove_duplicate):
            yield module

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Any],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, owner in owners:
            for name, member in get_members_fn(owner):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen.add(id(member))
                    yield _joined(path, name), member

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield the modules directly below this one, with their names."""
        return self._named_members(lambda module: module._modules.items(), recurse=False)

    def children(self) -> Iterator[Module]:
        """Yield the modules directly below this one."""
        return (child for _, child in self.named_children())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters with their paths."""
        return self._named_members(
            lambda m: m._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield each parameter once."""
        found: dict[int, Parameter] = {}
        if recurse and _gather_parameters(self, found, set()):
            yield from found.values()
        else:
            yield from (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers with their paths."""
        return self._named_members(lambda m: m._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch the whole tree to training, or with False to evaluation."""
        if not isinstance(mode, bool):
            raise ValueError(f"mode must be a bool, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Switch the whole tree to evaluation."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Thaw or freeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, or fill them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad = parameter.grad.detach().zero_()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for name, parameter in self._parameters.items():
                if parameter is None or (converted := fn(parameter)) is parameter:
                    continue
                if converted.is_meta != parameter.is_meta:
                    self._parameters[name] = Parameter(converted, parameter.requires_grad)
                    continue
                grad, parameter.data = parameter.grad, converted
                if grad is not None:
                    parameter.grad = fn(grad)
        self._buffers.update({k: fn(x) for k, x in self._buffers.items() if x is not None})
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move the parameters and buffers, and convert the floats, as `Tensor.to` does."""
        # The layers choose their own memory format.
        if unknown := kwargs.keys() - {"device", "dtype", "memory_format", "non_blocking"}:
            raise TypeError(f"Module.to got an unexpected keyword argument {min(unknown)!r}")
        device, dtype = requested_device(args, kwargs), kwargs.get("dtype")
        for each in args:
            if isinstance(each, Tensor | types.dtype):
                dtype = each.dtype if isinstance(each, Tensor) else each
        means_meta(device)  # Also a module without tensors refuses an absent device.
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise TypeError(f"a Module's dtype must be floating-point or complex, got {dtype}")
        return self._apply(lambda x: x.to(device=device, dtype=dtype if _is_inexact(x) else None))

    def type(self, dst_type: DType | str) -> Self:
        """Convert every parameter and buffer."""
        return self._apply(lambda x: x.type(dst_type))

    def float(self) -> Self:
        """Convert the floating-point parameters and buffers to float32."""
        return self._apply(lambda x: x.float() if x.is_floating_point() else x)

    def double(self) -> Self:
        """Convert the floating-point parameters and buffers to float64."""
        return self._apply(lambda x: x.double() if x.is_floating_point() else x)

    def half(self) -> Self:
        """Convert the floating-point parameters and buffers to float16."""
        return self._apply(lambda x: x.half() if x.is_floating_point() else x)

    def bfloat16(self) -> Self:
        """Not supported: bfloat16 tensors have no gradients."""
        unsupported("Module.bfloat16")

    def cpu(self) -> Self:
        """Move the parameters and buffers to the CPU."""
        return self._apply(lambda x: x.cpu())

    def cuda(self, device: Device = None) -> Self:
        """Not supported."""
        unsupported("Module.cuda")

    def to_empty(self, *, device: Device, recurse: bool = True) -> Self:
        """Give the parameters and buffers new memory, with no particular values."""
        return self._apply(lambda x: new_tensor(x.shape, device, x.dtype), recurse)

    def share_memory(self) -> Self:
        """Not supported: other processes would train copies."""
        unsupported("Module.share_memory")

    def compile(self, **options: Any) -> None:
        """Compile this module's calls in place, with the options of `torch.compile`."""
        from lucid.torch._compiled_function import compiled_function  # It is slow to import.

        self._compiled_call_impl = compiled_function(self._uncompiled_call, **options)

    def _get_name(self) -> str:
        return self.__class__.__name__

    def extra_repr(self) -> str:
        """What `repr` shows besides the children."""
        return ""

    def _repr_child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        own, children = self.extra_repr().splitlines(), self._repr_child_lines()
        if len(own) <= 1 and not children:
            return f"{self._get_name()}({''.join(own)})"
        return _addindent("\n".join([f"{self._get_name()}(", *own, *children]), 2) + "\n)"


_NAMED_PARAMETERS, _NAMED_MODULES = Module.named_parameters, Module.named_modules


def _gather_parameters(module: Module, found: dict[int, Parameter], seen: set[int]) -> bool:
    """Collect a tree's parameters without their paths. False if a class lists its own way."""
    kind = type(module)
    if kind.named_parameters is not _NAMED_PARAMETERS or kind.named_modules is not _NAMED_MODULES:
        return False
    seen.add(id(module))
    for parameter in module._parameters.values():
        if parameter is not None:
            found[id(parameter)] = parameter
    for child in module._modules.values():
        if not (child is None or id(child) in seen or _gather_parameters(child, found, seen)):
            return False
    return True
