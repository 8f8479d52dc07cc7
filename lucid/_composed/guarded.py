"""Elementwise ops whose plain formulas would fail at zeros, infinities or NaN."""

import math

from lucid._composed.table import Operand, composition
from lucid._functions.elementwise import maximum, where
from lucid._ops import guarded as ops
from lucid._tensor import Tensor


def _alike(a: Operand, b: Operand) -> tuple[Tensor, Tensor]:
    """Both operands as tensors of one dtype."""
    return where(True, a, b) * 1.0, where(False, a, b) * 1.0


@composition(ops.logaddexp)
def _logaddexp(a: Operand, b: Operand) -> Tensor:
    a, b = _alike(a, b)
    # Both from one comparison, so that every derivative is right at a tie.
    high, low, peak = where(a > b, a, b), where(a > b, b, a), maximum(a, b)
    total = high + where(peak.isinf(), 0, low - high).exp().log1p()
    return where(peak.isinf(), where(peak > 0, peak, -math.inf), total)


@composition(ops.atan2)
def _atan2(a: Operand, b: Operand) -> Tensor:
    a, b = _alike(a, b)
    is_corner = a.isinf() & b.isinf()
    a, b = where(is_corner, a.sign(), a), where(is_corner, b.sign(), b)
    is_steep = abs(a) > abs(b)
    top, bottom = where(is_steep, -b, a), where(is_steep, a, b)
    angle = (where((a == 0) & (b == 0), 0, top) / where(bottom == 0, 1, bottom)).arctan()
    # The reciprocal has the sign of a zero.
    is_below, is_left = ((x < 0) | (1 / x.detach() < 0) for x in (a, b))
    turn = where(is_steep, 0.5, is_left.astype(a.dtype)) * math.pi
    return angle + where(is_below, -turn, turn)


@composition(ops.nan_to_num)
def _nan_to_num(x: Tensor, *, nan: float, posinf: float, neginf: float) -> Tensor:
    return where(x.isnan(), nan, where(x == math.inf, posinf, where(x == -math.inf, neginf, x)))
