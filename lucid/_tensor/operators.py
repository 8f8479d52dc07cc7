"""Tensor's operators."""

import numpy as np

from lucid._engine import TensorBase, apply, wrap
from lucid._ops import arithmetic, logic, unary
from lucid._ops.matmul import matmul
from lucid._tensor.coercion import as_operand
from lucid._tensor.fields import Operand
from lucid._tensor.indexing import Indexing
from lucid._tensor.shapes import TensorT

_COMPARABLE = (TensorBase, np.ndarray, np.number, np.bool_, int, float, complex, list, tuple)


class Operators(Indexing[TensorT]):
    """Arithmetic, comparisons and bitwise logic. All broadcast."""

    __slots__ = ()

    def __add__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.add, self, as_operand("b", b))

    def __radd__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.add, as_operand("b", b), self)

    def __sub__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.sub, self, as_operand("b", b))

    def __rsub__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.sub, as_operand("b", b), self)

    def __mul__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.multiply, self, as_operand("b", b))

    def __rmul__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.multiply, as_operand("b", b), self)

    def __truediv__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.div, self, as_operand("b", b))

    def __rtruediv__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.div, as_operand("b", b), self)

    def __floordiv__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.floor_divide, self, as_operand("b", b))

    def __rfloordiv__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.floor_divide, as_operand("b", b), self)

    def __mod__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.remainder, self, as_operand("b", b))

    def __rmod__(self, b: Operand, /) -> TensorT:
        return apply(arithmetic.remainder, as_operand("b", b), self)

    def __pow__(self, exp: Operand) -> TensorT:
        return apply(arithmetic.power, self, as_operand("exp", exp))

    def __rpow__(self, base: Operand) -> TensorT:
        return apply(arithmetic.power, as_operand("base", base), self)

    def __matmul__(self, b: Operand, /) -> TensorT:
        return apply(matmul, self, self._factor(b))

    def __rmatmul__(self, b: Operand, /) -> TensorT:
        return apply(matmul, self._factor(b), self)

    def __neg__(self) -> TensorT:
        return apply(unary.neg, self)

    def __pos__(self) -> TensorT:
        return apply(unary.clone, self)

    def __abs__(self) -> TensorT:
        return apply(unary.absolute, self)

    def __eq__(self, b: object, /) -> TensorT:  # type: ignore[override]
        if not isinstance(b, _COMPARABLE):
            return NotImplemented
        return apply(logic.equal, self, as_operand("b", b))

    def __ne__(self, b: object, /) -> TensorT:  # type: ignore[override]
        if not isinstance(b, _COMPARABLE):
            return NotImplemented
        return apply(logic.not_equal, self, as_operand("b", b))

    __hash__ = object.__hash__

    def __lt__(self, b: Operand, /) -> TensorT:
        return apply(logic.less, self, as_operand("b", b))

    def __le__(self, b: Operand, /) -> TensorT:
        return apply(logic.less_equal, self, as_operand("b", b))

    def __gt__(self, b: Operand, /) -> TensorT:
        return apply(logic.greater, self, as_operand("b", b))

    def __ge__(self, b: Operand, /) -> TensorT:
        return apply(logic.greater_equal, self, as_operand("b", b))

    def __and__(self, b: Operand, /) -> TensorT:
        return apply(logic.bitwise_and, self, as_operand("b", b))

    def __rand__(self, b: Operand, /) -> TensorT:
        return apply(logic.bitwise_and, self, as_operand("b", b))

    def __or__(self, b: Operand, /) -> TensorT:
        return apply(logic.bitwise_or, self, as_operand("b", b))

    def __ror__(self, b: Operand, /) -> TensorT:
        return apply(logic.bitwise_or, self, as_operand("b", b))

    def __xor__(self, b: Operand, /) -> TensorT:
        return apply(logic.bitwise_xor, self, as_operand("b", b))

    def __rxor__(self, b: Operand, /) -> TensorT:
        return apply(logic.bitwise_xor, self, as_operand("b", b))

    def __invert__(self) -> TensorT:
        return apply(logic.invert, self)

    def matmul(self, b: Operand, /) -> TensorT:
        """Return `self @ b`."""
        return self @ b

    def dot(self, b: Operand, /) -> TensorT:
        """Sum products over the last axis and the last but one of `b`, as `np.dot` does."""
        other = self._factor(b)
        if not self.ndim or not other.ndim:
            return self * other
        if other.ndim <= 2:
            return self @ other
        columns = other.transpose((-2, *range(other.ndim - 2), -1))
        return (self @ columns.flatten(1)).reshape(*self.shape[:-1], *columns.shape[1:])

    def _factor(self, b: Operand) -> TensorT:
        other = as_operand("b", b)
        if not isinstance(other, TensorBase):
            other = wrap(np.asarray(other))
        return other
