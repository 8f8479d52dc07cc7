"""`PackedSequence`, and its translation to and from the checked form that kernels take."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lucid import _kernels
from lucid._base.dtypes import DTypeLike
from lucid._functions.joining import stack
from lucid._kernels import Packing
from lucid._tensor import Tensor, check_tensor, wrap
from lucid.nn.functional._indices import Integers, check_integers

__all__ = ["PackedSequence", "checked_fields", "integer_operand", "new_pack"]

_INT64 = np.dtype(np.int64)


def integer_operand(name: str, values: Integers) -> Tensor:
    """Whole numbers as an int64 vector. Tensors get there by ops, so that a capture follows.

    It is on the CPU, where the sizes of results are worked out.
    """
    if isinstance(values, Tensor) and values.is_gpu():
        values = values.to("cpu")
    if isinstance(values, Tensor) and values.ndim == 1 and values.data.dtype is _INT64:
        return values
    checked = check_integers(name, values)
    if isinstance(values, Tensor):
        return values.astype(_INT64)
    if isinstance(values, list | tuple) and values and isinstance(values[0], Tensor):
        tensors = [x.to("cpu").astype(_INT64) for x in values if isinstance(x, Tensor)]
        if len(tensors) == len(values):
            return stack(tensors)
    return wrap(checked)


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
        batch_sizes: Integers,
        sorted_indices: Integers | None = None,
        unsorted_indices: Integers | None = None,
    ) -> PackedSequence:
        def as_tensor(name: str, values: Integers) -> Tensor:
            return values if isinstance(values, Tensor) else integer_operand(name, values)

        order = inverse = None
        if sorted_indices is not None:
            order = as_tensor("sorted_indices", sorted_indices)
        if unsorted_indices is not None:
            inverse = as_tensor("unsorted_indices", unsorted_indices)
        if inverse is None and order is not None:
            inverse = order.argsort()
        elif order is None and inverse is not None:
            order = inverse.argsort()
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

    def to(self, device_or_dtype: DTypeLike) -> PackedSequence:
        """Return the pack with its data moved or cast. The other fields stay on the CPU."""
        return self._replace(data=self.data.to(device_or_dtype))


def new_pack(
    data: Tensor, sizes: Tensor, order: Tensor | None = None, inverse: Tensor | None = None
) -> PackedSequence:
    """The pack of fields that need no check."""
    return tuple.__new__(PackedSequence, (data, sizes, order, inverse))


def checked_fields(pack: PackedSequence) -> tuple[Tensor, Tensor | None, Packing]:
    """The batch sizes, order and packing of a pack, which may be hand-made or have been edited."""
    if not isinstance(pack, PackedSequence):
        raise TypeError(f"sequence must be a PackedSequence, got {type(pack).__name__}")
    shape = check_tensor("data", pack.data).data.shape
    if not shape:
        raise ValueError("data must have an axis of rows, got a scalar")
    order = pack.sorted_indices
    if order is not None:
        order = integer_operand("sorted_indices", order)
    sizes = integer_operand("batch_sizes", pack.batch_sizes)
    packing = _kernels.checked_packing(sizes.data, None if order is None else order.data, shape[0])
    if order is not None and pack.unsorted_indices is not None:
        given = integer_operand("unsorted_indices", pack.unsorted_indices).data
        inverse = order.data.argsort()
        if given.tobytes() != inverse.tobytes():
            raise ValueError(
                f"unsorted_indices must be {inverse}, the inverse of sorted_indices, got {given}"
            )
    return sizes, order, packing
