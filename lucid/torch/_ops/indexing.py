"""Reading and writing at an index."""

from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from lucid import Tensor
from lucid.torch._ops.table import Operand, both, method
from lucid.torch._writes import assign

# PyTorch reads a shorter list that holds more than numbers as a tuple.
_MAX_AXES = 32
_WHOLE = slice(None)


def _bound(value: Any) -> int | None:
    return value if value is None or type(value) is int else value.__index__()


def _part(part: Any) -> Any:
    """One part of an index, as a plain slice, an integer, a tensor, None or an ellipsis."""
    kind = type(part)
    if kind is slice:
        if part.step is not None and part.step <= 0:
            raise ValueError(f"a slice's step must be positive, got {part.step}")
        try:
            return slice(_bound(part.start), _bound(part.stop), _bound(part.step))
        except AttributeError:
            raise TypeError(f"a slice's bounds must be integers or None, got {part}") from None
    if kind in (int, NoneType, EllipsisType):
        return part
    if not isinstance(part, Tensor):
        array = np.array(part)
        if array.dtype.kind not in "biuf" or (array.dtype.kind == "f" and not array.ndim):
            raise IndexError(f"an index must hold integers, slices or tensors, got {part!r}")
        part = Tensor(array.astype(np.int64) if array.dtype.kind == "f" else array)
    if part.data.dtype.char == "B":
        return part.bool()
    return part.item() if not part.ndim and part.data.dtype.kind in "iu" else part


def _axes_taken(part: Any) -> int:
    if isinstance(part, Tensor) and part.data.dtype.kind == "b":
        return part.ndim
    return int(part is not None and part is not ...)


def _resolved(x: Tensor, index: Any) -> tuple[Tensor, tuple[Any, ...]]:
    """A view and an index that mean in NumPy what `x[index]` means in PyTorch."""
    if type(index) is list and len(index) < _MAX_AXES:
        nested = Tensor | list | tuple | slice | np.ndarray | NoneType | EllipsisType
        index = tuple(index) if any(isinstance(part, nested) for part in index) else index
    parts = [_part(part) for part in (index if type(index) is tuple else (index,))]
    kinds = set(map(type, parts))
    if int not in kinds or kinds <= {int, slice, NoneType, EllipsisType}:
        return x, tuple(parts)
    # PyTorch applies integers first, where NumPy would broadcast them with the tensors.
    first: list[Any] = []
    for part in parts:
        first += [part] if type(part) is int or part is ... else [_WHOLE] * _axes_taken(part)
    return x[tuple(first)], tuple([part for part in parts if type(part) is not int])


@method("__getitem__")
def getitem(input: Tensor, index: Any) -> Tensor:
    view, parts = _resolved(input, index)
    return view[parts]


@method("__setitem__")
def setitem(input: Tensor, index: Any, value: Operand) -> None:
    assign(*_resolved(input, index), value)


@both()
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    return input.gather(dim, index)


@both()
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    if as_tuple:
        return (input if input.ndim else input.ravel()).nonzero().unbind(1)
    return input.nonzero()
