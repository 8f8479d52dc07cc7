"""Where the tensors lie within a model's arguments or its result."""

from __future__ import annotations

import collections
import dataclasses
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lucid._base.checks import TracedNumber
from lucid._functions.creation import arange
from lucid._tensor import Tensor, as_tensor
from lucid.nn._packed import PackedSequence, checked_fields, new_pack

__all__ = ["Layout"]

_PLAIN = (bool, int, float, str, type(None))
_CONTAINERS = ("tuple", "list", "dict", "record")
_MAX_DEPTH = 64


def _fields(value: object) -> tuple[str, dict[Any, object]] | None:
    """The kind of a container, and what it holds by position or name."""
    if isinstance(value, dict):
        return "dict", value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return "record", dict(zip(value._fields, value, strict=True))
    if isinstance(value, tuple | list):
        return "tuple" if isinstance(value, tuple) else "list", dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return "record", {x.name: getattr(value, x.name) for x in dataclasses.fields(value)}
    return None


def _unwrapped(value: Any) -> Any:
    """The tensor within one of `lucid.torch`, which no other part of the library imports."""
    return getattr(value, "_lucid", value)


def _is_pack(value: object) -> bool:
    return isinstance(value, tuple) and getattr(value, "_fields", ()) == PackedSequence._fields


def _pack_fields(name: str, pack: Any) -> list[Tensor]:
    """All four fields, so that one program serves sorted and unsorted packs."""
    if not _is_pack(pack):
        raise TypeError(f"{name} must be a PackedSequence, got {type(pack).__name__}")
    pack = new_pack(*map(_unwrapped, pack))
    sizes, order, packing = checked_fields(pack)
    order = arange(packing.batch) if order is None else order
    return [pack.data, sizes, order, order.argsort()]


