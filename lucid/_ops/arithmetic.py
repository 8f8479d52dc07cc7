"""Elementwise ops of several operands, any of which may be a Python number."""

import numpy as np

from lucid._base.arrays import Array, cast, copy_of
from lucid._base.dtypes import result_dtype
from lucid._ops import logic, maps
from lucid._ops.record import Grads, Needs, Result, Value, moves_only, op


def _to_both(grad: Array) -> Grads:
    return grad, grad


@op(ignores=(0, 1))
def add(needs: Needs, a: Value, b: Value) -> Result:
    return maps.add(a, b), _to_both, ()


@op(ignores=(0, 1))
def sub(needs: Needs, a: Value, b: Value) -> Result:
    return maps.subtract(a, b), lambda grad: (grad, maps.negative(grad) if needs[1] else None), ()


@op(linear_in=(0, 1))
def multiply(needs: Needs, a: Value, b: Value) -> Result:
    out = maps.multiply(a, b)
    for_a, for_b = (b if needs[0] else None), (a if needs[1] else None)

    def vjp(grad: Array) -> Grads:
        return (
            None if for_a is None else maps.multiply(grad, for_a),
            None if for_b is None else maps.multiply(grad, for_b),
        )

    return out, vjp, (for_a, for_b)


@op(linear_in=(0,))
def div(needs: Needs, a: Value, b: Value) -> Result:
    out = maps.divide(a, b)
    quotient = out if needs[1] else None

    def vjp(grad: Array) -> Grads:
        grad_a = maps.divide(grad, b)
        # -grad * a / b**2, arranged so that b**2 cannot overflow.
        return grad_a, (None if quotient is None else maps.product(grad_a, quotient, -1))

    return out, vjp, (b, quotient)


def _check_divisor(a: Value, b: Value) -> None:
    is_array = isinstance(b, np.ndarray)
    if (is_array or not b) and result_dtype((a, b)).kind in "biu" and not np.all(b):
        raise ZeroDivisionError("an integer divisor must not hold a zero")


@op(ignores=(0, 1))
def floor_divide(needs: Needs, a: Value, b: Value) -> Result:
    _check_divisor(a, b)
    return maps.floor_divide(a, b), lambda grad: _to_both(np.zeros_like(grad)), ()


@op()
def remainder(needs: Needs, a: Value, b: Value) -> Result:
    _check_divisor(a, b)
    times = maps.floor_divide(a, b) if needs[1] else None

    def vjp(grad: Array) -> Grads:
        return grad, (None if times is None else maps.product(grad, times, -1))

    return maps.remainder(a, b), vjp, ()


# Common exponents need no call to pow, which is several times slower.
_POWERS: dict[Value, maps.Map] = {
    1: copy_of,
    2: lambda x: maps.multiply(x, x),
    3: lambda x: maps.product(x, x, x),
    0.5: maps.sqrt,
    -0.5: maps.rsqrt,
    -1: lambda x: maps.divide(1, x),
    -2: lambda x: maps.divide(1, maps.multiply(x, x)),
}


def _raised(base: Value, exponent: Value) -> Array:
    is_float = isinstance(base, np.ndarray) and base.dtype.kind == "f"
    if is_float and type(exponent) in (int, float) and exponent in _POWERS:
        return _POWERS[exponent](base)
    return maps.power(base, exponent)


@op()
def power(needs: Needs, a: Value, b: Value) -> Result:
    out = _raised(a, b)
    result = out if needs[1] else None

    def vjp(grad: Array) -> Grads:
        grad_a = grad_b = None
        if needs[0] and isinstance(b, np.ndarray):
            # x**0 is constant, even at x = 0.
            lowered = maps.power(
                a, maps.select(logic.is_equal(b, 0), 0, maps.subtract(cast(b, grad.dtype), 1))
            )
            grad_a = maps.product(grad, lowered, b)
        elif needs[0]:
            grad_a = maps.product(grad, a if b == 2 else _raised(a, b - 1) if b else 0, b)
        if result is not None:
            # 0**y is constant for y >= 0.
            base = cast(np.asarray(a), grad.dtype)
            if not base.all():
                base = np.where((base == 0) & (b.real >= 0), 1, base)
            grad_b = maps.product(grad, result, maps.log(base))
        return grad_a, grad_b

    return out, vjp, (a, b, result)


@op()
def maximum(needs: Needs, a: Value, b: Value) -> Result:
    def vjp(grad: Array) -> Grads:
        return (
            maps.larger_grad(grad, a, b) if needs[0] else None,
            maps.larger_grad(grad, b, a) if needs[1] else None,
        )

    return maps.maximum(a, b), vjp, (a, b)


@op()
def minimum(needs: Needs, a: Value, b: Value) -> Result:
    def vjp(grad: Array) -> Grads:
        return (
            maps.larger_grad(grad, b, a) if needs[0] else None,
            maps.larger_grad(grad, a, b) if needs[1] else None,
        )

    return maps.minimum(a, b), vjp, (a, b)


@op()
def clip(needs: Needs, x: Array, low: Value | None, high: Value | None) -> Result:
    """A value at a bound keeps its gradient. `high` wins where the bounds cross."""
    if low is None:
        out = copy_of(x) if high is None else maps.minimum(x, high)
    else:
        out = maps.maximum(x, low) if high is None else maps.clip(x, low, high)

    def vjp(grad: Array) -> Grads:
        grad_x = maps.where_equal(grad, x, out)
        if not (needs[1] or needs[2]):
            return grad_x, None, None
        rest = maps.subtract(grad, grad_x)
        grad_high = 0 if high is None else maps.where_equal(rest, out, high)
        return grad_x, maps.subtract(rest, grad_high), np.asarray(grad_high)

    return out, vjp, (x, out, high)


@op(cost=moves_only, ignores=(0, 1))
def where(needs: Needs, a: Value, b: Value, condition: Array) -> Result:
    """`a` where the boolean `condition` holds, else `b`."""
    dtype = result_dtype((a, b))
    a, b = [cast(x, dtype) if isinstance(x, np.ndarray) else np.array(x, dtype) for x in (a, b)]

    def vjp(grad: Array) -> Grads:
        return (
            maps.select(condition, grad, 0) if needs[0] else None,
            maps.select(condition, 0, grad) if needs[1] else None,
            None,
        )

    return maps.select(condition, a, b), vjp, (condition,)
