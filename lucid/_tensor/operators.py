"""Tensor's operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lucid._base.arrays import cast
from lucid._base.dtypes import result_dtype
from lucid._ops import arithmetic, unary
from lucid._ops.matmul import matmul
from lucid._tensor.fields import Fields, Operand

if TYPE_CHECKING:
    from lucid._tensor.core import Tensor

_LARGEST_HALF = 65504
_COMPARABLE = (Fields, np.ndarray, np.number, np.bool_, int, float, complex, list, tuple)


class Operators(Fields):
    """Arithmetic, comparisons and bitwise logic. All broadcast."""

    __slots__ = ()

    def __add__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.add, self, self._operand("b", b))

    def __radd__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.add, self._operand("b", b), self)

    def __sub__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.sub, self, self._operand("b", b))

    def __rsub__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.sub, self._operand("b", b), self)

    def __mul__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.multiply, self, self._operand("b", b))

    def __rmul__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.multiply, self._operand("b", b), self)

    def __truediv__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.div, self, self._operand("b", b))

    def __rtruediv__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.div, self._operand("b", b), self)

    def __floordiv__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.floor_divide, self, self._operand("b", b))

    def __rfloordiv__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.floor_divide, self._operand("b", b), self)

    def __mod__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.remainder, self, self._operand("b", b))

    def __rmod__(self, b: Operand, /) -> Tensor:
        return self._apply(arithmetic.remainder, self._operand("b", b), self)

    def __pow__(self, exp: Operand) -> Tensor:
        return self._apply(arithmetic.power, self, self._operand("exp", exp))

    def __rpow__(self, base: Operand) -> Tensor:
        return self._apply(arithmetic.power, self._operand("base", base), self)

    def __matmul__(self, b: Operand, /) -> Tensor:
        return self._apply(matmul, self, self._factor(b))

    def __rmatmul__(self, b: Operand, /) -> Tensor:
        return self._apply(matmul, self._factor(b), self)

    def __neg__(self) -> Tensor:
        return self._apply(unary.neg, self)

    def __pos__(self) -> Tensor:
        return self._apply(unary.clone, self)

    def __abs__(self) -> Tensor:
        return self._apply(unary.absolute, self)

    def __eq__(self, b: Any, /) -> Tensor:  # type: ignore[override]
        return self._logic(np.equal, b) if isinstance(b, _COMPARABLE) else NotImplemented

    def __ne__(self, b: Any, /) -> Tensor:  # type: ignore[override]
        return self._logic(np.not_equal, b) if isinstance(b, _COMPARABLE) else NotImplemented

    __hash__ = object.__hash__

    def __lt__(self, b: Operand, /) -> Tensor:
        return self._logic(np.less, b)

    def __le__(self, b: Operand, /) -> Tensor:
        return self._logic(np.less_equal, b)

    def __gt__(self, b: Operand, /) -> Tensor:
        return self._logic(np.greater, b)

    def __ge__(self, b: Operand, /) -> Tensor:
        return self._logic(np.greater_equal, b)

    def __and__(self, b: Operand, /) -> Tensor:
        return self._logic(np.bitwise_and, b)

    def __rand__(self, b: Operand, /) -> Tensor:
        return self._logic(np.bitwise_and, b)

    def __or__(self, b: Operand, /) -> Tensor:
        return self._logic(np.bitwise_or, b)

    def __ror__(self, b: Operand, /) -> Tensor:
        return self._logic(np.bitwise_or, b)

    def __xor__(self, b: Operand, /) -> Tensor:
        return self._logic(np.bitwise_xor, b)

    def __rxor__(self, b: Operand, /) -> Tensor:
        return self._logic(np.bitwise_xor, b)

    def __invert__(self) -> Tensor:
        return self._unrecorded(np.invert)

    def matmul(self, b: Operand, /) -> Tensor:
        """Return `self @ b`."""
        return self @ b

    def dot(self, b: Operand, /) -> Tensor:
        """Sum products over the last axis and the last but one of `b`, as `np.dot` does."""
        other = self._factor(b)
        if not self.ndim or not other.ndim:
            return self * other
        if other.ndim <= 2:
            return self @ other
        columns = other.transpose((-2, *range(other.ndim - 2), -1))
        return (self @ columns.flatten(1)).reshape(*self.shape[:-1], *columns.shape[1:])

    def _factor(self, b: Operand) -> Tensor:
        other: Any = self._operand("b", b)
        return other if hasattr(other, "data") else self._wrap(np.asarray(other))

    def _logic(self, function: np.ufunc, b: Any) -> Tensor:
        a, b = self.data, self._values("b", b)
        if type(b) is np.ndarray and a.dtype != b.dtype and a.dtype.kind == b.dtype.kind == "f":
            # As in arithmetic, a 0-d operand must not widen the other; NumPy would let it.
            dtype = result_dtype((a, b))
            a, b = cast(a, dtype), cast(b, dtype)
        elif type(b) in (int, float) and abs(b) > _LARGEST_HALF and a.dtype.kind == "f":
            b = cast(np.asarray(float(b)), a.dtype)  # NumPy would warn if it overflowed.
        return self._wrap(np.asarray(function(a, b)))
