"""Tensor's elementwise methods."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lucid._base.checks import check_int
from lucid._ops import arithmetic, unary
from lucid._tensor.fields import Operand
from lucid._tensor.operators import Operators

if TYPE_CHECKING:
    from lucid._tensor.core import Tensor


class Elementwise(Operators):
    """Functions of each element. Those that need fractions make integers the default float."""

    __slots__ = ()

    def neg(self) -> Tensor:
        """Return `-self`."""
        return -self

    def abs(self) -> Tensor:
        """Return the absolute value of each element."""
        return self._apply(unary.absolute, self)

    def sign(self) -> Tensor:
        """Return -1, 0 or 1 by the sign of each element."""
        return self._apply(unary.sign, self)

    def square(self) -> Tensor:
        """Return the square of each element."""
        return self._apply(unary.square, self)

    def cube(self) -> Tensor:
        """Return the cube of each element."""
        return self._apply(unary.cube, self)

    def sqrt(self) -> Tensor:
        """Return the square root of each element."""
        return self._apply(unary.sqrt, self)

    def reciprocal(self) -> Tensor:
        """Return one over each element."""
        return self._apply(unary.reciprocal, self)

    def exp(self) -> Tensor:
        """Return e to the power of each element."""
        return self._apply(unary.exp, self)

    def expm1(self) -> Tensor:
        """Return `exp(x) - 1`, accurate near zero."""
        return self._apply(unary.expm1, self)

    def log(self) -> Tensor:
        """Return the natural logarithm of each element."""
        return self._apply(unary.log, self)

    def log2(self) -> Tensor:
        """Return the base-2 logarithm of each element."""
        return self._apply(unary.log2, self)

    def log1p(self) -> Tensor:
        """Return `log(1 + x)`, accurate near zero."""
        return self._apply(unary.log1p, self)

    def sin(self) -> Tensor:
        """Return the sine of each element."""
        return self._apply(unary.sin, self)

    def cos(self) -> Tensor:
        """Return the cosine of each element."""
        return self._apply(unary.cos, self)

    def tan(self) -> Tensor:
        """Return the tangent of each element."""
        return self._apply(unary.tan, self)

    def arcsin(self) -> Tensor:
        """Return the inverse sine of each element."""
        return self._apply(unary.arcsin, self)

    def arccos(self) -> Tensor:
        """Return the inverse cosine of each element."""
        return self._apply(unary.arccos, self)

    def arctan(self) -> Tensor:
        """Return the inverse tangent of each element."""
        return self._apply(unary.arctan, self)

    def sinh(self) -> Tensor:
        """Return the hyperbolic sine of each element."""
        return self._apply(unary.sinh, self)

    def cosh(self) -> Tensor:
        """Return the hyperbolic cosine of each element."""
        return self._apply(unary.cosh, self)

    def tanh(self) -> Tensor:
        """Return the hyperbolic tangent of each element."""
        return self._apply(unary.tanh, self)

    def sigmoid(self) -> Tensor:
        """Return `1 / (1 + exp(-x))` for each element."""
        return self._apply(unary.sigmoid, self)

    def erf(self) -> Tensor:
        """Return the error function of each element."""
        return self._apply(unary.erf, self)

    def floor(self) -> Tensor:
        """Return each element rounded down."""
        return self._apply(unary.floor, self)

    def ceil(self) -> Tensor:
        """Return each element rounded up."""
        return self._apply(unary.ceil, self)

    def round(self, decimals: int = 0) -> Tensor:
        """Round to `decimals` places, with halves going to the even neighbour."""
        return self._apply(unary.round, self, decimals=check_int("decimals", decimals))

    def isnan(self) -> Tensor:
        """Return whether each element is NaN."""
        return self._unrecorded(np.isnan)

    def isinf(self) -> Tensor:
        """Return whether each element is infinite."""
        return self._unrecorded(np.isinf)

    def isfinite(self) -> Tensor:
        """Return whether each element is neither infinite nor NaN."""
        return self._unrecorded(np.isfinite)

    def add(self, b: Operand, /) -> Tensor:
        """Return `self + b`."""
        return self + b

    def sub(self, b: Operand, /) -> Tensor:
        """Return `self - b`."""
        return self - b

    def mul(self, b: Operand, /) -> Tensor:
        """Return `self * b`."""
        return self * b

    def power(self, b: Operand, /) -> Tensor:
        """Return `self ** b`."""
        return self**b

    def div(self, b: Operand, /, floor: bool = False) -> Tensor:
        """Return `self / b`, or `self // b` with `floor`."""
        return self // b if floor else self / b

    def maximum(self, b: Operand, /) -> Tensor:
        """Return the larger of each pair of elements. A tie shares the gradient."""
        return self._apply(arithmetic.maximum, self, self._operand("b", b))

    def minimum(self, b: Operand, /) -> Tensor:
        """Return the smaller of each pair of elements. A tie shares the gradient."""
        return self._apply(arithmetic.minimum, self, self._operand("b", b))

    def clip(self, min_value: Operand | None = None, max_value: Operand | None = None) -> Tensor:
        """Limit each element to the bounds that are given."""
        low = None if min_value is None else self._operand("min_value", min_value)
        high = None if max_value is None else self._operand("max_value", max_value)
        return self._apply(arithmetic.clip, self, low, high)

    def masked_fill(self, mask: Operand, value: Operand) -> Tensor:
        """Return a copy, of the same dtype, with `value` wherever `mask` is true."""
        condition = np.asarray(self._values("mask", mask), bool)
        filler, dtype = self._operand("value", value), self.data.dtype
        if hasattr(filler, "astype"):
            filler = filler.astype(dtype)
        elif dtype.kind in "biu":
            filler = np.array(filler, dtype)
        return self._apply(arithmetic.where, filler, self, condition=condition)
