"""The values that a file can hold. Every format holds the same ones."""

from argparse import Namespace
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import DeviceArray, on_host
from lucid._base.foreign import from_foreign
from lucid._base.sparse import SparseGradient
from lucid._tensor import Tensor

__all__ = [
    "DTYPES",
    "MAX_DEPTH",
    "PLAIN_TYPES",
    "SEQUENCE_TYPES",
    "in_order",
    "snapshots",
    "storable",
]

MAX_DEPTH = 100
# Bytes copied at once: few enough to be in the cache still when they are summed and written.
_PIECE = 1 << 18

_Path = tuple[object, ...]

PLAIN_TYPES = frozenset((type(None), bool, int, float, complex, str, bytes))
SEQUENCE_TYPES = (list, tuple, set, frozenset)
DTYPES = {
    dtype.name: dtype
    for dtype in map(np.dtype, "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())  # noqa: SIM905
}


def _place(path: _Path) -> str:
    return "obj" + "".join(f"[{step!r}]" for step in path)


def in_order(members: Iterable[Any]) -> list[Any]:
    """A set's members in an order that, unlike its own, is the same in every process."""

    def spelling(value: Any) -> str:
        if isinstance(value, frozenset):
            return f"{{{sorted(map(spelling, value))}}}"
        if isinstance(value, tuple):
            return f"({list(map(spelling, value))})"
        return hex(value) if type(value) is int else repr(value)

    return sorted(members, key=spelling)


def snapshots(data: Any) -> Iterator[bytes]:
    """A contiguous buffer in copied pieces, which no other thread changes between sum and write."""
    flat = np.frombuffer(data, np.uint8)
    return (flat[start : start + _PIECE].tobytes() for start in range(0, len(flat), _PIECE))


def _storable_array(array: Array | np.generic, path: _Path) -> Array:
    if array.dtype.name not in DTYPES or hasattr(array, "mask"):
        raise TypeError(
            f"cannot save {_place(path)}: an array must be a plain one of booleans or numbers, "
            f"got {type(array).__name__} of {array.dtype}"
        )
    # Pickle tells equal dtypes apart by identity, and read-only arrays from writable ones.
    dtype = DTYPES[array.dtype.name]
    return np.require(np.asarray(array), dtype, ("C", "W")).view(dtype)


def _retie(state: dict[Any, Any], tied_keys: list[list[str]]) -> None:
    """Make one array of the copies that `state_dict` made of a tied weight, unless edited since."""
    for keys in tied_keys:
        copies = [key for key in keys if isinstance(state.get(key), np.ndarray)]
        for key in copies[1:]:
            first, other = state[copies[0]], state[key]
            same_kind = (first.dtype, first.shape) == (other.dtype, other.shape)
            if same_kind and all(map(bytes.__eq__, snapshots(first), snapshots(other))):
                state[key] = first


class _Converter:
    def __init__(self) -> None:
        # By the memory that it covers, each array (kept, so that the memory is) and its conversion.
        self._arrays: dict[object, tuple[Array, Array]] = {}
        # Likewise each array on the GPU and its copy on the host, so that ties are seen.
        self._copies: dict[int, tuple[DeviceArray, Array]] = {}

    def _array(self, array: Array, path: _Path) -> Array:
        memory = (
            array.ctypes.data,
            array.shape,
            array.strides,
            array.dtype,
            hasattr(array, "mask"),
        )
        if memory not in self._arrays or not array.size:
            self._arrays[memory] = array, _storable_array(array, path)
        return self._arrays[memory][1]

    def _key(self, key: object, path: _Path) -> Any:
        key = self.convert(key, path)
        try:
            hash(key)
        except TypeError:
            raise TypeError(f"cannot save {_place(path)}: its keys must be plain values") from None
        return key

    def convert(self, value: Any, path: _Path) -> Any:
        """`path` is the keys that lead to the value, for errors to name."""
        if len(path) > MAX_DEPTH:
            raise ValueError(
                f"cannot save {_place(path[:3])}: it holds itself or nests over {MAX_DEPTH} deep"
            )
        if type(value) in PLAIN_TYPES:
            return value
        value = value.data if isinstance(value, Tensor) else from_foreign(value)
        if isinstance(value, DeviceArray):
            value = self._copies.setdefault(id(value), (value, on_host(value)))[1]
        if isinstance(value, SparseGradient):
            return _storable_array(np.asarray(value), path)
        if isinstance(value, np.str_ | np.bytes_):
            return value.item()
        if isinstance(value, np.generic):
            return _storable_array(value, path)[()]
        if isinstance(value, np.ndarray):
            return self._array(value, path)
        if isinstance(value, PurePath):
            return str(value)
        if isinstance(value, bytearray):
            return bytes(value)
        if isinstance(value, Namespace | SimpleNamespace):
            value = vars(value)
        elif not isinstance(value, type) and callable(getattr(type(value), "state_dict", None)):
            value = value.state_dict()
        if isinstance(value, Mapping):
            kind = OrderedDict if isinstance(value, OrderedDict) else dict
            state = kind(
                (self._key(key, (*path, key)), self.convert(item, (*path, key)))
                for key, item in list(value.items())
            )
            if type(value) is OrderedDict:
                _retie(state, vars(value).get("_tied_keys", []))
            return state
        for sequence in SEQUENCE_TYPES:
            if isinstance(value, sequence):
                convert = self.convert if sequence in (list, tuple) else self._key
                return sequence(convert(item, (*path, i)) for i, item in enumerate(value))
        raise TypeError(
            f"cannot save {_place(path)}: expected a tensor, an array, a number, a string, bytes, "
            f"None, or a dict, list, tuple or set of those, got {type(value).__name__}"
        )


def storable(value: object) -> Any:
    """The value made of built-in containers, plain values and C-ordered arrays only.

    Arrays that are tied become one object.
    """
    return _Converter().convert(value, ())
