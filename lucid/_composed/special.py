"""Special functions. Nearly all are primitives, whose slopes are written with the others."""

import math

import numpy as np

from lucid._composed.table import Gradients, composition, gradient
from lucid._composed.unary import _enter
from lucid._functions.elementwise import where
from lucid._ops import special as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply, wrap

_SQRT_PI, _SQRT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _erfcx_slope(x: Tensor) -> Tensor:
    """Far out, the two terms of the formula would cancel, so its asymptotic series takes over."""
    is_far = x > 10
    near, step = where(is_far, 0, x), -0.5 / where(is_far, x, 10).square()
    series = step
    for k in range(14, 0, -1):
        series = step * (1 + (2 * k + 1) * series)
    return where(is_far, series * (2 / _SQRT_PI), 2 * near * apply(ops.erfcx, near) - 2 / _SQRT_PI)


def _log_ndtr_slope(x: Tensor) -> Tensor:
    left, right = where(x < 0, x, 0), where(x < 0, 0, x)
    on_left = 2 / apply(ops.erfcx, left * -math.sqrt(0.5))
    on_right = (right.square() * -0.5).exp() / apply(ops.ndtr, right)
    return where(x < 0, on_left, on_right) / _SQRT_TWO_PI


_enter(ops.lgamma, lambda g, x: g * apply(ops.polygamma, x, order=0))
_enter(ops.erfc, lambda g, x: g * (-x.square()).exp() * (-2 / _SQRT_PI))
_enter(ops.erfcx, lambda g, x: g * _erfcx_slope(x))
_enter(ops.erfinv, lambda g, y: g * y.square().exp() * (_SQRT_PI / 2))
_enter(ops.ndtr, lambda g, x: g * (x.square() * -0.5).exp() / _SQRT_TWO_PI)
_enter(ops.ndtri, lambda g, y: g * (y.square() * 0.5).exp() * _SQRT_TWO_PI)
_enter(ops.log_ndtr, lambda g, x: g * _log_ndtr_slope(x))


@composition(ops.logit)
def _logit(p: Tensor) -> Tensor:
    # From the nearer end, where 1 - p is exact, and by log1p, which keeps the digits near 1/2.
    is_high = p > 0.5
    near = where(is_high, 1 - p, p)
    is_tiny = near < 1e-4
    middle = where(is_tiny, 0.5, near)
    size = where(is_tiny, (-near).log1p() - near.log(), ((1 - 2 * middle) / middle).log1p())
    return where(is_high, size, -size)


@gradient(ops.polygamma)
def _polygamma(needs: Needs, grad: Tensor, result: None, x: Tensor, *, order: int) -> Gradients:
    return (grad * apply(ops.polygamma, x, order=order + 1),)


@gradient(ops.bessel_i)
def _bessel_i(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *, order: int, scaled: bool
) -> Gradients:
    def of_order(n: int) -> Tensor:
        return apply(ops.bessel_i, x, order=n, scaled=scaled)

    slope = (of_order(order - 1) + of_order(order + 1)) * 0.5 if order else of_order(1)
    return (grad * (slope - x.sign() * of_order(order) if scaled else slope),)


@gradient(ops.zeta)
def _zeta(needs: Needs, grad: Tensor, result: None, s: Tensor, q: Tensor) -> Gradients:
    return None, -grad * s * apply(ops.zeta, s + 1, q)


def gamma_quantile_slope(a: Tensor, log_x: Tensor) -> Tensor:
    """How log x moves with `a` while `gammainc(a, x)` stays the same, in float64.

    That is an integral over one tail of the density. With t = x exp(±u), and a double-exponential
    change of u, a fixed trapezoid rule suits every a and x, and can be differentiated again.
    """
    steps = np.arange(-32, 39) / 8
    nodes = np.exp(steps - np.exp(-steps))
    weights = nodes * (1 + np.exp(-steps)) / 8
    a, log_x = a.double()[..., None], log_x.double()[..., None]
    x = log_x.exp()
    upper, lower = x - a + x.sqrt(), (a - x).clip(0) + a.minimum(a.sqrt())
    # The integral does not depend on the scale.
    scale = 1 / where(x > a + 1, upper, -lower).detach()
    u = scale * wrap(nodes)
    terms = (log_x - apply(ops.polygamma, a, order=0) + u) * (a * u - x * u.expm1()).exp()
    return (terms * scale * wrap(weights)).sum(-1)


def _gammainc(needs: Needs, grad: Tensor, result: None, a: Tensor, x: Tensor) -> Gradients:
    a, x = a.double(), x.double()
    is_finite = x != math.inf
    x = where(is_finite, x, 1)
    logs = (a - 1) * where((a == 1) & (x == 0), 1, x).log()
    by_x = where(is_finite, grad * (logs - x - apply(ops.lgamma, a)).exp(), 0)
    if not needs[0]:
        return None, by_x
    is_inside = is_finite & (x != 0)
    log_x = where(is_inside, x, 1).log()
    mass = (a * log_x - log_x.exp() - apply(ops.lgamma, a)).exp()
    return where(is_inside, -grad * mass * gamma_quantile_slope(a, log_x), 0), by_x


gradient(ops.gammainc)(_gammainc)
gradient(ops.gammaincc)(lambda needs, grad, *others: _gammainc(needs, -grad, *others))
