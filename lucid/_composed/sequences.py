"""Moves between a list of sequences, a padded batch and a pack."""

import numpy as np

from lucid._composed.table import composition
from lucid._functions.creation import arange, tensor
from lucid._functions.elementwise import where
from lucid._functions.joining import stack
from lucid._ops import borders, indexing
from lucid._ops import sequences as ops
from lucid._tensor import Tensor, apply


def running_steps(batch_sizes: Tensor, order: Tensor | None, rows: int) -> Tensor:
    """Whether each sequence of a pack, longest first, has each step: (steps, batch)."""
    if order is not None:
        ranks = arange(len(order))
    else:
        ranks = arange(rows)
        ranks = ranks[ranks < batch_sizes[:1].sum()]
    return ranks < batch_sizes.unsqueeze(1)


def spread_rows(data: Tensor, running: Tensor) -> Tensor:
    """The rows of a pack as (steps, batch, ...), with zeros where a sequence has ended."""
    shape = running.shape + data.shape[1:]
    return apply(indexing.index_sum, data, running, index=(indexing.OPERAND,), shape=shape)


@composition(ops.pack_padded)
def _pack_padded(
    padded: Tensor, lengths: Tensor, *, batch_first: bool, is_sorted: bool, with_order: bool
) -> tuple[Tensor, ...]:
    padded = padded.swapaxes(0, 1) if batch_first else padded
    order = lengths.argsort(descending=True)
    running = arange(len(padded)).unsqueeze(1) < lengths[order]
    sizes = running.sum(1)
    fields = padded[:, order][running], sizes[sizes > 0]
    return (*fields, order, order.argsort()) if with_order else fields


@composition(ops.pad_packed)
def _pad_packed(
    data: Tensor,
    batch_sizes: Tensor,
    order: Tensor | None,
    *,
    total_length: int | None,
    batch_first: bool,
    padding: np.generic,
) -> tuple[Tensor, Tensor]:
    if total_length is not None:
        batch_sizes = batch_sizes.pad([(0, total_length - len(batch_sizes))])
    running = running_steps(batch_sizes, order, len(data))
    is_real = running[(..., *[None] * (data.ndim - 1))]
    padded, lengths = where(is_real, spread_rows(data, running), padding.item()), running.sum(0)
    if order is not None:
        inverse = order.argsort()
        padded, lengths = padded[:, inverse], lengths[inverse]
    return padded.swapaxes(0, 1) if batch_first else padded, lengths


@composition(ops.pad_list)
def _pad_list(*sequences: Tensor, batch_first: bool, left: bool, padding: np.generic) -> Tensor:
    steps = max([len(x) for x in sequences])  # A trace follows the maximum of a list.

    def filled(x: Tensor) -> Tensor:
        widths = [(steps - len(x), 0) if left else (0, steps - len(x))] + [(0, 0)] * (x.ndim - 1)
        return apply(borders.pad_constant, x, widths=widths, value=padding.item())

    return stack(map(filled, sequences), 0 if batch_first else 1)


@composition(ops.unpad_list)
def _unpad_list(
    padded: Tensor, lengths: Tensor, *, batch_first: bool, left: bool
) -> tuple[Tensor, ...]:
    steps = arange(padded.shape[1 if batch_first else 0])
    running = (steps.flip() if left else steps) < lengths.unsqueeze(1)
    pairs = zip(padded.unbind(0 if batch_first else 1), running.unbind(), strict=True)
    return tuple([x[kept] for x, kept in pairs])


@composition(ops.pack_list)
def _pack_list(*sequences: Tensor, is_sorted: bool, with_order: bool) -> tuple[Tensor, ...]:
    padded = _pad_list(*sequences, batch_first=False, left=False, padding=np.False_)
    lengths = stack([tensor(len(x), dtype=np.int64) for x in sequences])
    return _pack_padded(
        padded, lengths, batch_first=False, is_sorted=is_sorted, with_order=with_order
    )


@composition(ops.unpack_list)
def _unpack_list(data: Tensor, batch_sizes: Tensor, order: Tensor | None) -> tuple[Tensor, ...]:
    padded, lengths = _pad_packed(
        data, batch_sizes, order, total_length=None, batch_first=False, padding=np.False_
    )
    return _unpad_list(padded, lengths, batch_first=False, left=False)
