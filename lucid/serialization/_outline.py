"""A checkpoint's outline: its structure and plain values as JSON, with names for its arrays.

None, booleans, strings, lists and the numbers that JSON holds exactly stand for themselves.
Anything else is an object with one key, which tells its type.
"""

import base64
import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid.serialization._source import FormatError
from lucid.serialization._values import DTYPES, MAX_DEPTH, in_order

__all__ = ["NamedArrays", "from_outline", "to_outline"]

_DICTS = {"dict": dict, "OrderedDict": OrderedDict}
_SEQUENCES = {"tuple": tuple, "set": set, "frozenset": frozenset}


class NamedArrays:
    """The arrays of an outline. `ties` maps the further names of each onto its first."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.ties: dict[str, str] = {}
        self._first_names: dict[int, str] = {}

    def add(self, array: Array, path: tuple[Any, ...]) -> str:
        """Name an array by its path, and return the name under which it is stored."""
        wanted = ".".join(map(str, path)).encode(errors="backslashreplace").decode()
        name, number = wanted, 1
        while name in self.arrays or name in self.ties or name == "__metadata__":
            number += 1
            name = f"{wanted}#{number}"
        first = self._first_names.setdefault(id(array), name)
        if first != name:
            self.ties[name] = first
        elif array.dtype == np.complex128:  # safetensors has no such dtype.
            self.arrays[name] = array[..., None].view(np.float64)
        else:
            self.arrays[name] = array
        return first


def to_outline(value: Any, arrays: NamedArrays, path: tuple[Any, ...] = ()) -> Any:
    """The outline of a storable value. Its arrays are added to `arrays`, named by their paths."""
    if isinstance(value, np.ndarray):
        return {
            "complex_array" if value.dtype == np.complex128 else "array": arrays.add(value, path)
        }
    if isinstance(value, np.generic):
        return {"scalar": [value.dtype.name, to_outline(value.item(), arrays)]}
    if isinstance(value, dict):
        pairs = [
            [to_outline(key, arrays), to_outline(item, arrays, (*path, key))]
            for key, item in value.items()
        ]
        return {type(value).__name__: pairs}
    if isinstance(value, list | tuple | set | frozenset):
        members = value if isinstance(value, list | tuple) else in_order(value)
        items = [to_outline(item, arrays, (*path, i)) for i, item in enumerate(members)]
        return items if isinstance(value, list) else {type(value).__name__: items}
    if isinstance(value, int) and abs(value) > 2**53:
        return {"int": hex(value)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, complex):
        return {"complex": to_outline([value.real, value.imag], arrays)}
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    return value


def from_outline(node: Any, take_array: Callable[[str], Array], depth: int = 0) -> Any:
    """The value that an outline describes. `take_array` is called in the order of `to_outline`."""
    if depth > MAX_DEPTH + 1:
        raise FormatError(f"its values nest over {MAX_DEPTH} deep")

    def inner(child: Any) -> Any:
        return from_outline(child, take_array, depth + 1)

    if isinstance(node, list):
        return [inner(child) for child in node]
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag in _DICTS:
        return _DICTS[tag]((inner(key), inner(item)) for key, item in body)
    if tag in _SEQUENCES:
        return _SEQUENCES[tag](map(inner, body))
    match tag:
        case "array":
            return take_array(body)
        case "complex_array":
            return take_array(body).view(np.complex128).squeeze(-1)
        case "scalar":
            name, number = body
            with np.errstate(all="raise", under="ignore"):
                return DTYPES[name].type(inner(number))
        case "int":
            return int(body, 16)
        case "float":
            return float(body)
        case "complex":
            return complex(*map(inner, body))
        case "bytes":
            return base64.b64decode(body, validate=True)
    raise FormatError(f"it is damaged: it holds a value of the unknown type {tag[:40]!r}")
