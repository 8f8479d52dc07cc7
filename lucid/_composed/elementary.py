"""The rarer elementary functions, from logarithms and roots."""

import math

from lucid._composed.table import composition
from lucid._functions.elementwise import maximum, where
from lucid._ops import elementary as ops
from lucid._tensor import Tensor


@composition(ops.arcsinh)
def _arcsinh(x: Tensor) -> Tensor:
    if x.data.dtype.kind == "c":
        return (x + (x * x + 1).sqrt()).log()
    size = where(x < 0, -x, x)
    # Each branch sees only values that it can take, so that neither spoils the gradient.
    small, large = where(size > 1, 0, size), where(size > 1, size, 1)
    near = (small + small * small / (1 + (1 + small * small).sqrt())).log1p()
    far = large.log() + (1 + large.reciprocal().square()).sqrt().log1p()
    out = where(size > 1, far, near)
    return where(x < 0, -out, out)


@composition(ops.arccosh)
def _arccosh(x: Tensor) -> Tensor:
    return (x - 1 + (x - 1).sqrt() * (x + 1).sqrt()).log1p()


@composition(ops.arctanh)
def _arctanh(x: Tensor) -> Tensor:
    return (x.log1p() - (-x).log1p()) * 0.5


@composition(ops.log10)
def _log10(x: Tensor) -> Tensor:
    return x.log() / math.log(10)


@composition(ops.signbit)
def _signbit(x: Tensor) -> Tensor:
    # The reciprocal has the sign of a zero.
    return (x < 0) | (1 / x.detach() < 0)


@composition(ops.hypot)
def _hypot(a: Tensor, b: Tensor) -> Tensor:
    larger = maximum(abs(a), abs(b)).detach()
    unit = where((larger > 0) & larger.isfinite(), larger, 1)
    return ((a / unit).square() + (b / unit).square()).sqrt() * unit
