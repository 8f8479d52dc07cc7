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
        out = None
        if x.dtype is _FLOAT32 and (weight is None or weight.dtype is _FLOAT32):
            out = _kernels.norm_last_axis(x, weight, bias, eps, centered, low, high)
        return rule(x, weight, bias) if out is None else out

    return normalize if axes == 1 else rule


def _multi_head_attention(
    rule: _Call, *, heads: int, true_ignores: bool, causal: bool, scale: float, dropout: float
) -> _Call:
    def attend(q: Array, k: Array, v: Array, key: int, *masks: Array) -> Any:
        out = None
        if q.dtype is k.dtype is v.dtype is _FLOAT32:
            out = _kernels.attend_by_heads(q, k, v, masks, heads, true_ignores, causal, scale)
        return rule(q, k, v, key, *masks) if out is None else out

    return rule if dropout else attend


# Each takes the rule as a function of the operands, and the options. It returns such a function.
SHORTCUTS: dict[Op, Callable[..., _Call]] = {
    shapes.split: _split,
    layer_norm.layer_norm: _layer_norm,
    attention.multi_head_attention: _multi_head_attention,
}
