"""A weak dictionary for tensors, whose `==` cannot compare keys."""

import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any

from lucid.torch._errors import missing_from

__all__ = ["WeakIdKeyDictionary", "WeakTensorKeyDictionary"]


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """Knows its keys by identity, and drops an entry when its key is freed."""

    def __init__(self, dict: Any = None) -> None:
        self._entries: MutableMapping[int, tuple[weakref.ref[Any], Any]] = {}
        self.update(dict or ())

    def __getitem__(self, key: object) -> Any:
        return self._entries[id(key)][1]

    def __setitem__(self, key: object, value: object) -> None:
        owner, place = weakref.ref(self), id(key)

        def drop(_: object) -> None:
            if (alive := owner()) is not None:
                alive._entries.pop(place, None)

        self._entries[place] = weakref.ref(key, drop), value

    def __delitem__(self, key: object) -> None:
        del self._entries[id(key)]

    def __iter__(self) -> Iterator[Any]:
        keys = [reference() for reference, _ in list(self._entries.values())]
        return iter([key for key in keys if key is not None])

    def __len__(self) -> int:
        return len(self._entries)


WeakTensorKeyDictionary = WeakIdKeyDictionary
__getattr__ = missing_from("torch.utils.weak")
