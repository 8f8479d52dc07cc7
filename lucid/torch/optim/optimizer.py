"""The base class of optimizers."""

import copy
import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from lucid._base.modes import enable_grad, no_grad
from lucid.torch._errors import missing_from
from lucid.torch._fast import FAST_FUNCTIONS
from lucid.torch._hooks import RemovableHandle
from lucid.torch._settings import get_default_dtype
from lucid.torch._tensor import Tensor
from lucid.torch._types import DTYPES, dtype
from lucid.torch.utils._foreach_utils import _group_tensors_by_device_and_dtype

__all__ = [
    "Optimizer",
    "ParamsT",
    "StateDict",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
    "required",
]

Group = dict[str, Any]
StateDict = dict[str, Any]
ParamsT = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]
_Hook = Callable[..., Any]
_Hooks = OrderedDict[int, _Hook]

_HOOK_KINDS = [
    f"_optimizer_{event}_{time}_hooks"
    for event in ("step", "state_dict", "load_state_dict")
    for time in ("pre", "post")
]
_global_optimizer_pre_hooks: _Hooks = OrderedDict()
_global_optimizer_post_hooks: _Hooks = OrderedDict()


class _RequiredParameter:
    """The default of an option that each group must give."""

    def __repr__(self) -> str:
        return "<required parameter>"


required = _RequiredParameter()


def _registered(hooks: _Hooks, hook: _Hook, prepend: bool = False) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


def register_optimizer_step_pre_hook(hook: _Hook) -> RemovableHandle:
    """Call `hook(optimizer, args, kwargs)` before every optimizer's step."""
    return _registered(_global_optimizer_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: _Hook) -> RemovableHandle:
    """Call `hook(optimizer, args, kwargs)` after every optimizer's step."""
    return _registered(_global_optimizer_post_hooks, hook)


def _with_hooks(step: _Hook) -> _Hook:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        self = args[0]
        if not (
            _global_optimizer_pre_hooks
            or _global_optimizer_post_hooks
            or self._optimizer_step_pre_hooks
            or self._optimizer_step_post_hooks
        ):
            return step(*args, **kwargs)
        for hook in (
            *_global_optimizer_pre_hooks.values(),
            *self._optimizer_step_pre_hooks.values(),
        ):
            if (changed := hook(self, args, kwargs)) is not None:
                if not isinstance(changed, tuple) or len(changed) != 2:
                    raise RuntimeError(
                        f"a hook must return None or (args, kwargs), got {changed!r}"
                    )
                args, kwargs = changed
        loss = step(*args, **kwargs)
        for hook in (
            *self._optimizer_step_post_hooks.values(),
            *_global_optimizer_post_hooks.values(),
        ):
            hook(self, args, kwargs)
        return loss

    vars(hooked)["hooked"] = True
    return hooked


def _use_grad_for_differentiable(step: _Hook) -> _Hook:
    @functools.wraps(step)
    def in_mode(self: "Optimizer", *args: Any, **kwargs: Any) -> Any:
        with enable_grad() if self.defaults["differentiable"] else no_grad():
            return step(self, *args, **kwargs)

    return in_mode


def _get_value(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) else value


def _fitted(value: Any, parameter: Tensor, key: Hashable = None) -> Any:
    """Loaded state, with its tensors in the dtype and on the device of the parameter."""
    if isinstance(value, Tensor):
        if key == "step":
            return value.cpu()
        return value.to(
            parameter.device, parameter.dtype if parameter.is_floating_point() else None
        )
    if isinstance(value, dict):
        return {name: _fitted(part, parameter, name) for name, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_fitted(part, parameter) for part in value)
    return value


