"""Comparisons, tests and bitwise logic. None has a gradient."""

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._base.dtypes import result_dtype
from lucid._kernels import Elementwise
from lucid._ops.record import Needs, Op, Result, Value, moves_only, without_gradient


def _threaded(ufunc: np.ufunc) -> Elementwise:
    """The ufunc on our threads for operands of one dtype, and as NumPy runs it for others."""

    def mixed(a: Array, *others: Value) -> Array:
        b = others[0] if others else None
        if isinstance(b, np.ndarray) and a.dtype != b.dtype and a.dtype.kind == b.dtype.kind == "f":
            # As in arithmetic, a 0-d operand must not widen the other; NumPy would let it.
            dtype = result_dtype((a, b))
            return ufunc(cast(a, dtype), cast(b, dtype))
        return ufunc(a, *others)

    return Elementwise(ufunc, mixed, ufunc)


def _unary(ufunc: np.ufunc) -> Op:
    return without_gradient(_threaded(ufunc), ufunc.__name__)


def _binary(ufunc: np.ufunc) -> Op:
    function = _threaded(ufunc)

    def rule(needs: Needs, a: Array, b: Value) -> Result:
        if a.dtype.char == "e" and isinstance(b, int | float):
            # The kernel would compare with the number rounded to float32, not to float16.
            b = cast(np.asarray(float(b)), a.dtype)
        return function(a, b), None, ()

    return Op(ufunc.__name__, rule, cost=moves_only)


# For other rules too.
is_equal, is_unequal, is_nan = _threaded(np.equal), _threaded(np.not_equal), _threaded(np.isnan)


def _reduction(name: str, combine: np.ufunc) -> Op:
    def function(x: Array, *, axes: tuple[int, ...], keepdims: bool) -> Array:
        return combine.reduce(
            x if x.dtype.kind == "b" else is_unequal(x, 0), axes, keepdims=keepdims
        )

    return without_gradient(function, name)


equal, not_equal = _binary(np.equal), _binary(np.not_equal)
less, less_equal = _binary(np.less), _binary(np.less_equal)
greater, greater_equal = _binary(np.greater), _binary(np.greater_equal)
bitwise_and, bitwise_or = _binary(np.bitwise_and), _binary(np.bitwise_or)
bitwise_xor, invert = _binary(np.bitwise_xor), _unary(np.invert)
isnan, isinf, isfinite = _unary(np.isnan), _unary(np.isinf), _unary(np.isfinite)
any_true, all_true = _reduction("any", np.logical_or), _reduction("all", np.logical_and)
