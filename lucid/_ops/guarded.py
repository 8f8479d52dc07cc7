"""Elementwise ops whose plain formulas would fail at zeros, infinities or NaN."""

import numpy as np

from lucid._base.arrays import Array
from lucid._base.dtypes import result_dtype
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Result, Value, op

_arctan2, _hypot = maps.on_numpy(np.arctan2), maps.on_numpy(np.hypot)
_logaddexp = maps.on_numpy(np.logaddexp)


def _check_real(name: str, *operands: Value) -> None:
    if (dtype := result_dtype(operands)).kind == "c":
        raise TypeError(f"{name} needs real operands, got {dtype}")


def _share(grad: Array, a: Value, b: Value) -> Array:
    gap = maps.select(np.asarray(a == b), 0, maps.subtract(a, b))
    return maps.select(np.asarray(a == -np.inf), 0, maps.multiply(grad, maps.sigmoid(gap)))


@op()
def logaddexp(needs: Needs, a: Value, b: Value) -> Result:
    """Two infinities share the gradient, and minus infinity gets none."""
    _check_real("logaddexp", a, b)

    def vjp(grad: Array) -> Grads:
        return _share(grad, a, b) if needs[0] else None, _share(grad, b, a) if needs[1] else None

    return _logaddexp(a, b), vjp, (a, b)


@op()
def atan2(needs: Needs, a: Value, b: Value) -> Result:
    """The gradient is zero at the origin and at infinity."""
    _check_real("atan2", a, b)

    def vjp(grad: Array) -> Grads:
        radius = _hypot(a, b)
        is_flat, scale = (radius == 0) | np.isinf(radius), maps.divide(grad, radius)

        def times(other: Value) -> Array:
            return maps.select(np.asarray(is_flat), 0, maps.quotient_times(other, radius, scale))

        return times(b) if needs[0] else None, maps.negative(times(a)) if needs[1] else None

    return _arctan2(a, b), vjp, (a, b)


@op()
def nan_to_num(needs: Needs, x: Array, *, nan: float, posinf: float, neginf: float) -> Result:
    with np.errstate(all="ignore"):
        out = np.nan_to_num(x, True, nan, posinf, neginf)
    return out, lambda grad: (maps.select(np.asarray(np.isfinite(x)), grad, 0),), (x,)
