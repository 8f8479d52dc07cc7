"""The rarer elementary functions, on NumPy's loops."""

import math

import numpy as np

from lucid._base.arrays import Array
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Result, op, without_gradient
from lucid._ops.unary import _by_input

_hypot = maps.on_numpy(np.hypot)


def _arcsinh_grad(grad: Array, x: Array) -> Array:
    if x.dtype.kind == "c":
        return maps.multiply(grad, maps.rsqrt(maps.add(maps.multiply(x, x), 1)))
    return maps.divide(grad, _hypot(x, 1))


def _arccosh_grad(grad: Array, x: Array) -> Array:
    return maps.product(grad, maps.rsqrt(maps.subtract(x, 1)), maps.rsqrt(maps.add(x, 1)))


def _arctanh_grad(grad: Array, x: Array) -> Array:
    return maps.divide(grad, maps.multiply(maps.subtract(1, x), maps.add(1, x)))


arcsinh = _by_input("arcsinh", maps.on_numpy(np.arcsinh), _arcsinh_grad)
arccosh = _by_input("arccosh", maps.on_numpy(np.arccosh), _arccosh_grad)
arctanh = _by_input("arctanh", maps.on_numpy(np.arctanh), _arctanh_grad)
log10 = _by_input(
    "log10", maps.on_numpy(np.log10), lambda g, x: maps.quotient_times(g, x, 1 / math.log(10))
)
signbit = without_gradient(np.signbit)


@op()
def hypot(needs: Needs, a: Array, b: Array) -> Result:
    out = _hypot(a, b)

    def vjp(grad: Array) -> Grads:
        return [maps.quotient_times(x, out, grad) for x in (a, b)]

    return out, vjp, (a, b, out)
