"""Special functions of real numbers."""

import math

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Op, Result, op
from lucid._ops.unary import _by_input, _by_output

_SQRT_PI, _SQRT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)

_lgamma, _digamma, _trigamma, _polygamma, _zeta = map(
    maps.on_floats, ("lgamma", "digamma", "trigamma", "polygamma", "zeta")
)
_erfcx, _erfcx_slope, _log_ndtr_slope, _bessel_i = map(
    maps.on_floats, ("erfcx", "erfcx_slope", "log_ndtr_slope", "bessel_i")
)
_gammainc, _gammaincc, _gammainc_slope = map(
    maps.on_floats, ("gammainc", "gammaincc", "gammainc_slope")
)


def _times_bell(grad: Array, x: Array, rate: float, height: float) -> Array:
    return maps.product(grad, maps.exp(maps.product(x, x, rate)), height)


lgamma = _by_input("lgamma", _lgamma, lambda g, x: maps.multiply(g, _digamma(x)))
erfc = _by_input("erfc", maps.on_floats("erfc"), lambda g, x: maps.negative(maps.erf_grad(g, x)))
erfcx = _by_input("erfcx", _erfcx, lambda g, x: maps.multiply(g, _erfcx_slope(x, _erfcx(x))))
erfinv = _by_output(
    "erfinv", maps.on_floats("erfinv"), lambda g, y: _times_bell(g, y, 1, _SQRT_PI / 2)
)
logit = _by_input(
    "logit",
    maps.on_floats("logit"),
    lambda g, p: maps.divide(g, maps.multiply(p, maps.subtract(1, p))),
)
ndtr = _by_input(
    "ndtr", maps.on_floats("ndtr"), lambda g, x: _times_bell(g, x, -0.5, 1 / _SQRT_TWO_PI)
)
ndtri = _by_output(
    "ndtri", maps.on_floats("ndtri"), lambda g, y: _times_bell(g, y, 0.5, _SQRT_TWO_PI)
)
log_ndtr = _by_input(
    "log_ndtr", maps.on_floats("log_ndtr"), lambda g, x: maps.multiply(g, _log_ndtr_slope(x))
)


def _derivative(x: Array, order: int) -> Array:
    return _polygamma(order, x) if order > 1 else _trigamma(x) if order else _digamma(x)


@op()
def polygamma(needs: Needs, x: Array, *, order: int) -> Result:
    return _derivative(x, order), lambda g: (maps.multiply(g, _derivative(x, order + 1)),), (x,)


@op()
def bessel_i(needs: Needs, x: Array, *, order: int, scaled: bool) -> Result:
    """Each order's derivative is the mean of its two neighbours, which has no pole at zero."""

    def vjp(grad: Array) -> Grads:
        slope = _bessel_i(x, order + 1, int(scaled))
        if order:
            slope = maps.multiply(maps.add(slope, _bessel_i(x, order - 1, int(scaled))), 0.5)
        if scaled:
            slope = maps.subtract(slope, maps.absolute_grad(_bessel_i(x, order, 1), x))
        return (maps.multiply(grad, slope),)

    return _bessel_i(x, order, int(scaled)), vjp, (x,)


@op()
def zeta(needs: Needs, s: Array, q: Array) -> Result:
    if needs[0]:
        raise ValueError("zeta has no gradient by its exponent, got an input that requires one")

    def vjp(grad: Array) -> Grads:
        return None, maps.product(maps.negative(grad), s, _zeta(maps.add(s, 1), q))

    return _zeta(s, q), vjp, (s, q)


def _gamma_density(a: Array, x: Array) -> Array:
    """In float64, since its logarithm is a small difference of large terms."""
    a, x = cast(a, np.dtype(float)), cast(x, np.dtype(float))
    logs = maps.multiply(maps.subtract(a, 1), maps.log(np.where(a == 1, 1, x)))
    return np.where(x == np.inf, 0, maps.exp(maps.subtract(maps.subtract(logs, x), _lgamma(a))))


def _incomplete_gamma(name: str, forward: maps.Map, sign: int) -> Op:
    def rule(needs: Needs, a: Array, x: Array) -> Result:
        def vjp(grad: Array) -> Grads:
            return (
                maps.product(grad, _gammainc_slope(a, x), sign) if needs[0] else None,
                maps.product(grad, _gamma_density(a, x), sign) if needs[1] else None,
            )

        return forward(a, x), vjp, (a, x)

    return Op(name, rule)


gammainc = _incomplete_gamma("gammainc", _gammainc, 1)
gammaincc = _incomplete_gamma("gammaincc", _gammaincc, -1)
