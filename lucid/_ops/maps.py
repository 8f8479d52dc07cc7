"""Elementwise functions of arrays and Python numbers, from which rules are built.

They broadcast, promote dtypes, keep a permuted memory layout and never warn.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lucid._arrays import cast
from lucid._dtypes import floating, result_dtype
from lucid._rules import Array

Map = Callable[..., Array]


def on_numpy(function: Map, *, whole: bool = False) -> Map:
    def promoted(*operands: Any) -> Array:
        dtype = result_dtype(operands)
        if not whole:
            dtype = floating(dtype)
        with np.errstate(all="ignore"):
            return np.asarray(
                function(
                    *[
                        cast(x, dtype) if isinstance(x, np.ndarray) else np.asarray(x, dtype)
                        for x in operands
                    ]
                )
            )

    return promoted


def _kernel(name: str, function: Map, *, whole: bool = False) -> Map:
    return on_numpy(function, whole=whole)


add = _kernel("add", np.add, whole=True)
subtract = _kernel("subtract", np.subtract, whole=True)
multiply = _kernel("multiply", np.multiply, whole=True)
divide = _kernel("divide", np.divide)
maximum = _kernel("maximum", np.maximum, whole=True)
minimum = _kernel("minimum", np.minimum, whole=True)
negative = _kernel("negative", np.negative, whole=True)
absolute = _kernel("absolute", np.absolute, whole=True)
sign = _kernel("sign", np.sign, whole=True)
sqrt = _kernel("sqrt", np.sqrt)
exp = _kernel("exp", np.exp)
expm1 = _kernel("expm1", np.expm1)
log = _kernel("log", np.log)
log1p = _kernel("log1p", np.log1p)
sin = _kernel("sin", np.sin)
cos = _kernel("cos", np.cos)
tanh = _kernel("tanh", np.tanh)
sigmoid = _kernel("sigmoid", lambda x: 1 / (1 + np.exp(-x)))
erf = _kernel("erf", lambda x: np.vectorize(__import__("math").erf, [x.dtype])(x))
clip = _kernel("clip", np.clip, whole=True)
select = _kernel("select", np.where, whole=True)
product = _kernel("product", lambda a, b, c: a * b * c, whole=True)
quotient_times = _kernel("quotient_times", lambda a, b, c: a / b * c)
tanh_grad = _kernel("tanh_grad", lambda grad, y: grad * (1 - y * y))
sigmoid_grad = _kernel("sigmoid_grad", lambda grad, y: grad * (1 - y) * y)
erf_grad = _kernel("erf_grad", lambda grad, x: grad * 1.1283791670955126 * np.exp(-x * x))
absolute_grad = _kernel("absolute_grad", lambda grad, x: grad * np.sign(x))
larger_grad = _kernel("larger_grad", lambda g, a, b: np.where(a < b, 0, np.where(a == b, g / 2, g)))
where_equal = _kernel("where_equal", lambda g, a, b: np.where(a == b, g, 0))

power = on_numpy(np.power, whole=True)
