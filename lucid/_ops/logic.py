"""Comparisons, tests and bitwise logic. None has a gradient."""

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._base.dtypes import result_dtype
from lucid._ops.record import Op, Value, without_gradient

_LARGEST_HALF = 65504


def _binary(ufunc: np.ufunc) -> Op:
    def function(a: Array, b: Value) -> Array:
        if isinstance(b, np.ndarray):
            if a.dtype != b.dtype and a.dtype.kind == b.dtype.kind == "f":
                # As in arithmetic, a 0-d operand must not widen the other; NumPy would let it.
                dtype = result_dtype((a, b))
                a, b = cast(a, dtype), cast(b, dtype)
        elif type(b) in (int, float) and abs(b) > _LARGEST_HALF and a.dtype.kind == "f":
            b = cast(np.asarray(float(b.real)), a.dtype)  # NumPy would warn if it overflowed.
        return ufunc(a, b)

    return without_gradient(function, ufunc.__name__)


def _reduction(name: str, combine: np.ufunc) -> Op:
    def function(x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
        return combine.reduce(x, axes, keepdims=keepdims)

    return without_gradient(function, name)


equal, not_equal = _binary(np.equal), _binary(np.not_equal)
less, less_equal = _binary(np.less), _binary(np.less_equal)
greater, greater_equal = _binary(np.greater), _binary(np.greater_equal)
bitwise_and, bitwise_or = _binary(np.bitwise_and), _binary(np.bitwise_or)
bitwise_xor, invert = _binary(np.bitwise_xor), without_gradient(np.invert)
isnan, isinf = without_gradient(np.isnan), without_gradient(np.isinf)
isfinite = without_gradient(np.isfinite)
any_true, all_true = _reduction("any", np.logical_or), _reduction("all", np.logical_and)
