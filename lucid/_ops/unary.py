"""Elementwise ops of one operand."""

import math
from collections.abc import Callable

import numpy as np

from lucid._base.arrays import Array, cast, copy_into, copy_of, empty_like
from lucid._kernels import empty, within
from lucid._ops import logic, maps
from lucid._ops.record import Grads, Needs, Op, Result, Value, moves_only, op, without_gradient

_Gradient = Callable[[Array, Array], Array]


def _by_input(name: str, forward: maps.Map, gradient: _Gradient) -> Op:
    """An op whose gradient is `gradient(grad, x)`."""

    def rule(needs: Needs, x: Array) -> Result:
        return forward(x), lambda grad: (gradient(grad, x),), (x,)

    return Op(name, rule)


def _by_output(name: str, forward: maps.Map, gradient: _Gradient) -> Op:
    """An op whose gradient is `gradient(grad, result)`, so that the input need not be kept."""

    def rule(needs: Needs, x: Array) -> Result:
        y = forward(x)
        return y, lambda grad: (gradient(grad, y),), (y,)

    return Op(name, rule, ignores=(0,), reads_result=True)


def _flat(grad: Array) -> Grads:
    return (np.zeros_like(grad),)


def _stepwise(name: str, forward: Callable[..., Array]) -> Op:
    """An op that rounds: it leaves integers as they are, and its gradient is zero."""

    def rule(needs: Needs, x: Array) -> Result:
        return (copy_of(x) if x.dtype.kind in "biu" else forward(x)), _flat, ()

    return Op(name, rule, ignores=(0,))


def _cosine_of_arcsine(x: Array) -> Array:
    return maps.sqrt(maps.multiply(maps.subtract(1, x), maps.add(1, x)))


def _one_plus_square(x: Array) -> Array:
    return maps.add(maps.multiply(x, x), 1)


_nearest = maps.on_numpy(np.rint)

absolute = _by_input("abs", maps.absolute, maps.absolute_grad)
cube = _by_input(
    "cube", lambda x: maps.product(x, x, x), lambda g, x: maps.product(g, x, maps.multiply(x, 3))
)
sqrt = _by_output("sqrt", maps.sqrt, lambda g, y: maps.quotient_times(g, y, 0.5))
rsqrt = _by_output("rsqrt", maps.rsqrt, maps.rsqrt_grad)
reciprocal = _by_output(
    "reciprocal", lambda x: maps.divide(1, x), lambda g, y: maps.product(maps.negative(g), y, y)
)
exp = _by_output("exp", maps.exp, maps.multiply)
expm1 = _by_input("expm1", maps.expm1, lambda g, x: maps.multiply(g, maps.exp(x)))
log = _by_input("log", maps.log, maps.divide)
log2 = _by_input("log2", maps.log2, lambda g, x: maps.quotient_times(g, x, 1 / math.log(2)))
log1p = _by_input("log1p", maps.log1p, lambda g, x: maps.divide(g, maps.add(x, 1)))
sin = _by_input("sin", maps.sin, maps.sin_grad)
cos = _by_input("cos", maps.cos, maps.cos_grad)
tan = _by_output("tan", maps.tan, lambda g, y: maps.multiply(g, _one_plus_square(y)))
arcsin = _by_input("arcsin", maps.arcsin, lambda g, x: maps.divide(g, _cosine_of_arcsine(x)))
arccos = _by_input(
    "arccos",
    maps.arccos,
    lambda g, x: maps.quotient_times(g, _cosine_of_arcsine(x), -1),
)
arctan = _by_input("arctan", maps.arctan, lambda g, x: maps.divide(g, _one_plus_square(x)))
sinh = _by_input("sinh", maps.sinh, lambda g, x: maps.multiply(g, maps.cosh(x)))
cosh = _by_input("cosh", maps.cosh, lambda g, x: maps.multiply(g, maps.sinh(x)))
tanh = _by_output("tanh", maps.tanh, maps.tanh_grad)
sigmoid = _by_output("sigmoid", maps.sigmoid, maps.sigmoid_grad)
erf = _by_input("erf", maps.erf, maps.erf_grad)


