"""Tensor's elementwise methods."""

import math

import numpy as np

from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._base.fitting import check_fit
from lucid._engine import apply, wrap
from lucid._ops import arithmetic, guarded, logic, unary
from lucid._tensor.coercion import as_operand, to_array, values_of
from lucid._tensor.conversions import Conversions
from lucid._tensor.fields import Operand
from lucid._tensor.operators import Operators
from lucid._tensor.shapes import TensorT


def _replacement(name: str, value: float) -> float:
    return math.nan if isinstance(value, float) and math.isnan(value) else check_number(name, value)


class Elementwise(Operators[TensorT]):
    """Functions of each element. Those that need fractions make integers the default float."""

    __slots__ = ()

    def neg(self) -> TensorT:
        """Return `-self`."""
        return -self

    def abs(self) -> TensorT:
        """Return the absolute value of each element."""
        return apply(unary.absolute, self)

    def sign(self) -> TensorT:
        """Return -1, 0 or 1 by the sign of each element."""
        return apply(unary.sign, self)

    def square(self) -> TensorT:
        """Return the square of each element."""
        return apply(unary.square, self)

    def cube(self) -> TensorT:
        """Return the cube of each element."""
        return apply(unary.cube, self)

    def sqrt(self) -> TensorT:
        """Return the square root of each element."""
        return apply(unary.sqrt, self)

    def rsqrt(self) -> TensorT:
        """Return one over the square root of each element."""
        return apply(unary.rsqrt, self)

    def reciprocal(self) -> TensorT:
        """Return one over each element."""
        return apply(unary.reciprocal, self)

    def exp(self) -> TensorT:
        """Return e to the power of each element."""
        return apply(unary.exp, self)

    def expm1(self) -> TensorT:
        """Return `exp(x) - 1`, accurate near zero."""
        return apply(unary.expm1, self)

    def log(self) -> TensorT:
        """Return the natural logarithm of each element."""
        return apply(unary.log, self)

    def log2(self) -> TensorT:
        """Return the base-2 logarithm of each element."""
        return apply(unary.log2, self)

    def log1p(self) -> TensorT:
        """Return `log(1 + x)`, accurate near zero."""
        return apply(unary.log1p, self)

    def sin(self) -> TensorT:
        """Return the sine of each element."""
        return apply(unary.sin, self)

    def cos(self) -> TensorT:
        """Return the cosine of each element."""
        return apply(unary.cos, self)

    def tan(self) -> TensorT:
        """Return the tangent of each element."""
        return apply(unary.tan, self)

    def arcsin(self) -> TensorT:
        """Return the inverse sine of each element."""
        return apply(unary.arcsin, self)

    def arccos(self) -> TensorT:
        """Return the inverse cosine of each element."""
        return apply(unary.arccos, self)

    def arctan(self) -> TensorT:
        """Return the inverse tangent of each element."""
        return apply(unary.arctan, self)

    def sinh(self) -> TensorT:
        """Return the hyperbolic sine of each element."""
        return apply(unary.sinh, self)

    def cosh(self) -> TensorT:
        """Return the hyperbolic cosine of each element."""
        return apply(unary.cosh, self)

    def tanh(self) -> TensorT:
        """Return the hyperbolic tangent of each element."""
        return apply(unary.tanh, self)

    def sigmoid(self) -> TensorT:
        """Return `1 / (1 + exp(-x))` for each element."""
        return apply(unary.sigmoid, self)

    def erf(self) -> TensorT:
        """Return the error function of each element."""
        return apply(unary.erf, self)

    def floor(self) -> TensorT:
        """Return each element rounded down."""
        return apply(unary.floor, self)

    def ceil(self) -> TensorT:
        """Return each element rounded up."""
        return apply(unary.ceil, self)

    def round(self, decimals: int = 0) -> TensorT:
        """Round to `decimals` places, with halves going to the even neighbour."""
        return apply(unary.round, self, decimals=check_int("decimals", decimals))

    def isnan(self) -> TensorT:
        """Return whether each element is NaN."""
        return apply(logic.isnan, self)

    def isinf(self) -> TensorT:
        """Return whether each element is infinite."""
        return apply(logic.isinf, self)

    def isfinite(self) -> TensorT:
        """Return whether each element is neither infinite nor NaN."""
        return apply(logic.isfinite, self)

    def nan_to_num(
        self, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
    ) -> TensorT:
        """Replace NaN and the infinities, by default with zero and the dtype's extreme values."""
        self._check_real("nan_to_num")
        is_float = self.data.dtype.kind == "f"
        largest = float(np.finfo(self.data.dtype).max) if is_float else 0.0
        options = {
            "nan": 0.0 if nan is None else _replacement("nan", nan),
            "posinf": largest if posinf is None else _replacement("posinf", posinf),
            "neginf": -largest if neginf is None else _replacement("neginf", neginf),
        }
        for name, value in options.items() if is_float else ():
            if largest < abs(value) < math.inf:
                check_fit(name, value, self.data.dtype, overflows=False)
        return apply(guarded.nan_to_num, self, **options) if is_float else self.clone()

    def add(self, b: Operand, /) -> TensorT:
        """Return `self + b`."""
        return self + b

    def sub(self, b: Operand, /) -> TensorT:
        """Return `self - b`."""
        return self - b

    def mul(self, b: Operand, /) -> TensorT:
        """Return `self * b`."""
        return self * b

    def power(self, b: Operand, /) -> TensorT:
        """Return `self ** b`."""
        return self**b

    def div(self, b: Operand, /, floor: bool = False) -> TensorT:
        """Return `self / b`, or `self // b` with `floor`."""
        return self // b if check_optional_flag("floor", floor) else self / b

    def maximum(self, b: Operand, /) -> TensorT:
        """Return the larger of each pair of elements. A tie shares the gradient."""
        return apply(arithmetic.maximum, self, as_operand("b", b))

    def minimum(self, b: Operand, /) -> TensorT:
        """Return the smaller of each pair of elements. A tie shares the gradient."""
        return apply(arithmetic.minimum, self, as_operand("b", b))

    def logaddexp(self, b: Operand, /) -> TensorT:
        """Return `log(exp(self) + exp(b))`, without overflow."""
        return apply(guarded.logaddexp, self, as_operand("b", b))

    def atan2(self, b: Operand, /) -> TensorT:
        """Return the angle, from -pi to pi, of the point with x = `b` and y = `self`."""
        return apply(guarded.atan2, self, as_operand("b", b))

    def clip(self, min_value: Operand | None = None, max_value: Operand | None = None) -> TensorT:
        """Limit each element to the bounds that are given."""
        low = None if min_value is None else as_operand("min_value", min_value)
        high = None if max_value is None else as_operand("max_value", max_value)
        return apply(arithmetic.clip, self, low, high)

    def masked_fill(self, mask: Operand, value: Operand) -> TensorT:
        """Return a copy, of the same dtype, with `value` wherever `mask` is true."""
        condition = mask if isinstance(mask, Conversions) else wrap(to_array("mask", mask))
        filler, dtype = as_operand("value", value), self.data.dtype
        check_fit("value", values_of(filler), dtype)
        if isinstance(filler, Conversions):
            filler = filler.astype(dtype)
        elif dtype.kind in "biu":
            filler = np.array(filler, dtype)
        return apply(arithmetic.where, filler, self, condition.bool())

    def _check_real(self, name: str) -> None:
        if self.data.dtype.kind == "c":
            raise TypeError(f"{name} needs a real tensor, got {self.data.dtype}")