class Optimizer:
    """The base of all optimizers. A subclass passes its `defaults` and defines `step`.

    `params` holds tensors, (name, tensor) pairs, or groups: dicts with "params" and the options in
    which they differ from `defaults`. `state[parameter]` is a dict for `step` to use.
    """

    _optimizer_step_pre_hooks: _Hooks
    _optimizer_step_post_hooks: _Hooks
    _optimizer_state_dict_pre_hooks: _Hooks
    _optimizer_state_dict_post_hooks: _Hooks
    _optimizer_load_state_dict_pre_hooks: _Hooks
    _optimizer_load_state_dict_post_hooks: _Hooks

    def __init__(self, params: ParamsT, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of tensors or dicts, got one tensor")
        self.defaults = defaults
        self._prepare_hooks()
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def _prepare_hooks(self) -> None:
        for kind in _HOOK_KINDS:
            vars(self).setdefault(kind, OrderedDict())
        self._patch_step_function()

    def _patch_step_function(self) -> None:
        cls: Any = type(self)
        if not getattr(cls.step, "hooked", False):
            cls.step = _with_hooks(cls.step)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("defaults", "state", "param_groups")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare_hooks()
        self.defaults.setdefault("differentiable", False)

    def _cuda_graph_capture_health_check(self) -> None:
        """Steps that were modelled on PyTorch's call this."""

    _accelerator_graph_capture_health_check = _cuda_graph_capture_health_check
    _group_tensors_by_device_and_dtype = staticmethod(_group_tensors_by_device_and_dtype)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. A `closure` recomputes the loss first, which is then returned."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Set every parameter's gradient to None, or else fill those that exist with zeros."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter.grad = None
                elif parameter.grad is not None:
                    parameter.grad = parameter.grad.detach()
                    parameter.grad.zero_()

    def add_param_group(self, param_group: Group) -> None:
        """Add a dict with "params" and any options that differ from the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, got {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("params must keep their order, since checkpoints go by it; got a set")
        given = [given] if isinstance(given, Tensor) else list(given)
        names = [each[0] for each in given if isinstance(each, tuple)]
        tensors = [each[1] if isinstance(each, tuple) else each for each in given]
        self._check_members(tensors, names)
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise ValueError(f"a parameter group must give the option {name}, got none")
        param_group["params"] = tensors
        if names:
            param_group["param_names"] = names
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def _check_members(self, tensors: list[Any], names: list[str]) -> None:
        if names and len(names) != len(tensors):
            raise ValueError("params must all have names or none, got some of each")
        others = [group for group in self.param_groups if group["params"]]
        if tensors and others and bool(names) != ("param_names" in others[0]):
            raise ValueError("groups must all have names or none, got some of each")
        for tensor in tensors:
            if not isinstance(tensor, Tensor):
                raise TypeError(f"params must hold tensors, got {type(tensor).__name__}")
            if not (tensor.is_leaf or tensor.retains_grad or self.defaults.get("differentiable")):
                raise ValueError("params must be leaves, got a non-leaf tensor")
        members = set(map(id, tensors))
        if len(members) != len(tensors):
            warnings.warn("a parameter group holds duplicate parameters", stacklevel=4)
        if any(id(each) in members for group in self.param_groups for each in group["params"]):
            raise ValueError("a parameter must not be in more than one parameter group")

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before a step. It may return new (args, kwargs)."""
        return _registered(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after a step."""
        return _registered(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return _registered(self._optimizer_state_dict_pre_hooks, hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` after `state_dict`. It may return another."""
        return _registered(self._optimizer_state_dict_post_hooks, hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before loading. It may return another."""
        return _registered(self._optimizer_load_state_dict_pre_hooks, hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer)` after loading."""
        return _registered(self._optimizer_load_state_dict_post_hooks, hook, prepend)

    def _passed_through(self, hooks: _Hooks, state_dict: StateDict) -> StateDict:
        for hook in hooks.values():
            if (changed := hook(self, state_dict)) is not None:
                state_dict = changed
        return state_dict

    def state_dict(self) -> StateDict:
        """Return the state and the groups, with each parameter as its position."""
        for hook in self._optimizer_state_dict_pre_hooks.values():
            hook(self)
        places: dict[int, int] = {}
        groups = []
        for group in self.param_groups:
            members = [places.setdefault(id(each), len(places)) for each in group["params"]]
            groups.append({k: v for k, v in group.items() if k != "params"} | {"params": members})
        state = {
            places[id(key)] if isinstance(key, Tensor) else key: entries
            for key, entries in self.state.items()
        }
        saved = {"state": state, "param_groups": groups}
        return self._passed_through(self._optimizer_state_dict_post_hooks, saved)

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take over a `state_dict()`, matching parameters by position."""
        saved = self._passed_through(self._optimizer_load_state_dict_pre_hooks, dict(state_dict))
        groups = copy.deepcopy(saved["param_groups"])
        sizes, saved_sizes = ([len(g["params"]) for g in x] for x in (self.param_groups, groups))
        if sizes != saved_sizes:
            raise ValueError(
                f"state_dict must have groups of {sizes} parameters, got {saved_sizes}"
            )
        owners: dict[Hashable, Tensor] = {}
        for own, group in zip(self.param_groups, groups, strict=True):
            owners.update(zip(group["params"], own["params"], strict=True))
            group["params"] = own["params"]
            if "param_names" in own:
                group.setdefault("param_names", own["param_names"])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, entries in saved["state"].items():
            state[owners.get(key, key)] = (
                _fitted(entries, owners[key]) if key in owners else entries
            )
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in self._optimizer_load_state_dict_post_hooks.values():
            hook(self)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [""] * bool(number) + [f"Parameter Group {number}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _default_to_fused_or_foreach(
    params: object, differentiable: bool, use_fused: bool = False
) -> tuple[bool, bool]:
    """Optimizers of other packages ask this. On a CPU, PyTorch chooses neither."""
    return False, False


def _get_scalar_dtype(is_fused: bool | None = None) -> dtype:
    """The dtype of a step count."""
    is_double = not is_fused and get_default_dtype() is DTYPES["float64"]
    return DTYPES["float64" if is_double else "float32"]


def _view_as_real(params: list[Tensor], *state_and_grads: list[Tensor]) -> None:
    """In all the lists, give each complex parameter's entries an axis of their two parts."""
    for place in [place for place, x in enumerate(params) if x.is_complex()]:
        for each in (params, *state_and_grads):
            each[place] = FAST_FUNCTIONS["view_as_real"](each[place])


__getattr__ = missing_from("torch.optim.optimizer")