def _times_slope(name: str, kernel: maps.Map, change: Callable[[Array], Array]) -> Op:
    """A first derivative as one op, `grad * slope(y)`, where `change` is the slope's derivative."""

    def rule(needs: Needs, grad: Array, y: Array) -> Result:
        def vjp(outer: Array) -> Grads:
            grad_y = maps.product(outer, grad, change(y)) if needs[1] else None
            return kernel(outer, y) if needs[0] else None, grad_y

        return kernel(grad, y), vjp, (grad, y)

    return Op(name, rule)


tanh_grad = _times_slope("tanh_grad", maps.tanh_grad, lambda y: maps.multiply(y, -2))
sigmoid_grad = _times_slope(
    "sigmoid_grad", maps.sigmoid_grad, lambda y: maps.subtract(1, maps.multiply(y, 2))
)
floor = _stepwise("floor", maps.on_numpy(np.floor))
ceil = _stepwise("ceil", maps.on_numpy(np.ceil))


@op()
def square(needs: Needs, x: Array) -> Result:
    return maps.multiply(x, x), lambda grad: (maps.product(grad, x, 2),), (x,)


@op(ignores=(0,))
def neg(needs: Needs, x: Array) -> Result:
    return maps.negative(x), lambda grad: (maps.negative(grad),), ()


@op(ignores=(0,))
def sign(needs: Needs, x: Array) -> Result:
    if x.dtype.kind == "c":
        raise TypeError(f"sign needs a real tensor, got {x.dtype}")
    return (copy_of(x) if x.dtype.kind == "b" else maps.sign(x)), _flat, ()


@op(ignores=(0,))
def round(needs: Needs, x: Array, *, decimals: int) -> Result:
    if x.dtype.kind in "biu" and decimals >= 0:
        return copy_of(x), _flat, ()
    if x.dtype.kind == "f" and not decimals:
        return _nearest(x), _flat, ()
    if x.dtype.char in "fd" and 0 < decimals < 10:
        out = maps.divide(_nearest(maps.multiply(x, 10**decimals)), 10**decimals)
        if within(out):
            return out, _flat, ()
    with np.errstate(all="ignore"):
        out = np.round(x, decimals)
    # Scaling by a power of ten overflows only for values that have no such digits.
    return (np.where(np.isfinite(out), out, x) if decimals > 0 else out), _flat, ()


def _unchanged(grad: Array) -> Grads:
    return (grad,)


@op(cost=moves_only, ignores=(0,))
def astype(needs: Needs, x: Array, *, dtype: np.dtype[np.generic]) -> Result:
    if dtype.kind == "b":
        return logic.is_unequal(x, 0), None, ()
    return copy_of(x if dtype.kind == "c" else x.real, dtype), _unchanged, ()


@op(cost=moves_only, ignores=(0,))
def clone(needs: Needs, x: Array) -> Result:
    return copy_of(x), _unchanged, ()


@op(ignores=(0,))
def conjugate(needs: Needs, x: Array) -> Result:
    """It is not holomorphic, and so returns a tuple."""
    return (np.conjugate(x),), lambda grads: (np.conjugate(grads[0]),), ()


@op(cost=moves_only, ignores=(0, 1))
def tied(needs: Needs, x: Array, other: Array) -> Result:
    """A copy of `x`, as a function of `other` too, with a derivative of zero."""
    zeros = np.broadcast_to(np.zeros((), other.dtype), other.shape)
    return copy_of(x), lambda grad: (grad, zeros), ()


@without_gradient
def detach(x: Array) -> Array:
    return copy_of(x)


@without_gradient
def full_like(x: Array, value: Value, *, dtype: np.dtype[np.generic]) -> Array:
    """An array with the shape and the memory layout of `x`."""
    return copy_into(empty_like(x, dtype), value)


@without_gradient
def full(value: Value, *, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    return copy_into(empty(shape, dtype), value)


@without_gradient
def arange(*, start: float, stop: float, step: float, dtype: np.dtype[np.generic]) -> Array:
    """For bounds that a trace has to follow. Other ranges are constants."""
    return cast(np.arange(start, stop, step), dtype)


@without_gradient
def result(x: Array, *sources: Array, view: bool) -> Array:
    """`x` or a `view` of it, which a captured graph shows as coming from the sources too."""
    return x.view() if view else x
