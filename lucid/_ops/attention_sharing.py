"""Attention whose samples or heads share keys, values or masks, without a copy for each."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, contiguous, sum_over
from lucid._base.dtypes import compute_dtype
from lucid._ops.attention_repair import Piece, RepairedCall, Settings
from lucid._ops.dropout import later_key
from lucid._ops.record import Grads, Needs, Result
from lucid._ops.staging import computable

__all__ = [
    "KEY",
    "Attend",
    "Dense",
    "are_copied_often",
    "gradients_of",
    "joinable",
    "slice_by_slice",
    "with_queries_joined",
]

_Shape = tuple[int, ...]
# A gradient function that gives whole arrays, and the rule of attention with its options.
Dense = Callable[[Array], Sequence[Array | None]]
Attend = Callable[..., tuple[Array, Dense, object]]

# The position of dropout's key among the operands, between the values and the masks.
KEY = 3
# So many values may go into copies of a broadcast operand or its gradient, however small it is.
SPARE_VALUES = 1 << 20
# From this many queries on, a head repays the packing of its keys and values by itself.
_MANY_QUERIES = 48


@np.errstate(all="ignore")
def _add_summed(total: Array, share: Array) -> None:
    """Add `share`, summed over the axes along which `total` has size one."""
    share = share.reshape((1,) * (total.ndim - share.ndim) + share.shape)
    axes = tuple([axis for axis, size in enumerate(total.shape) if size < share.shape[axis]])
    total += sum_over(share, axes) if axes else share


def are_copied_often(arrays: tuple[Array, ...], stack: _Shape) -> bool:
    """Whether one axis for all samples would take large copies of what only some of them share."""
    samples = math.prod(stack[:-1])
    shared = [x for x in arrays if 1 < math.prod(x.shape[:-3]) < samples]
    return any(samples * math.prod(x.shape[-3:]) > SPARE_VALUES for x in shared)


def slice_by_slice(
    attend: Attend, needs: Needs, arrays: tuple[Array, ...], key: int, stack: _Shape
) -> Result:
    """Attention for each index along the first stacking axis in turn, with the whole's mask."""
    full = [x.reshape((1,) * (len(stack) + 2 - x.ndim) + x.shape) for x in arrays]
    queries, results = math.prod(stack[1:]) * arrays[0].shape[-2], []
    for i in range(stack[0]):
        q, k, v, *masks = [x[i % len(x)] for x in full]
        results.append(attend(q, k, v, later_key(key, i * queries), *masks, stack=stack[1:]))

    def vjp(grad: Array) -> Grads:
        totals = [
            _kernels.zeros(x.shape, compute_dtype(grad.dtype)) if needed else None
            for x, needed in zip(full, [*needs[:KEY], *needs[KEY + 1 :]], strict=True)
        ]
        totals.insert(KEY, None)
        for i, (_, slice_vjp, _) in enumerate(results):
            for total, share in zip(totals, slice_vjp(grad[i]), strict=True):
                if total is not None and share is not None:
                    _add_summed(total[i % len(total)], share)
        return totals

    return np.stack([out for out, _, _ in results]), vjp, arrays


def joinable(q: Array, k: Array, v: Array, masks: tuple[Array, ...]) -> tuple[int, int] | None:
    """How many samples, and how many neighbouring heads, differ in nothing but a few queries."""
    if not 0 < q.shape[2] < _MANY_QUERIES or not q.size or any(x.shape[2] > 1 for x in masks):
        return None
    same_samples = all(len(x) == 1 for x in (k, v, *masks))
    same_heads = k.shape[1] == v.shape[1] and all(x.shape[1] == 1 for x in masks)
    counts = len(q) if same_samples else 1, q.shape[1] // k.shape[1] if same_heads else 1
    return None if counts == (1, 1) else counts


def with_queries_joined(
    attend: Attend, operands: tuple[Array, ...], samples: int, heads: int
) -> tuple[Array, Dense]:
    """Attention in which the queries of `joinable` samples and heads count as those of one."""
    shape = operands[0].shape
    stack, queries = (shape[0] // samples, shape[1] // heads), shape[2]

    def joined(x: Array) -> Array:
        grouped = x.reshape(stack[0], samples, stack[1], heads * queries, x.shape[3])
        return grouped.swapaxes(1, 2).reshape(*stack, samples * heads * queries, x.shape[3])

    def parted(x: Array) -> Array:
        grouped = x.reshape(*stack, samples, heads * queries, x.shape[3])
        return grouped.swapaxes(1, 2).reshape(*shape[:3], x.shape[3])

    out, joined_vjp, _ = attend(
        joined(operands[0]), *operands[1:KEY], 0, *operands[KEY:], stack=stack
    )

    def vjp(grad: Array) -> Sequence[Array | None]:
        grad_q, grad_k, grad_v, _, *grad_masks = joined_vjp(joined(grad))
        return None if grad_q is None else parted(grad_q), grad_k, grad_v, *grad_masks

    return parted(out), vjp


def _pieces(out: Array, operands: tuple[Array, ...], of_scores: bool) -> list[Piece]:
    """The parts in which backward goes, so that what heads share gets few gradients at a time."""
    q, k, v = operands[:3]
    samples, heads, queries = out.shape[:3]
    per_head = queries * q.shape[3] + k.shape[2] * (k.shape[3] + v.shape[3] + queries * of_scores)
    if samples * heads * per_head <= 4 * max(sum([x.size for x in operands]), SPARE_VALUES):
        return []
    count = max(SPARE_VALUES // per_head, 2)
    step = max(count // heads, 1)
    return [
        (slice(sample, sample + step), slice(head, head + count))
        for sample in range(0, samples, step)
        for head in range(0, heads, count)
    ]


def _add_piece(total: Array, share: Array, piece: Piece, heads: int) -> None:
    """Add the gradient of some samples and heads to that of the operand which they share."""
    samples, first = total if len(total) == 1 else total[piece[0]], piece[1].start
    group = heads // total.shape[1]
    if group == 1:
        _add_summed(samples[:, piece[1]], share)
        return
    for shared in range(first // group, (first + share.shape[1] - 1) // group + 1):
        own = slice(max(shared * group - first, 0), (shared + 1) * group - first)
        _add_summed(samples[:, shared : shared + 1], share[:, own])


def gradients_of(
    call: _kernels.AttentionCall | RepairedCall,
    needs: Needs,
    operands: tuple[Array, ...],
    settings: Settings,
    grad: Array,
) -> Sequence[Array | None]:
    """The gradient of each operand but the key, in its own shape or with every sample and head."""
    of_scores, dtype = any(needs[3:]), call.out.dtype

    def shares_of(piece: Piece | None) -> list[Array | None]:
        nonlocal call
        *grads, scores = call.gradients(grad, of_scores, piece)
        if call.spoiled:
            call = RepairedCall(call.out, operands, settings)
            *grads, scores = call.gradients(grad, of_scores, piece)
        return [*grads, *[scores] * (len(operands) - 3)]

    pieces = _pieces(call.out, operands, of_scores)
    if not pieces:
        return shares_of(None)
    grad = contiguous(computable(grad, dtype))  # Once, and not for each piece.
    totals = [
        _kernels.zeros(x.shape, dtype) if needed else None
        for x, needed in zip(operands, [*needs[:KEY], *needs[KEY + 1 :]], strict=True)
    ]
    for piece in pieces:
        for total, share in zip(totals, shares_of(piece), strict=True):
            if total is not None and share is not None:
                _add_piece(total, share, piece, call.out.shape[1])
    return totals
