"""Elementwise functions. They broadcast, and take numbers, lists and arrays as well as tensors."""

import numpy as np

from lucid._base.checks import check_number, check_optional_flag
from lucid._ops import arithmetic, guarded
from lucid._ops.record import Op
from lucid._tensor import Tensor, apply, as_operand, as_tensor
from lucid._tensor.fields import Operand


def _binary(op: Op, a: Operand, b: Operand) -> Tensor:
    a, b = as_operand("a", a), as_operand("b", b)
    return apply(op, a if isinstance(b, Tensor) else as_tensor("a", a), b)


def add(a: Operand, b: Operand, /) -> Tensor:
    """Return `a + b`."""
    return _binary(arithmetic.add, a, b)


def sub(a: Operand, b: Operand, /) -> Tensor:
    """Return `a - b`."""
    return _binary(arithmetic.sub, a, b)


def multiply(a: Operand, b: Operand, /) -> Tensor:
    """Return `a * b`."""
    return _binary(arithmetic.multiply, a, b)


def power(a: Operand, b: Operand, /) -> Tensor:
    """Return `a ** b`."""
    return _binary(arithmetic.power, a, b)


def maximum(a: Operand, b: Operand, /) -> Tensor:
    """Return the larger of each pair of elements. A tie shares the gradient."""
    return _binary(arithmetic.maximum, a, b)


def minimum(a: Operand, b: Operand, /) -> Tensor:
    """Return the smaller of each pair of elements. A tie shares the gradient."""
    return _binary(arithmetic.minimum, a, b)


def logaddexp(a: Operand, b: Operand, /) -> Tensor:
    """Return `log(exp(a) + exp(b))`, without overflow."""
    return _binary(guarded.logaddexp, a, b)


def atan2(a: Operand, b: Operand, /) -> Tensor:
    """Return the angle, from -pi to pi, of the point with x = `b` and y = `a`."""
    return _binary(guarded.atan2, a, b)


def div(a: Operand, b: Operand, /, floor: bool = False) -> Tensor:
    """Return `a / b`, or `a // b` with `floor`."""
    return _binary(arithmetic.floor_divide if floor else arithmetic.div, a, b)


def abs(a: Tensor, /) -> Tensor:
    """Return the absolute value of each element."""
    return as_tensor("a", a).abs()


def sign(a: Tensor, /) -> Tensor:
    """Return -1, 0 or 1 by the sign of each element."""
    return as_tensor("a", a).sign()


def square(a: Tensor, /) -> Tensor:
    """Return the square of each element."""
    return as_tensor("a", a).square()


def cube(a: Tensor, /) -> Tensor:
    """Return the cube of each element."""
    return as_tensor("a", a).cube()


def sqrt(a: Tensor, /) -> Tensor:
    """Return the square root of each element."""
    return as_tensor("a", a).sqrt()


def rsqrt(a: Tensor, /) -> Tensor:
    """Return one over the square root of each element."""
    return as_tensor("a", a).rsqrt()


def reciprocal(a: Tensor, /) -> Tensor:
    """Return one over each element."""
    return as_tensor("a", a).reciprocal()


def exp(a: Tensor, /) -> Tensor:
    """Return e to the power of each element."""
    return as_tensor("a", a).exp()


def expm1(a: Tensor, /) -> Tensor:
    """Return `exp(x) - 1`, accurate near zero."""
    return as_tensor("a", a).expm1()


def log(a: Tensor, /) -> Tensor:
    """Return the natural logarithm of each element."""
    return as_tensor("a", a).log()


def log2(a: Tensor, /) -> Tensor:
    """Return the base-2 logarithm of each element."""
    return as_tensor("a", a).log2()


def log1p(a: Tensor, /) -> Tensor:
    """Return `log(1 + x)`, accurate near zero."""
    return as_tensor("a", a).log1p()


def sin(a: Tensor, /) -> Tensor:
    """Return the sine of each element."""
    return as_tensor("a", a).sin()


def cos(a: Tensor, /) -> Tensor:
    """Return the cosine of each element."""
    return as_tensor("a", a).cos()


def tan(a: Tensor, /) -> Tensor:
    """Return the tangent of each element."""
    return as_tensor("a", a).tan()


def arcsin(a: Tensor, /) -> Tensor:
    """Return the inverse sine of each element."""
    return as_tensor("a", a).arcsin()


def arccos(a: Tensor, /) -> Tensor:
    """Return the inverse cosine of each element."""
    return as_tensor("a", a).arccos()


def arctan(a: Tensor, /) -> Tensor:
    """Return the inverse tangent of each element."""
    return as_tensor("a", a).arctan()


def sinh(a: Tensor, /) -> Tensor:
    """Return the hyperbolic sine of each element."""
    return as_tensor("a", a).sinh()


def cosh(a: Tensor, /) -> Tensor:
    """Return the hyperbolic cosine of each element."""
    return as_tensor("a", a).cosh()


def tanh(a: Tensor, /) -> Tensor:
    """Return the hyperbolic tangent of each element."""
    return as_tensor("a", a).tanh()


def sigmoid(a: Tensor, /) -> Tensor:
    """Return `1 / (1 + exp(-x))` for each element."""
    return as_tensor("a", a).sigmoid()


def erf(a: Tensor, /) -> Tensor:
    """Return the error function of each element."""
    return as_tensor("a", a).erf()


def floor(a: Tensor) -> Tensor:
    """Return each element rounded down."""
    return as_tensor("a", a).floor()


def ceil(a: Tensor) -> Tensor:
    """Return each element rounded up."""
    return as_tensor("a", a).ceil()


def isnan(a: Tensor, /) -> Tensor:
    """Return whether each element is NaN."""
    return as_tensor("a", a).isnan()


def isinf(a: Tensor, /) -> Tensor:
    """Return whether each element is infinite."""
    return as_tensor("a", a).isinf()


def isfinite(a: Tensor, /) -> Tensor:
    """Return whether each element is neither infinite nor NaN."""
    return as_tensor("a", a).isfinite()


def nan_to_num(
    a: Tensor, /, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities, by default with zero and the dtype's extreme values."""
    return as_tensor("a", a).nan_to_num(nan, posinf, neginf)


def round(a: Tensor, /, decimals: int = 0) -> Tensor:
    """Round to `decimals` places, with halves going to the even neighbour."""
    return as_tensor("a", a).round(decimals)


def clip(
    a: Tensor, /, min_value: "Operand | None" = None, max_value: "Operand | None" = None
) -> Tensor:
    """Limit each element to the bounds that are given."""
    return as_tensor("a", a).clip(min_value, max_value)


def where(condition: Operand, a: Operand, b: Operand, /) -> Tensor:
    """Take elements from `a` where `condition` is true, and from `b` elsewhere."""
    mask = as_tensor("condition", condition).bool()
    return apply(arithmetic.where, as_operand("a", a), as_operand("b", b), mask)


def masked_fill(a: Tensor, /, mask: Operand, value: Operand) -> Tensor:
    """Return a copy of `a`, of the same dtype, with `value` wherever `mask` is true."""
    return as_tensor("a", a).masked_fill(mask, value)


def allclose(
    a: Operand, b: Operand, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Return whether `|a - b| <= atol + rtol * |b|` holds everywhere."""
    rtol, atol = check_number("rtol", rtol, 0), check_number("atol", atol, 0)
    first, second = as_tensor("a", a)._inspected(), as_tensor("b", b)._inspected()
    return np.allclose(first, second, rtol, atol, check_optional_flag("equal_nan", equal_nan))
