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
from lucid.serialization._values import DTYPES, MAX_DEPTH

__all__ = ["from_outline", "to_outline"]

_DICTS = {"dict": dict, "OrderedDict": OrderedDict}
_SEQUENCES = {"tuple": tuple, "set": set, "frozenset": frozenset}


def _add_array(array: Array, path: tuple[Any, ...], arrays: dict[str, Array]) -> str:
    wanted = ".".join(map(str, path)).encode(errors="backslashreplace").decode()
    name, number = wanted, 1
    while name in arrays or name == "__metadata__":
        number += 1
        name = f"{wanted}#{number}"
    arrays[name] = array
    return name


def to_outline(value: Any, arrays: dict[str, Array], path: tuple[Any, ...] = ()) -> Any:
    """The outline of a storable value. Its arrays are added to `arrays`, named by their paths."""
    if isinstance(value, np.ndarray):
        if value.dtype == np.complex128:  # safetensors has no such dtype.
            return {"complex_array": _add_array(value[..., None].view(np.float64), path, arrays)}
        return {"array": _add_array(value, path, arrays)}
    if isinstance(value, np.generic):
        return {"scalar": [value.dtype.name, to_outline(value.item(), arrays)]}
    if isinstance(value, dict):
        pairs = [
            [to_outline(key, arrays), to_outline(item, arrays, (*path, key))]
            for key, item in value.items()
        ]
        return {type(value).__name__: pairs}
    if isinstance(value, list | tuple | set | frozenset):
        items = [to_outline(item, arrays, (*path, i)) for i, item in enumerate(value)]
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
