"""Elementwise ops whose plain formulas would fail at zeros, infinities or NaN."""

import math

from lucid._base.arrays import Array
from lucid._base.dtypes import result_dtype
from lucid._ops import logic, maps
from lucid._ops.record import Grads, Needs, Result, Value, op


def _check_real(name: str, *operands: Value) -> None:
    if (dtype := result_dtype(operands)).kind == "c":
        raise TypeError(f"{name} needs real operands, got {dtype}")


@op()
def logaddexp(needs: Needs, a: Value, b: Value) -> Result:
    """Two infinities share the gradient, and minus infinity gets none."""
    _check_real("logaddexp", a, b)

    def vjp(grad: Array) -> Grads:
        return (
            maps.logaddexp_grad(grad, a, b) if needs[0] else None,
            maps.logaddexp_grad(grad, b, a) if needs[1] else None,
        )

    return maps.logaddexp(a, b), vjp, (a, b)


@op()
def atan2(needs: Needs, a: Value, b: Value) -> Result:
    """The gradient is zero at the origin and at infinity."""
    _check_real("atan2", a, b)

    def vjp(grad: Array) -> Grads:
        return (
            maps.atan2_grad(grad, a, b) if needs[0] else None,
            maps.negative(maps.atan2_grad(grad, b, a)) if needs[1] else None,
        )

    return maps.arctan2(a, b), vjp, (a, b)


@op()
def nan_to_num(needs: Needs, x: Array, *, nan: float, posinf: float, neginf: float) -> Result:
    # A replacement must not be replaced in its turn.
    if math.isinf(nan):
        out = maps.select(logic.is_nan(x), nan, maps.replace_infinities(x, posinf, neginf))
    else:
        out = maps.replace_infinities(maps.replace_nan(x, nan), posinf, neginf)
    return out, lambda grad: (maps.where_finite(grad, x),), (x,)
