"""A module's hooks: where they are kept, and a call that runs them."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import lucid
from lucid._base.arrays import Array
from lucid._engine import outside_ops
from lucid.nn._hooked_call import _GradientWatch
from lucid.torch._bridge import unwrap, wrap
from lucid.torch._hooks import RemovableHandle
from lucid.torch._tensor import Tensor

__all__ = [
    "GLOBAL",
    "Hook",
    "Hooked",
    "Hooks",
    "add_hook",
    "add_missing_tables",
    "global_call_hooks",
    "has_call_hooks",
    "replaced_by_hooks",
]

Hook = Callable[..., Any]
Hooks = OrderedDict[int, Any]

# Packages read and clear these by name. The second group marks hooks of the first.
TABLES = (
    *("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"),
    *("_forward_pre_hooks_with_kwargs", "_forward_hooks_with_kwargs"),
    *("_forward_hooks_always_called", "_state_dict_pre_hooks", "_state_dict_hooks"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
)


def add_hook(
    table: Hooks, hook: Hook, prepend: bool = False, marks: Sequence[tuple[Hooks, bool]] = ()
) -> RemovableHandle:
    """Put a hook into `table`, and its number into each other table that is paired with True."""
    handle = RemovableHandle(table, extra_dict=[marked for marked, _ in marks])
    table[handle.id] = hook
    table.move_to_end(handle.id, last=not prepend)
    for marked, wanted in marks:
        if wanted:
            marked[handle.id] = True
    return handle


class Hooked:
    """What calls `forward` between hooks."""

    forward: Callable[..., Any]
    _forward_pre_hooks: Hooks
    _forward_hooks: Hooks
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _forward_pre_hooks_with_kwargs: Hooks
    _forward_hooks_with_kwargs: Hooks
    _forward_hooks_always_called: Hooks
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args[, kwargs])` before `forward`. Its result replaces them."""
        marks = [(self._forward_pre_hooks_with_kwargs, with_kwargs)]
        return add_hook(self._forward_pre_hooks, hook, prepend, marks)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args[, kwargs], output)` after `forward`. It may return an output."""
        marks = [
            (self._forward_hooks_with_kwargs, with_kwargs),
            (self._forward_hooks_always_called, always_call),
        ]
        return add_hook(self._forward_hooks, hook, prepend, marks)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` as the gradient enters. It may return a new one."""
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)`, which may return a new `grad_input`."""
        return add_hook(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """The old name of `register_full_backward_hook`."""
        warnings.warn(
            "register_backward_hook acts as register_full_backward_hook here: grad_input belongs "
            "to the module's arguments, not to its last op",
            FutureWarning,
            stacklevel=2,
        )
        return self.register_full_backward_hook(hook)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        outside_ops("calls a module that has a hook")
        output = None
        after = [
            (owner, *item) for owner in (GLOBAL, self) for item in owner._forward_hooks.items()
        ]

        def call(owner: Hooked, number: int, hook: Hook) -> Any:
            seen = (args, kwargs) if number in owner._forward_hooks_with_kwargs else (args,)
            return hook(self, *seen, output)

        try:
            for number, hook in (
                *GLOBAL._forward_pre_hooks.items(),
                *self._forward_pre_hooks.items(),
            ):
                if number not in self._forward_pre_hooks_with_kwargs:
                    if (result := hook(self, args)) is not None:
                        args = result if isinstance(result, tuple) else (result,)
                elif (result := hook(self, args, kwargs)) is not None:
                    if not (isinstance(result, tuple) and len(result) == 2):
                        raise RuntimeError(
                            f"a forward pre-hook must return None or (args, kwargs), got {result!r}"
                        )
                    args, kwargs = result
            if watch := _gradient_watch(self):
                relayed, input_node = watch.on_inputs(_with_gradients(args))
                args = _rewrapped(args, relayed)
            output = self.forward(*args, **kwargs)
            while after:
                if (result := call(*after.pop(0))) is not None:
                    output = result
        except Exception:
            for owner, number, hook in after:
                if number in owner._forward_hooks_always_called:
                    call(owner, number, hook)
            raise
        if not watch:
            return output
        places = output if isinstance(output, tuple) else (output,)
        places = _rewrapped(places, watch.on_output(_with_gradients(places), input_node))
        if not isinstance(output, tuple):
            return places[0]
        return places if type(output) is tuple else type(output)(*places)


def add_missing_tables(module: Hooked) -> None:
    """Give a new or unpickled module its empty tables."""
    own = vars(module)
    own.update({name: OrderedDict() for name in TABLES if name not in own})


def has_call_hooks(module: Hooked) -> bool:
    """Whether calling the module runs more than `forward`."""
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
        or any(global_call_hooks)
    )


def _gradient_watch(module: Hooked) -> _GradientWatch | None:
    """Plain lucid's backward hooks, with each of ours translated into one of its kind."""

    def translated(hook: Hook) -> SimpleNamespace:
        def call(_: object, *groups: Iterable[Array | None]) -> Any:
            tensors = [[g if g is None else wrap(lucid.Tensor(g)) for g in x] for x in groups]
            result = hook(module, *map(tuple, tensors))
            return result if result is None else [g if g is None else unwrap(g) for g in result]

        return SimpleNamespace(hook=call)

    kinds = {
        "full_backward_pre": (
            *GLOBAL._backward_pre_hooks.values(),
            *module._backward_pre_hooks.values(),
        ),
        "full_backward": (*GLOBAL._backward_hooks.values(), *module._backward_hooks.values()),
    }
    hooks = {kind: list(map(translated, found)) for kind, found in kinds.items() if found}
    stand_in: Any = SimpleNamespace(_call_hooks=hooks)
    return _GradientWatch(stand_in) if hooks and lucid.grad_enabled() else None


def _with_gradients(values: Iterable[object]) -> tuple[lucid.Tensor | None, ...]:
    return tuple(unwrap(x) if isinstance(x, Tensor) and x.requires_grad else None for x in values)


def _rewrapped(values: Iterable[Any], relayed: Iterable[lucid.Tensor | None]) -> tuple[Any, ...]:
    return tuple(x if new is None else wrap(new) for x, new in zip(values, relayed, strict=True))


def replaced_by_hooks(table: Hooks, module: Hooked, name: str, value: Any) -> Any:
    """What is registered in place of `value`, once the registration hooks have seen it."""
    for hook in table.values():
        if (result := hook(module, name, value)) is not None:
            value = result
    return value


# Holds the hooks that run for every module.
GLOBAL = Hooked()
add_missing_tables(GLOBAL)
global_call_hooks = tuple(getattr(GLOBAL, name) for name in TABLES[:4])
