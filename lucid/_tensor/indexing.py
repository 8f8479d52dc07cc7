"""Tensor's methods that pick and sort elements."""

from __future__ import annotations

from collections.abc import Iterator
from types import EllipsisType, NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.axes import check_axis
from lucid._base.checks import check_array, check_choice, check_int
from lucid._ops import indexing
from lucid._tensor.fields import Fields

if TYPE_CHECKING:
    from lucid._tensor.core import Tensor

_BASIC = frozenset((int, slice, NoneType, EllipsisType))
_SORT_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _index_part(part: Any) -> Any:
    if type(part) in _BASIC:
        return part
    # A copy, as the caller may reuse the index before the backward pass reads it.
    array = check_array("an index", part.data if isinstance(part, Fields) else part).copy()
    if array.dtype.kind not in "biu":
        if array.size:
            raise IndexError(f"an index must hold integers or booleans, got {array.dtype}")
        return array.astype(np.intp)
    return array.item() if array.ndim == 0 and array.dtype.kind != "b" else array


def _sorted_positions(x: Array, axis: int, descending: bool) -> Array:
    """A stable argsort, with NaN as the largest value."""
    if not descending:
        return x.argsort(axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)


class Indexing(Fields):
    """Indexing as in NumPy, sorting and searching. Indices are int64."""

    __slots__ = ()

    def __getitem__(self, idx: Any) -> Tensor:
        return self._mark_view(self._apply(indexing.getitem, self, index=self._index(idx)))

    def __len__(self) -> int:
        if not self.data.ndim:
            raise TypeError("a 0-d tensor has no length")
        return len(self.data)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return self._values("value", value) in self.data

    def gather(self, axis: int, index: Tensor) -> Tensor:
        """Pick along an axis: for axis 1, `out[i, j] = self[i, index[i, j]]`."""
        return self._apply(indexing.getitem, self, index=self._along(axis, index))

    def scatter_add(self, axis: int, index: Tensor, src: Tensor) -> Tensor:
        """Return a copy with `src` added: for axis 1, `out[i, index[i, j]] += src[i, j]`."""
        where, src = self._along(axis, index), self._operand("src", src)
        needed, given = where[axis].shape, getattr(src, "shape", ())
        if len(given) != len(needed) or np.less(given, needed).any():
            raise ValueError(f"src must be at least of the index's shape {needed}, got {given}")
        return self._apply(indexing.scatter_add, self, src[tuple(map(slice, needed))], index=where)

    def nonzero(self) -> Tensor:
        """Return the indices of the non-zero elements, one row for each."""
        return self._unrecorded(np.argwhere)

    def argsort(
        self,
        axis: int = -1,
        descending: bool = False,
        kind: str | None = None,
        stable: bool = False,
    ) -> Tensor:
        """Return the indices that sort along an axis. Ties keep their order, for any `kind`."""
        check_choice("kind", kind, _SORT_KINDS)
        return self._unrecorded(_sorted_positions, check_axis(axis, self.ndim), descending)

    def sort(
        self,
        axis: int = -1,
        descending: bool = False,
        kind: str | None = None,
        stable: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Return the values sorted along an axis, and their indices. Ties keep their order."""
        return self._reordered(self.argsort(axis, descending, kind, stable).data, axis)

    def topk(
        self, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Return the `k` largest or smallest values along an axis, in order, and their indices."""
        axis = check_axis(axis, self.ndim)
        size = self.shape[axis]
        k = check_int("k", k, 0, size)
        first = size - k if largest else 0
        # Partitioning first spares a sort of the whole axis.
        positions = self.data.argpartition(min(first if largest else k, size - 1), axis)
        positions = np.sort(positions.take(range(first, first + k), axis), axis)
        order = _sorted_positions(np.take_along_axis(self.data, positions, axis), axis, largest)
        return self._reordered(np.take_along_axis(positions, order, axis), axis)

    def unique(
        self, sorted: bool = True, axis: int | None = None, return_inverse: bool = False
    ) -> Any:
        """Return the distinct elements or slices, and on request each one's index among them.

        Unless `sorted`, they come in order of first appearance. There is no gradient.
        """
        axis = None if axis is None else check_axis(axis, self.ndim)
        values, firsts, inverse = np.unique(self.data, True, True, axis=axis)
        if not sorted:
            order = firsts.argsort()
            values, inverse = values.take(order, axis), order.argsort()[inverse]
        if not return_inverse:
            return self._wrap(values)
        inverse = np.asarray(inverse).reshape(self.shape if axis is None else -1)
        return self._wrap(values), self._wrap(inverse)

    @staticmethod
    def _index(idx: Any) -> indexing.Index:
        """An index as a tuple. A basic one gets an ellipsis, so that it always gives a view."""
        if type(idx) is int:
            return idx, ...
        index = tuple(map(_index_part, idx)) if isinstance(idx, tuple) else (_index_part(idx),)
        kinds = set(map(type, index))
        return index if np.ndarray in kinds or EllipsisType in kinds else (*index, ...)

    def _along(self, axis: int, index: Tensor) -> indexing.Index:
        axis = check_axis(axis, self.ndim)
        positions = np.array(self._values("index", index))
        if positions.dtype.kind not in "iu":
            raise TypeError(f"index must hold integers, got {positions.dtype}")
        sizes = enumerate(zip(positions.shape, self.shape, strict=False))
        if positions.ndim != self.ndim or any(i != axis and n > own for i, (n, own) in sizes):
            raise ValueError(
                f"index must fit within shape {self.shape} on every axis but {axis}, "
                f"got shape {positions.shape}"
            )
        outside = positions[(positions < 0) | (positions >= self.shape[axis])]
        if outside.size:
            raise IndexError(f"index must be in [0, {self.shape[axis]}), got {outside[0]}")
        return indexing.along_axis(positions, axis)

    def _reordered(self, positions: Array, axis: int) -> tuple[Tensor, Tensor]:
        values = self._apply(indexing.reorder, self, positions=positions, axis=axis)
        return values, self._wrap(positions)
