"""What registering a hook returns."""

import itertools
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, Self

__all__ = ["RemovableHandle"]

Hooks = MutableMapping[int, Any]
_ids = itertools.count()


class RemovableHandle:
    """Takes the entry `id` out of a dict of hooks, and out of any `extra_dict`."""

    def __init__(self, hooks_dict: Hooks, *, extra_dict: Hooks | Sequence[Hooks] = ()) -> None:
        self.id = next(_ids)
        extra = extra_dict if isinstance(extra_dict, Sequence) else [extra_dict]
        self._dicts = [hooks_dict, *[each for each in extra if each is not None]]

    def remove(self) -> None:
        """Remove the hook. A second call does nothing."""
        for hooks in self._dicts:
            hooks.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class CallingHandle(RemovableHandle):
    """A handle for a hook that a function removes."""

    def __init__(self, remove: Callable[[], None]) -> None:
        super().__init__({})
        self._remove = remove

    def remove(self) -> None:
        self._remove()
