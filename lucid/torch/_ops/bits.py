"""Functions of the bits of integers and floats."""

from typing import Any

import numpy as np

import lucid
from lucid import Tensor
from lucid._engine import apply
from lucid._ops import elementary
from lucid.torch._ops.arithmetic import alike, flat_in
from lucid.torch._ops.reductions import check_inexact
from lucid.torch._ops.table import Operand, both
from lucid.torch._types import named


def _integers(name: str, input: Operand, other: Operand) -> list[Tensor]:
    pair = alike(input, other)
    if pair[0].data.dtype.kind not in "iu":
        raise RuntimeError(f"{name} needs integers, got {pair[0].data.dtype}")
    return pair


def _shift_factors(count: Tensor) -> tuple[Tensor, Tensor]:
    """Two factors of `2 ** count` that both fit. A count out of range shifts all bits out."""
    bits = count.data.itemsize * 8
    count = count.masked_fill((count < 0) | (count > bits), bits)
    return 2 ** (count // 2), 2 ** (count - count // 2)


@both(writes=True)
def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    x, count = _integers("a shift", input, other)
    first, second = _shift_factors(count)
    return x * first * second


@both(writes=True)
def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    x, count = _integers("a shift", input, other)
    first, second = _shift_factors(count)
    return x // first // second


@both(writes=True)
def gcd(input: Tensor, other: Tensor) -> Tensor:
    a, b = _integers("gcd", input, other)
    a, b = abs(a) + b * 0, abs(b)
    while b.any():
        a, b = lucid.where(b == 0, a, b), a % b.masked_fill(b == 0, 1)
    return a


@both(writes=True)
def lcm(input: Tensor, other: Tensor) -> Tensor:
    common = gcd(input, other)
    return abs(input // common.masked_fill(common == 0, 1) * other)


@both()
def signbit(input: Tensor) -> Tensor:
    return apply(elementary.signbit, input) if input.data.dtype.kind == "f" else input < 0


@both(writes=True)
def copysign(input: Tensor, other: Operand) -> Tensor:
    size, sign = alike(input, other, floats=True)
    return flat_in(lucid.where(signbit(sign), -abs(size), abs(size)), sign)


@both(writes=True)
def hypot(input: Tensor, other: Tensor) -> Tensor:
    return apply(elementary.hypot, *alike(check_inexact("hypot", input), other))


@both(writes=True)
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    x, goal = alike(check_inexact("nextafter", input), other)
    limits, fixed = np.finfo(x.data.dtype), x.detach()
    # A step of a little over half a unit rounds to the neighbour. Scaled up, it cannot underflow.
    scale = lucid.where(abs(fixed) < 1, 8 / float(limits.eps), 1).astype(x.data.dtype)
    share = float(limits.eps) / 2 * (1 + float(limits.eps))
    step = (abs(fixed) * scale * share).maximum(scale * float(limits.smallest_subnormal))
    moved = (x * scale + lucid.where(goal > x, step, -step)) / scale
    moved = lucid.where(x.isinf(), fixed.sign() * float(limits.max), moved)
    return flat_in(lucid.where((x == goal) | goal.isnan(), goal.detach(), moved), goal)


@both()
def frexp(input: Tensor) -> Any:
    x = check_inexact("frexp", input).double()
    is_regular = x.isfinite() & (x != 0)
    size = abs(x.detach()).masked_fill(~is_regular, 0.5)
    exponent = size.log2().floor()
    # The logarithm of a value just below a power of two may have been rounded up.
    exponent = exponent + (size >= 2**exponent)
    half = exponent // 2
    mantissa = (x * 2**-half * 2 ** (half - exponent)).astype(input.data.dtype)
    return named("frexp", mantissa=mantissa, exponent=exponent.int())
