"""Quick ways to run the ops that a Transformer has between its products.

For one short sentence, an op's general rule costs more than its kernel. A shortcut calls the same
kernel for the plain case, and the rule for every other.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops import attention, layer_norm, shapes
from lucid._ops.record import Op

__all__ = ["SHORTCUTS"]

_Call = Callable[..., Any]
_FLOAT32 = np.dtype(np.float32)


def _split(rule: _Call, *, sizes: tuple[int, ...], axis: int) -> _Call:
    ends = pairwise([0, *accumulate(sizes)])
    pieces = [(*[slice(None)] * axis, slice(*each)) for each in ends]
    return rule if len(pieces) < 2 else lambda x: [x[piece] for piece in pieces]


def _layer_norm(rule: _Call, *, axes: int, eps: float, centered: bool) -> _Call:
    low, high = layer_norm.SAFE_SCALES[_FLOAT32.itemsize]

    def normalize(x: Array, weight: Array | None, bias: Array | None) -> Any:
        if weight is not None and x.dtype is weight.dtype is _FLOAT32 and x.ndim and x.size:
            shape = x.shape
            out, moments = _kernels.layer_norm(
                x.reshape(-1, shape[-1]), weight, bias, eps, centered
            )
            if _kernels.within(moments[:, 2], low, high):
                return out.reshape(shape)
        return rule(x, weight, bias)

    return normalize if axes == 1 else rule


def _multi_head_attention(
    rule: _Call, *, heads: int, true_ignores: bool, causal: bool, scale: float, dropout: float
) -> _Call:
    def attend(q: Array, k: Array, v: Array, key: int, *masks: Array) -> Any:
        is_plain = q.dtype is k.dtype is v.dtype is _FLOAT32 and q.ndim == 3 and q.size
        for mask in masks:
            is_plain = is_plain and mask.dtype.kind == "b" and mask.ndim <= 4
        if is_plain and k.shape == v.shape and q.shape[::2] == k.shape[::2]:
            batch, queries, width = q.shape
            by_head = batch, k.shape[1], heads, width // heads
            call = _kernels.AttentionCall(
                q.reshape(batch, queries, heads, -1).swapaxes(1, 2),
                k.reshape(by_head).swapaxes(1, 2),
                v.reshape(by_head).swapaxes(1, 2),
                masks and tuple([x[(None,) * (4 - x.ndim)] for x in masks]),
                *settings,
            )
            if not call.spoiled:
                return call.out.swapaxes(1, 2).reshape(batch, queries, width)
        return rule(q, k, v, key, *masks)

    settings = true_ignores, causal, scale, 0.0, 0
    return rule if dropout else attend


# Each takes the rule as a function of the operands, and the options. It returns such a function.
SHORTCUTS: dict[Op, Callable[..., _Call]] = {
    shapes.split: _split,
    layer_norm.layer_norm: _layer_norm,
    attention.multi_head_attention: _multi_head_attention,
}