@dataclasses.dataclass(frozen=True, slots=True)
class Layout:
    """A tree, whose `kind` is one of these:

    - "tensor", and in a result also "number", which is computed from sizes: one leaf each.
    - "integers": a list of ints among the arguments, such as lengths. Its leaf is an int64 vector.
    - "pack": a `PackedSequence`. Among the arguments it always has four leaves.
    - "constant": None, a bool, a number or a string in `value`, which every call must repeat.
    - "tuple", "list", "dict" and "record": `parts` under `keys`. A record is a named tuple or a
      dataclass, whose class is `value`. From JSON, it becomes a named tuple.

    For a tensor or a pack of `lucid.torch`, `value` is its class. From JSON, they are lucid's own.
    """

    kind: str
    keys: tuple[Any, ...] = ()
    parts: tuple[Layout, ...] = ()
    value: Any = None

    @classmethod
    def of(cls, name: str, value: object, integers: bool = False) -> Layout:
        """The layout of a value. With `integers`, a list of ints is a leaf."""
        if isinstance(inner := _unwrapped(value), Tensor | np.ndarray):
            return cls("tensor", value=None if inner is value else type(value))
        if isinstance(value, TracedNumber):
            return cls("number")
        if isinstance(value, (*_PLAIN, np.number, np.bool_)):
            return cls("constant", value=value.item() if isinstance(value, np.generic) else value)
        if integers and type(value) is list and value and all(type(x) is int for x in value):
            return cls("integers")
        if (found := _fields(value)) is None or not all(type(x) in (int, str) for x in found[1]):
            raise TypeError(
                f"{name} must consist of tensors, packs, numbers, strings and None, in tuples, "
                f"lists, dataclasses and dicts with str or int keys, got {type(value).__name__}"
            )
        kind, fields = found
        parts = tuple([cls.of(f"{name}[{key!r}]", x, integers) for key, x in fields.items()])
        if _is_pack(value):
            return cls("pack", tuple(fields), parts, type(value))
        return cls(kind, tuple(fields), parts, type(value) if kind == "record" else None)

    def with_whole_packs(self) -> Layout:
        """The layout in which each pack has an order."""
        if self.kind == "pack":
            return dataclasses.replace(self, parts=self.parts[:1] * 4)
        return dataclasses.replace(self, parts=tuple([x.with_whole_packs() for x in self.parts]))

    def names(self, name: str = "") -> list[str]:
        """A name for each leaf, with dots between the keys."""
        if self.kind in ("tensor", "number", "integers"):
            return [name]
        named = zip(self.keys, self.parts, strict=True)
        return [x for key, part in named for x in part.names(f"{name}.{key}" if name else str(key))]

    def leaves(self, value: Any, name: str = "", whole_packs: bool = True) -> list[Any]:
        """The leaves of a value, which is refused unless it has this layout."""
        kind, value = self.kind, _unwrapped(value)
        if kind == "tensor" and isinstance(value, Tensor | np.ndarray):
            return [as_tensor(name, value)]
        if kind == "integers" and isinstance(value, Tensor | np.ndarray | list | tuple):
            return [as_tensor(name, value)]
        if kind == "number":
            return [value]
        if kind == "pack" and whole_packs:
            return _pack_fields(name, value)
        if kind == "constant":
            given = value.item() if isinstance(value, np.generic) else value
            if type(given) in _PLAIN and repr(given) == repr(self.value):
                return []
            raise ValueError(
                f"{name} must be {self.value!r}, as in the example, got {reprlib.repr(value)}"
            )
        found = _fields(value)
        if found is None or kind in ("tensor", "integers"):
            expected = f"a {kind}" if self.keys or kind == "tensor" else "a list"
            raise TypeError(
                f"{name} must be {expected}, as in the example, got {type(value).__name__}"
            )
        fields = found[1]
        if "dict" not in (kind, found[0]) and len(fields) == len(self.keys):
            fields = dict(zip(self.keys, fields.values(), strict=True))
        if fields.keys() != set(self.keys):
            raise ValueError(
                f"{name or 'the arguments'} must be {list(self.keys)}, as in the example, "
                f"got {list(fields)}"
            )
        return [
            leaf
            for key, part in zip(self.keys, self.parts, strict=True)
            for leaf in part.leaves(fields[key], f"{name}.{key}" if name else str(key), whole_packs)
        ]

    def filled(self, leaves: Sequence[object]) -> Any:
        """The value that has these leaves."""
        return self._filled(iter(leaves))

    def _filled(self, leaves: Iterator[object]) -> Any:
        if self.kind in ("tensor", "number", "integers"):
            leaf = next(leaves)
            if self.value is None:
                return leaf
            wrapper = object.__new__(self.value)
            wrapper._lucid = leaf
            return wrapper
        if self.kind == "constant":
            return self.value
        parts = [part._filled(leaves) for part in self.parts]
        if self.kind in ("tuple", "list"):
            return tuple(parts) if self.kind == "tuple" else parts
        if self.kind == "pack":
            return tuple.__new__(self.value or PackedSequence, parts)
        fields = dict(zip(self.keys, parts, strict=True))
        if self.kind == "dict":
            return fields
        if issubclass(self.value, tuple):
            return tuple.__new__(self.value, parts)
        record = object.__new__(self.value)
        for key, part in fields.items():
            object.__setattr__(record, key, part)
        return record

    def to_json(self) -> list[object]:
        """The layout as nested lists."""
        value = self.value.__name__ if self.kind == "record" else self.value
        value = None if isinstance(value, type) else value
        return [self.kind, list(self.keys), [part.to_json() for part in self.parts], value]

    @classmethod
    def from_json(cls, data: object, depth: int = 0) -> Layout:
        """The inverse of `to_json`. It raises ValueError for anything that is not a layout."""
        match data:
            case ["tensor" | "number" | "integers" | "constant" as kind, [], [], value]:
                if value is None or (kind == "constant" and type(value) in _PLAIN):
                    return cls(kind, value=value)
            case [str(kind), list(keys), list(parts), str() | None as value] if (
                (kind in _CONTAINERS or (kind == "pack" and len(keys) == 4))
                and all(type(key) in (int, str) for key in keys)
                and len(set(keys)) == len(keys) == len(parts)
                and depth < _MAX_DEPTH
            ):
                make: Any = collections.namedtuple
                record = make(str(value), keys, rename=True) if kind == "record" else None
                layouts = tuple([cls.from_json(part, depth + 1) for part in parts])
                return cls(kind, tuple(keys), layouts, record)
        raise ValueError(f"a layout must be a list [kind, keys, parts, value], got {data!r:.80}")
