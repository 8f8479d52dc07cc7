"""Moves between a list of sequences, a padded batch and a pack. Each is its inverse's gradient."""

from collections.abc import Sequence

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._kernels import Packing
from lucid._ops.record import Grads, Needs, Result, moves_only, op

__all__ = ["pack_list", "pack_padded", "pad_list", "pad_packed", "unpack_list", "unpad_list"]


def _with_zeros(grads: Sequence[Array | None], lengths: Array) -> list[Array]:
    """The gradients of some sequences, with zeros for those that had none."""
    model = next(grad for grad in grads if grad is not None)
    return [
        _kernels.zeros((length, *model.shape[1:]), model.dtype) if grad is None else grad
        for grad, length in zip(grads, lengths.tolist(), strict=True)
    ]


@op(cost=moves_only)
def pack_padded(needs: Needs, padded: Array, *, packing: Packing, batch_first: bool) -> Result:
    """The data of the pack of a padded batch."""
    steps = padded.shape[1 if batch_first else 0]

    def vjp(grad: Array) -> Grads:
        return (_kernels.packed_to_padded(grad, packing, steps, batch_first, 0),)

    return _kernels.padded_to_packed(padded, packing, batch_first), vjp, ()


@op(cost=moves_only)
def pad_packed(
    needs: Needs, data: Array, *, packing: Packing, steps: int, batch_first: bool, padding: Array
) -> Result:
    """The padded batch of a pack."""

    def vjp(grad: Array) -> Grads:
        return (_kernels.padded_to_packed(grad, packing, batch_first),)

    return _kernels.packed_to_padded(data, packing, steps, batch_first, padding), vjp, ()


@op(cost=moves_only)
def pack_list(needs: Needs, *sequences: Array, packing: Packing) -> Result:
    """The data of the pack of some sequences."""
    data = _kernels.list_to_packed(sequences, packing)
    return data, lambda grad: _kernels.packed_to_list(grad, packing), ()


@op(cost=moves_only)
def unpack_list(needs: Needs, data: Array, *, packing: Packing) -> Result:
    """The sequences of a pack."""

    def vjp(grads: list[Array | None]) -> Grads:
        return (_kernels.list_to_packed(_with_zeros(grads, packing.lengths()), packing),)

    return tuple(_kernels.packed_to_list(data, packing)), vjp, ()


@op(cost=moves_only)
def pad_list(
    needs: Needs, *sequences: Array, lengths: Array, batch_first: bool, left: bool, padding: Array
) -> Result:
    """The padded batch of some sequences."""
    steps = int(lengths.max())
    padded = _kernels.list_to_padded(sequences, lengths, steps, batch_first, left, padding)
    return padded, lambda grad: _kernels.padded_to_list(grad, lengths, steps, batch_first, left), ()


@op(cost=moves_only)
def unpad_list(
    needs: Needs, padded: Array, *, lengths: Array, batch_first: bool, left: bool
) -> Result:
    """The sequences of a padded batch."""
    steps = padded.shape[1 if batch_first else 0]

    def vjp(grads: list[Array | None]) -> Grads:
        sequences = _with_zeros(grads, lengths)
        return (_kernels.list_to_padded(sequences, lengths, steps, batch_first, left, 0),)

    return tuple(_kernels.padded_to_list(padded, lengths, steps, batch_first, left)), vjp, ()
