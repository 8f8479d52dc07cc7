"""Moves between a list of sequences, a padded batch and a pack. Each is its inverse's gradient.

An op that packs gives the data and the batch sizes, and `with_order` the order and its inverse.
One that unpacks takes the first three; the order is None for a batch that came sorted.
"""

from collections.abc import Sequence

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._kernels import Packing
from lucid._ops.record import EVERY_OPERAND, Grads, Needs, Result, moves_only, op

__all__ = ["pack_list", "pack_padded", "pad_list", "pad_packed", "unpack_list", "unpad_list"]

_moves_batch = op(cost=moves_only, ignores=(0,))
_moves_list = op(cost=moves_only, ignores=EVERY_OPERAND)


def _with_zeros(grads: Sequence[Array | None], lengths: Array) -> list[Array]:
    """The gradients of some sequences, with zeros for those that had none."""
    model = next(grad for grad in grads if grad is not None)
    return [
        _kernels.zeros((length, *model.shape[1:]), model.dtype) if grad is None else grad
        for grad, length in zip(grads, lengths.tolist(), strict=True)
    ]


def _lengths_of(sequences: Sequence[Array]) -> Array:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))


def _pack(data: Array, packing: Packing, with_order: bool) -> tuple[Array, ...]:
    order = packing.order()
    if with_order:
        order = np.arange(packing.batch) if order is None else order
        return data, packing.batch_sizes(), order, order.argsort()
    if order is not None:
        raise ValueError("a pack without an order must have no empty sequence, got one")
    return data, packing.batch_sizes()


@_moves_batch
def pack_padded(
    needs: Needs,
    padded: Array,
    lengths: Array,
    *,
    batch_first: bool,
    is_sorted: bool,
    with_order: bool,
) -> Result:
    """The pack of a padded batch."""
    steps = padded.shape[1 if batch_first else 0]
    packing = _kernels.packing_of_lengths(lengths, steps, is_sorted)

    def vjp(grads: Sequence[Array | None]) -> Grads:
        assert grads[0] is not None
        return _kernels.packed_to_padded(grads[0], packing, steps, batch_first, 0), None

    data = _kernels.padded_to_packed(padded, packing, batch_first)
    return _pack(data, packing, with_order), vjp, ()


@_moves_batch
def pad_packed(
    needs: Needs,
    data: Array,
    batch_sizes: Array,
    order: Array | None,
    *,
    total_length: int | None,
    batch_first: bool,
    padding: np.generic,
) -> Result:
    """The padded batch of a pack, and its lengths."""
    packing = _kernels.checked_packing(batch_sizes, order, len(data))
    steps = packing.steps if total_length is None else total_length

    def vjp(grads: Sequence[Array | None]) -> Grads:
        assert grads[0] is not None
        return _kernels.padded_to_packed(grads[0], packing, batch_first), None, None

    padded = _kernels.packed_to_padded(data, packing, steps, batch_first, padding)
    return (padded, packing.lengths()), vjp, ()


@_moves_list
def pack_list(needs: Needs, *sequences: Array, is_sorted: bool, with_order: bool) -> Result:
    """The pack of some sequences."""
    lengths = _lengths_of(sequences)
    packing = _kernels.packing_of_lengths(lengths, lengths[lengths.argmax()], is_sorted)

    def vjp(grads: Sequence[Array | None]) -> Grads:
        assert grads[0] is not None
        return _kernels.packed_to_list(grads[0], packing)

    return _pack(_kernels.list_to_packed(sequences, packing), packing, with_order), vjp, ()


@_moves_batch
def unpack_list(needs: Needs, data: Array, batch_sizes: Array, order: Array | None) -> Result:
    """The sequences of a pack."""
    packing = _kernels.checked_packing(batch_sizes, order, len(data))

    def vjp(grads: list[Array | None]) -> Grads:
        return _kernels.list_to_packed(_with_zeros(grads, packing.lengths()), packing), None, None

    return tuple(_kernels.packed_to_list(data, packing)), vjp, ()


@_moves_list
def pad_list(
    needs: Needs, *sequences: Array, batch_first: bool, left: bool, padding: np.generic
) -> Result:
    """The padded batch of some sequences."""
    lengths = _lengths_of(sequences)
    steps = lengths[lengths.argmax()]
    padded = _kernels.list_to_padded(sequences, lengths, steps, batch_first, left, padding)
    return padded, lambda grad: _kernels.padded_to_list(grad, lengths, steps, batch_first, left), ()


@_moves_batch
def unpad_list(
    needs: Needs, padded: Array, lengths: Array, *, batch_first: bool, left: bool
) -> Result:
    """The sequences of a padded batch."""
    steps, lengths = padded.shape[1 if batch_first else 0], lengths.copy()

    def vjp(grads: list[Array | None]) -> Grads:
        sequences = _with_zeros(grads, lengths)
        return _kernels.list_to_padded(sequences, lengths, steps, batch_first, left, 0), None

    return tuple(_kernels.padded_to_list(padded, lengths, steps, batch_first, left)), vjp, ()
