"""The types of a module's hooks, the tables that hold them and the handles that remove them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

from lucid._base.arrays import Array
from lucid._base.checks import check_optional_flag
from lucid._tensor import Tensor

__all__ = [
    "BackwardHook",
    "ForwardHook",
    "ForwardHookKwargs",
    "ForwardPreHook",
    "ForwardPreHookKwargs",
    "FullBackwardHook",
    "FullBackwardPreHook",
    "Gradients",
    "HookHandle",
    "HookTable",
    "Hooked",
    "LoadStateDictPostHook",
    "LoadStateDictPreHook",
    "StateDictHook",
    "StateDictPreHook",
    "add_hook",
    "has_hooks",
]

# The class of the module that a hook is given, as in `ForwardHook[nn.Linear]`.
_M = TypeVar("_M")
_Args = tuple[Any, ...]
_Named = dict[str, Any]
Gradients = tuple[Array | None, ...]

ForwardPreHook = Callable[[_M, _Args], Any]
ForwardPreHookKwargs = Callable[[_M, _Args, _Named], tuple[_Args, _Named] | None]
ForwardHook = Callable[[_M, _Args, Any], Any]
ForwardHookKwargs = Callable[[_M, _Args, _Named, Any], Any]
BackwardHook = Callable[[Tensor, Array], Array | None]
FullBackwardPreHook = Callable[[_M, Gradients], Gradients | None]
FullBackwardHook = Callable[[_M, Gradients, Gradients], Gradients | None]
StateDictPreHook = Callable[[_M, str, bool], None]
StateDictHook = Callable[[_M, _Named, str, bool], None]
LoadStateDictPreHook = Callable[[_M, _Named, bool], None]
LoadStateDictPostHook = Callable[[_M, set[str], set[str], bool], None]


class _Entry:
    """One registration. The same function may be registered twice, so entries have an identity."""

    def __init__(self, hook: Callable[..., Any], with_kwargs: bool) -> None:
        self.hook = hook
        self.with_kwargs = with_kwargs


# The hooks of each kind, in order. A tuple is replaced and never edited, so that a running hook
# can add and remove others. A kind without hooks has no key, so that one test covers all kinds.
HookTable = dict[str, tuple[_Entry, ...]]


class Hooked(Protocol):
    """What calling a module needs of it."""

    _call_hooks: HookTable

    def forward(self, *args: Any, **kwargs: Any) -> Any: ...


class HookHandle:
    """Removes a hook when called, or at the end of a `with` block. A second call does nothing."""

    def __init__(self, table: HookTable, kind: str, entry: _Entry) -> None:
        self._table = table
        self._kind = kind
        self._entry = entry

    def remove(self) -> None:
        """Remove the hook."""
        entries = self._table.get(self._kind, ())
        if others := tuple(entry for entry in entries if entry is not self._entry):
            self._table[self._kind] = others
        else:
            self._table.pop(self._kind, None)

    __call__ = remove

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_hook(
    table: HookTable, kind: str, hook: Callable[..., Any], prepend: bool, with_kwargs: bool = False
) -> HookHandle:
    """Put a hook last among those of its kind, or first with `prepend`."""
    if not callable(hook):
        raise TypeError(f"hook must be callable, got {type(hook).__name__}")
    entry = _Entry(hook, check_optional_flag("with_kwargs", with_kwargs))
    others = table.get(kind, ())
    table[kind] = (entry, *others) if check_optional_flag("prepend", prepend) else (*others, entry)
    return HookHandle(table, kind, entry)


def has_hooks(*modules: Hooked) -> bool:
    """Whether one of the modules has a forward or backward hook.

    A layer that fuses its children, and so does not call them, asks this first.
    """
    return any(module._call_hooks for module in modules)
