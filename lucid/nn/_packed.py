"""`PackedSequence`, and its translation to and from the checked form that kernels take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._kernels import Packing
from lucid._tensor import Tensor, check_tensor, wrap
from lucid.nn.functional._indices import check_integers

__all__ = ["PackedSequence", "new_pack", "packing_of"]


def _inverse(order: Array) -> Array:
    return order.argsort()


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """A batch of sequences of unequal length, stored without padding.

    The sequences are sorted longest first. `data` (rows, ...) holds the first step of each, then
    the second step of those that have one, and so on; `batch_sizes` counts the rows of each step.
    `sorted_indices` names the caller's sequences in that order and `unsorted_indices` is its
    inverse; both are None if the batch came sorted and has no empty sequence. Make one with
    `pack_sequence` or `pack_padded_sequence`.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Any,
        sorted_indices: Any = None,
        unsorted_indices: Any = None,
    ) -> PackedSequence:
        def as_tensor(name: str, values: Any) -> Any:
            keep = values is None or isinstance(values, Tensor)
            return values if keep else wrap(check_integers(name, values))

        order = as_tensor("sorted_indices", sorted_indices)
        inverse = as_tensor("unsorted_indices", unsorted_indices)
        if inverse is None and order is not None:
            inverse = wrap(_inverse(order.data))
        elif order is None and inverse is not None:
            order = wrap(_inverse(inverse.data))
        sizes = as_tensor("batch_sizes", batch_sizes)
        return super().__new__(cls, check_tensor("data", data), sizes, order, inverse)

    def map(self, function: Callable[[Tensor], Tensor]) -> PackedSequence:
        """Return the pack of `function(data)`, for a function or module that acts on each token."""
        data = check_tensor("the result of function", function(self.data))
        if data.shape[:1] != self.data.shape[:1]:
            raise ValueError(
                f"function must keep the {self.data.shape[0]} rows of data, got shape {data.shape}"
            )
        return self._replace(data=data)


def new_pack(data: Tensor, packing: Packing) -> PackedSequence:
    """The pack whose rows `packing` describes."""
    return PackedSequence(data, packing.batch_sizes(), packing.order())


def packing_of(pack: PackedSequence) -> Packing:
    """Check a pack, which may be hand-made or have been edited, and return its packing."""
    if not isinstance(pack, PackedSequence):
        raise TypeError(f"sequence must be a PackedSequence, got {type(pack).__name__}")
    shape = check_tensor("data", pack.data).shape
    if not shape:
        raise ValueError("data must have an axis of rows, got a scalar")
    order = None
    if pack.sorted_indices is not None:
        order = check_integers("sorted_indices", pack.sorted_indices)
    sizes = check_integers("batch_sizes", pack.batch_sizes)
    packing = _kernels.checked_packing(sizes, order, shape[0])
    if order is not None and pack.unsorted_indices is not None:
        inverse = check_integers("unsorted_indices", pack.unsorted_indices)
        if inverse.tolist() != _inverse(order).tolist():
            raise ValueError(
                f"unsorted_indices must be {_inverse(order)}, the inverse of sorted_indices, "
                f"got {inverse}"
            )
    return packing
