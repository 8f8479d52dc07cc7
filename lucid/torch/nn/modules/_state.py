"""Saving a module's state to a dict, and loading it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lucid import no_grad
from lucid.torch._hooks import RemovableHandle
from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules._hooks import Hook, Hooked, add_hook
from lucid.torch.nn.parameter import Parameter, is_lazy

__all__ = ["EXTRA_STATE", "State", "Stateful", "_IncompatibleKeys"]

EXTRA_STATE = "_extra_state"

State = dict[str, Any]


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"_IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"
        return "<All keys matched successfully>"


class _WithModule:
    """A hook that is handed its module first. Unlike a closure, it follows a deep copy."""

    def __init__(self, hook: Hook, module: Stateful) -> None:
        self.hook, self.module = hook, module

    def __call__(self, *args: Any) -> Any:
        return self.hook(self.module, *args)


def _own_state(module: Stateful) -> Iterator[tuple[str, Tensor]]:
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


def _load_tensor(
    module: Stateful, name: str, own: Tensor, value: object, assign: bool
) -> str | None:
    """Load one entry, or say why that cannot be done."""
    if not isinstance(value, Tensor):
        return f"expected a tensor for {{}}, got {type(value).__name__}"
    if is_lazy(value):
        return None if is_lazy(own) else "{} has not been initialised in the state dict"
    if is_lazy(own):
        own.materialize(value.shape)
    if not own.ndim and value.shape == (1,):
        value = value[0]
    if value.shape != own.shape:
        return f"size mismatch for {{}}: expected {tuple(own.shape)}, got {tuple(value.shape)}"
    if not assign:
        with no_grad():
            own.copy_(value)
    elif name in module._parameters:
        value = value if isinstance(value, Parameter) else Parameter(value, False)
        setattr(module, name, value.requires_grad_(own.requires_grad))
    else:
        setattr(module, name, value)
    return None


class Stateful(Hooked):
    """The part of `Module` that has to do with state dicts."""

    _version = 1
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to keep something more in the state dict."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Take back what `get_extra_state` returned."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state")

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict`."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` after `state_dict`."""
        return add_hook(self._state_dict_hooks, hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def _register_load_state_dict_pre_hook(
        self, hook: Hook, with_module: bool = False
    ) -> RemovableHandle:
        hook = _WithModule(hook, self) if with_module else hook
        return add_hook(self._load_state_dict_pre_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Before loading, call `hook` with the module and `_load_from_state_dict`'s arguments."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """After loading, call `hook(module, incompatible_keys)`, which may edit both lists."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def _save_to_state_dict(self, destination: State, prefix: str, keep_vars: bool) -> None:
        for name, tensor in _own_state(self):
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if type(self).get_extra_state is not Stateful.get_extra_state:
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> State:
        """Return the parameters and persistent buffers by name. They share the module's memory."""
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = metadata
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(
                    destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
                )
        for hook in self._state_dict_hooks.values():
            if (result := hook(self, destination, prefix, metadata)) is not None:
                destination = result
        return destination

    def _load_from_state_dict(
        self,
        state_dict: State,
        prefix: str,
        local_metadata: State,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        reports = missing_keys, unexpected_keys, error_msgs
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, local_metadata, strict, *reports)
        own = dict(_own_state(self))
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name, tensor in own.items():
            if (key := prefix + name) not in state_dict:
                missing_keys += [key] * strict
            elif fault := _load_tensor(self, name, tensor, state_dict[key], assign):
                error_msgs.append(fault.format(key))
        known = set(own)
        if type(self).set_extra_state is not Stateful.set_extra_state:
            known.add(EXTRA_STATE)
            if prefix + EXTRA_STATE in state_dict:
                self.set_extra_state(state_dict[prefix + EXTRA_STATE])
            elif strict:
                missing_keys.append(prefix + EXTRA_STATE)
        for key in state_dict if strict else ():
            head, dot, _ = key[len(prefix) :].partition(".")
            if key.startswith(prefix) and head not in (self._modules if dot else known):
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy the values in, or with `assign` take the tensors, and report the unmatched keys."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"state_dict must be a mapping, got {type(state_dict).__name__}")
        report, faults = _IncompatibleKeys([], []), list[str]()
        metadata = getattr(state_dict, "_metadata", None) or {}

        def load(module: Stateful, state: State, prefix: str) -> None:
            local = dict(metadata.get(prefix[:-1], {}))
            if assign:
                local["assign_to_params_buffers"] = True
            module._load_from_state_dict(state, prefix, local, True, *report, faults)
            for name, child in module._modules.items():
                if child is not None:
                    start = f"{prefix}{name}."
                    load(child, {k: v for k, v in state.items() if k.startswith(start)}, start)
            for hook in module._load_state_dict_post_hooks.values():
                hook(module, report)

        load(self, OrderedDict(state_dict), "")
        for kind, keys in zip(("Unexpected", "Missing"), report[::-1], strict=True):
            if strict and keys:
                faults.insert(0, f"{kind} key(s) in state_dict: {', '.join(map(repr, keys))}")
        if faults:
            heading = f"the state_dict does not fit this {type(self).__name__}:"
            raise RuntimeError("\n\t".join([heading, *faults]))
        return report
