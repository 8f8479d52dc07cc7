"""Elementwise functions of arrays and Python numbers, from which rules are built.

They broadcast, promote dtypes, keep a permuted memory layout and never warn.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._base.arrays import Array, cast
from lucid._base.dtypes import compute_dtype, floating, result_dtype
from lucid._kernels import Elementwise, call_with_cache

Map = Callable[..., Array]


def _cast_all(operands: tuple[Any, ...], dtype: np.dtype[Any]) -> list[Array]:
    if dtype.kind == "f":
        return [cast(np.asarray(x), dtype) for x in operands]
    # This way round, a Python integer that does not fit is refused.
    return [cast(x, dtype) if isinstance(x, np.ndarray) else np.array(x, dtype) for x in operands]


def _kernel(formula: Any, function: Map | None = None, *, whole: bool = False) -> Elementwise:
    """A map that a kernel computes for floats, and `function` for integers and complex numbers.

    Unless `whole`, integers become the default float first. Otherwise a ufunc runs on our threads.
    """

    def promoted(*operands: Any) -> Array:
        dtype = result_dtype(operands) if whole else floating(result_dtype(operands))
        if dtype.kind == "f":
            return cast(kernel(*_cast_all(operands, compute_dtype(dtype))), dtype)
        if function is None:
            raise TypeError(f"{formula} needs real operands, got {dtype}")
        arrays = _cast_all(operands, dtype)
        if for_integers is not None and dtype.kind in "iu":
            return kernel(*arrays)
        if dtype.kind != "c":
            return np.asarray(call_with_cache(function, *arrays))
        with np.errstate(all="ignore"):
            return np.asarray(function(*arrays))

    # NumPy's loop for powers raises on a negative exponent, which no worker thread may do.
    is_threaded = whole and function is not np.power
    for_integers = function if is_threaded and isinstance(function, np.ufunc) else None
    kernel = Elementwise(formula, promoted, for_integers)
    return kernel


def on_floats(formula: str) -> Map:
    """A map that has a kernel, and refuses complex numbers."""
    return _kernel(formula)


def on_numpy(ufunc: np.ufunc, *, whole: bool = False) -> Map:
    """A map that runs NumPy's own loop, on our threads."""
    return _kernel(ufunc, ufunc, whole=whole)


add = _kernel("add", np.add, whole=True)
subtract = _kernel("subtract", np.subtract, whole=True)
multiply = _kernel("multiply", np.multiply, whole=True)
divide = _kernel("divide", np.divide)
floor_divide = _kernel("floor_divide", np.floor_divide, whole=True)
remainder = _kernel("remainder", np.remainder, whole=True)
maximum = _kernel("maximum", np.maximum, whole=True)
minimum = _kernel("minimum", np.minimum, whole=True)
negative = _kernel("negative", np.negative, whole=True)
absolute = _kernel("absolute", np.absolute, whole=True)
sign = _kernel("sign", np.sign, whole=True)
sqrt = _kernel("sqrt", np.sqrt)
rsqrt = _kernel("rsqrt", lambda x: 1 / np.sqrt(x))
exp = _kernel("exp", np.exp)
expm1 = _kernel("expm1", np.expm1)
log = _kernel("log", np.log)
log2 = _kernel("log2", np.log2)
log1p = _kernel("log1p", np.log1p)
sin = _kernel("sin", np.sin)
cos = _kernel("cos", np.cos)
tan = _kernel("tan", np.tan)
arcsin = _kernel("arcsin", np.arcsin)
arccos = _kernel("arccos", np.arccos)
arctan = _kernel("arctan", np.arctan)
sinh = _kernel("sinh", np.sinh)
cosh = _kernel("cosh", np.cosh)
arctan2 = _kernel("arctan2")
tanh = _kernel("tanh", np.tanh)
sigmoid = _kernel("sigmoid", lambda x: 1 / (1 + np.exp(-x)))
erf = _kernel("erf")
clip = _kernel("clip", np.clip, whole=True)
select = _kernel("select", np.where, whole=True)
product = _kernel("product", lambda a, b, c: a * b * c, whole=True)
quotient_times = _kernel("quotient_times", lambda a, b, c: a / b * c)
sin_grad = _kernel("sin_grad", lambda grad, x: grad * np.cos(x))
cos_grad = _kernel("cos_grad", lambda grad, x: -grad * np.sin(x))
tanh_grad = _kernel("tanh_grad", lambda grad, y: grad * (1 - y * y))
sigmoid_grad = _kernel("sigmoid_grad", lambda grad, y: grad * (1 - y) * y)
erf_grad = _kernel("erf_grad")
absolute_grad = _kernel("absolute_grad", lambda grad, x: grad * np.sign(x))
rsqrt_grad = _kernel("rsqrt_grad", lambda grad, y: grad * y * -0.5 * y * y)
logaddexp, logaddexp_grad = _kernel("logaddexp"), _kernel("logaddexp_grad")
atan2_grad = _kernel("atan2_grad")
replace_nan, replace_infinities = _kernel("replace_nan"), _kernel("replace_infinities")
where_finite = _kernel("where_finite")
larger_grad = _kernel("larger_grad")
where_equal = _kernel("where_equal")

power = on_numpy(np.power, whole=True)
