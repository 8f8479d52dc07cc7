"""Tensor's methods that pick and sort elements."""

from collections.abc import Iterator, Sequence
from types import EllipsisType, NoneType
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from lucid._base.arrays import Array
from lucid._base.axes import check_axis
from lucid._base.checks import (
    TracedNumber,
    check_array,
    check_choice,
    check_int,
    check_optional_flag,
)
from lucid._engine import TensorBase, apply, wrap
from lucid._ops import indexing, searching, sliding
from lucid._ops.record import Op
from lucid._tensor.coercion import as_operand, to_array, values_of
from lucid._tensor.fields import Operand
from lucid._tensor.shapes import Shapes, TensorT

__all__ = ["IndexLike", "Indexing", "parsed_index"]

_Part: TypeAlias = int | np.integer[Any] | slice | EllipsisType | TensorBase | Array | None
IndexLike: TypeAlias = _Part | Sequence["IndexLike"]

_BASIC = frozenset((int, slice, NoneType, EllipsisType))
_SORT_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _index_operand(part: object) -> TensorBase | int:
    if isinstance(part, TracedNumber):
        return check_int("an index", part)
    tensor = part if isinstance(part, TensorBase) else wrap(check_array("an index", part).copy())
    dtype = tensor.data.dtype
    if dtype.kind not in "biu":
        if tensor.size:
            raise IndexError(f"an index must hold integers or booleans, got {dtype}")
        return wrap(np.empty(tensor.shape, np.intp))
    if tensor.ndim or dtype.kind == "b":
        return tensor
    return (part._inspected() if isinstance(part, TensorBase) else tensor.data).item()


def parsed_index(idx: object) -> tuple[indexing.Index, list[TensorBase]]:
    """An index and its operands. One without gets an ellipsis, so that it always gives a view."""
    index: list[Any] = []
    operands = []
    for part in idx if isinstance(idx, tuple) else (idx,):
        if type(part) not in _BASIC and isinstance(part := _index_operand(part), TensorBase):
            operands.append(part)
            part = indexing.OPERAND
        index.append(part)
    if not operands and ... not in index:
        index.append(...)
    return tuple(index), operands


class Indexing(Shapes[TensorT]):
    """Indexing as in NumPy, sorting and searching. Indices are int64."""

    __slots__ = ()

    def __getitem__(self, idx: IndexLike) -> TensorT:
        if type(idx) is int:
            return apply(indexing.getitem, self, index=(idx, ...))
        index, operands = parsed_index(idx)
        return apply(indexing.take if operands else indexing.getitem, self, *operands, index=index)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[TensorT]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return values_of(as_operand("value", value)) in np.asarray(self._inspected())

    def gather(self, axis: int, index: Operand) -> TensorT:
        """Pick along an axis: for axis 1, `out[i, j] = self[i, index[i, j]]`."""
        if not self.ndim:
            positions = index if isinstance(index, Shapes) else wrap(to_array("index", index))
            line = positions if positions.ndim else positions.ravel()
            vector: Any = self.ravel()
            return vector.gather(axis, line).reshape(positions.shape)
        axis, positions = self._positions(axis, index)
        return apply(indexing.gather, self, positions, axis=axis)

    def unfold(self, axis: int, size: int, step: int) -> TensorT:
        """Return a read-only view of the windows of `size` elements that start `step` apart.

        The windows lie along `axis`, and their elements along a new last axis.
        """
        axis, step = check_axis(axis, self.ndim or 1), check_int("step", step, 1)
        length = self.shape[axis] if self.ndim else 1
        size, step = check_int("size", size, 0, length), min(step, length + 1)
        if not self.ndim:
            return self.broadcast_to((size,))
        return apply(sliding.slide, self, axis=axis, size=size, step=step)

    def nonzero(self) -> TensorT:
        """Return the indices of the non-zero elements, one row for each."""
        return apply(searching.nonzero, self)

    def argsort(
        self,
        axis: int = -1,
        descending: bool = False,
        kind: str | None = None,
        stable: bool = False,
    ) -> TensorT:
        """Return the indices that sort along an axis. Ties keep their order, for any `kind`."""
        check_choice("kind", kind, _SORT_KINDS)
        check_optional_flag("stable", stable)
        descending = check_optional_flag("descending", descending)
        return self._along_axis(searching.argsort, axis, descending=descending)

    def sort(
        self,
        axis: int = -1,
        descending: bool = False,
        kind: str | None = None,
        stable: bool = False,
    ) -> tuple[TensorT, TensorT]:
        """Return the values sorted along an axis, and their indices. Ties keep their order."""
        return self._reordered(self.argsort(axis, descending, kind, stable), axis)

    def topk(
        self, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
    ) -> tuple[TensorT, TensorT]:
        """Return the `k` largest or smallest values along an axis, in order, and their indices."""
        shape = self.shape or (1,)
        k = check_int("k", k, int(not self.ndim), shape[check_axis(axis, len(shape))])
        check_optional_flag("sorted", sorted)
        largest = check_optional_flag("largest", largest)
        return self._reordered(
            self._along_axis(searching.argtopk, axis, k=k, largest=largest), axis
        )

    @overload
    def unique(
        self, sorted: bool = ..., axis: int | None = ..., return_inverse: Literal[False] = ...
    ) -> TensorT: ...
    @overload
    def unique(
        self, sorted: bool = ..., axis: int | None = ..., return_inverse: bool = ...
    ) -> TensorT | tuple[TensorT, TensorT]: ...
    def unique(
        self, sorted: bool = True, axis: int | None = None, return_inverse: bool = False
    ) -> TensorT | tuple[TensorT, TensorT]:
        """Return the distinct elements or slices, and on request each one's index among them.

        Unless `sorted`, they come in order of first appearance. There is no gradient.
        """
        axis = None if axis is None else check_axis(axis, self.ndim)
        with_inverse = check_optional_flag("return_inverse", return_inverse)
        both = apply(
            searching.unique,
            self,
            axis=axis,
            by_value=check_optional_flag("sorted", sorted),
            inverse=with_inverse,
        )
        return both if with_inverse else both[0]

    def _along_axis(self, op: Op, axis: int, **options: object) -> TensorT:
        """Apply an op that works along one axis. A 0-d tensor counts as one value along axis 0."""
        if self.ndim:
            return apply(op, self, axis=check_axis(axis, self.ndim), **options)
        return apply(op, self.ravel(), axis=check_axis(axis, 1), **options).reshape(())

    def _positions(self, axis: int, index: Operand) -> tuple[int, TensorBase]:
        axis, positions = check_axis(axis, self.ndim), as_operand("index", index)
        values = positions.data if isinstance(positions, TensorBase) else np.asarray(positions)
        if values.dtype.kind not in "iu":
            raise TypeError(f"index must hold integers, got {values.dtype}")
        sizes = enumerate(zip(values.shape, self.data.shape, strict=False))
        if values.ndim != self.ndim or any(i != axis and n > own for i, (n, own) in sizes):
            raise ValueError(
                f"index must fit within shape {self.shape} on every axis but {axis}, "
                f"got shape {values.shape}"
            )
        return axis, positions

    def _reordered(self, positions: TensorT, axis: int) -> tuple[TensorT, TensorT]:
        if not self.ndim:
            return self.clone(), positions
        axis = check_axis(axis, self.ndim)
        return apply(indexing.gather, self, positions, axis=axis, repeats=False), positions
