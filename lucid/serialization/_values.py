"""The values that a file can hold. Every format holds the same ones."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._tensor import Tensor

__all__ = ["DTYPES", "MAX_DEPTH", "PLAIN_TYPES", "SEQUENCE_TYPES", "storable"]

MAX_DEPTH = 100

PLAIN_TYPES = frozenset((type(None), bool, int, float, complex, str, bytes))
SEQUENCE_TYPES = (list, tuple, set, frozenset)
DTYPES = {
    dtype.name: dtype
    for dtype in map(np.dtype, "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())  # noqa: SIM905
}


def _place(path: tuple[Any, ...]) -> str:
    return "obj" + "".join(f"[{step!r}]" for step in path)


def _storable_array(array: Array | np.generic, path: tuple[Any, ...]) -> Array:
    if array.dtype.name not in DTYPES or hasattr(array, "mask"):
        raise TypeError(
            f"cannot save {_place(path)}: an array must be a plain one of booleans or numbers, "
            f"got {type(array).__name__} of {array.dtype}"
        )
    # safetensors takes any array to be in C order, and silently scrambles one that is not.
    return np.asarray(array, DTYPES[array.dtype.name], order="C")


def _storable_key(key: Any, path: tuple[Any, ...]) -> Any:
    key = storable(key, path)
    try:
        hash(key)
    except TypeError:
        raise TypeError(f"cannot save {_place(path)}: its keys must be plain values") from None
    return key


def storable(value: Any, path: tuple[Any, ...] = ()) -> Any:
    """The value made of built-in containers, plain values and C-ordered arrays only.

    `path` is the keys that lead to it. The error for a value that no file can hold names them.
    """
    if len(path) > MAX_DEPTH:
        raise ValueError(
            f"cannot save {_place(path[:3])}: it holds itself or nests over {MAX_DEPTH} deep"
        )
    if type(value) in PLAIN_TYPES:
        return value
    if isinstance(value, np.str_ | np.bytes_):
        return value.item()
    if isinstance(value, np.generic):
        return _storable_array(value, path)[()]
    if isinstance(value, Tensor | np.ndarray):
        return _storable_array(value.data if isinstance(value, Tensor) else value, path)
    if not isinstance(value, type) and callable(getattr(type(value), "state_dict", None)):
        value = value.state_dict()
    if isinstance(value, Mapping):
        kind = OrderedDict if isinstance(value, OrderedDict) else dict
        return kind(
            (_storable_key(key, (*path, key)), storable(item, (*path, key)))
            for key, item in value.items()
        )
    for sequence in SEQUENCE_TYPES:
        if isinstance(value, sequence):
            convert = storable if sequence in (list, tuple) else _storable_key
            return sequence(convert(item, (*path, i)) for i, item in enumerate(value))
    raise TypeError(
        f"cannot save {_place(path)}: expected a tensor, an array, a number, a string, bytes, "
        f"None, or a dict, list, tuple or set of those, got {type(value).__name__}"
    )
