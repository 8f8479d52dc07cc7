"""Tensor's methods that change it."""

from collections.abc import Callable
from typing import Self

from lucid._base.checks import check_optional_flag
from lucid._base.fitting import check_fit
from lucid._base.modes import grad_enabled
from lucid._engine import TensorBase, apply
from lucid._ops import aliasing, arithmetic, indexing
from lucid._ops.record import Op
from lucid._tensor.coercion import as_operand, values_of
from lucid._tensor.fields import Operand
from lucid._tensor.indexing import IndexLike, parsed_index
from lucid._tensor.reductions import Reductions
from lucid._tensor.scattering import Scattering, TensorT

# The methods that have an op which writes straight to the tensor.
_ONE_PASS: dict[object, Op] = {
    Reductions.add: aliasing.in_place[arithmetic.add],
    Reductions.sub: aliasing.in_place[arithmetic.sub],
    Reductions.mul: aliasing.in_place[arithmetic.multiply],
    Reductions.div: aliasing.in_place[arithmetic.div],
}


class InPlace(Scattering[TensorT]):
    """Writes.

    With nothing to record, a write goes to the tensor's own memory. A recorded write gives the
    tensor and its views new memory if the graph may have saved the old values.
    """

    __slots__ = ()

    def __setitem__(self, idx: IndexLike, value: Operand) -> None:
        (index, operands), values = parsed_index(idx), as_operand("value", value)
        check_fit("value", values_of(values), self.data.dtype)
        records = self._check_write(values)
        copy = records and not (self._is_private and self._holder is self)
        result = apply(indexing.setitem, self, values, *operands, index=index, copy=copy)
        if records:
            self._record(result, is_private=True)

    def __iadd__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.add, b)

    def __isub__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.sub, b)

    def __imul__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.mul, b)

    def __itruediv__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.div, b)

    def __ifloordiv__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.__floordiv__, b)

    def __imod__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.__mod__, b)

    def __ipow__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.power, b)

    def __iand__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.__and__, b)

    def __ior__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.__or__, b)

    def __ixor__(self, b: Operand, /) -> TensorT:
        return self._augment(InPlace.__xor__, b)

    def zero(self) -> None:
        """Set every element to zero. This is not recorded."""
        self._check_writable()
        apply(aliasing.write, self, 0)

    def add_(self, b: Operand) -> Self:
        """Add `b` in place."""
        return self._update(InPlace.add, b)

    def sub_(self, b: Operand, /) -> Self:
        """Subtract `b` in place."""
        return self._update(InPlace.sub, b)

    def mul_(self, b: Operand, /) -> Self:
        """Multiply by `b` in place."""
        return self._update(InPlace.mul, b)

    def power_(self, b: Operand, /) -> Self:
        """Raise to the power `b` in place."""
        return self._update(InPlace.power, b)

    def maximum_(self, b: Operand, /) -> Self:
        """`maximum` in place."""
        return self._update(InPlace.maximum, b)

    def minimum_(self, b: Operand, /) -> Self:
        """`minimum` in place."""
        return self._update(InPlace.minimum, b)

    def div_(self, b: Operand, /, floor: bool = False) -> Self:
        """Divide by `b` in place, rounding down with `floor`."""
        return self._update(
            InPlace.__floordiv__ if check_optional_flag("floor", floor) else InPlace.div, b
        )

    def clip_(self, min_value: Operand | None = None, max_value: Operand | None = None) -> Self:
        """`clip` in place."""
        return self._update(InPlace.clip, min_value, max_value)

    def round_(self, decimals: int = 0) -> Self:
        """`round` in place."""
        return self._update(InPlace.round, decimals)

    def neg_(self) -> Self:
        """`neg` in place."""
        return self._update(InPlace.neg)

    def abs_(self) -> Self:
        """`abs` in place."""
        return self._update(InPlace.abs)

    def sign_(self) -> Self:
        """`sign` in place."""
        return self._update(InPlace.sign)

    def square_(self) -> Self:
        """`square` in place."""
        return self._update(InPlace.square)

    def cube_(self) -> Self:
        """`cube` in place."""
        return self._update(InPlace.cube)

    def sqrt_(self) -> Self:
        """`sqrt` in place."""
        return self._update(InPlace.sqrt)

    def reciprocal_(self) -> Self:
        """`reciprocal` in place."""
        return self._update(InPlace.reciprocal)

    def exp_(self) -> Self:
        """`exp` in place."""
        return self._update(InPlace.exp)

    def log_(self) -> Self:
        """`log` in place."""
        return self._update(InPlace.log)

    def log2_(self) -> Self:
        """`log2` in place."""
        return self._update(InPlace.log2)

    def sin_(self) -> Self:
        """`sin` in place."""
        return self._update(InPlace.sin)

    def cos_(self) -> Self:
        """`cos` in place."""
        return self._update(InPlace.cos)

    def tan_(self) -> Self:
        """`tan` in place."""
        return self._update(InPlace.tan)

    def arcsin_(self) -> Self:
        """`arcsin` in place."""
        return self._update(InPlace.arcsin)

    def arccos_(self) -> Self:
        """`arccos` in place."""
        return self._update(InPlace.arccos)

    def arctan_(self) -> Self:
        """`arctan` in place."""
        return self._update(InPlace.arctan)

    def sinh_(self) -> Self:
        """`sinh` in place."""
        return self._update(InPlace.sinh)

    def cosh_(self) -> Self:
        """`cosh` in place."""
        return self._update(InPlace.cosh)

    def tanh_(self) -> Self:
        """`tanh` in place."""
        return self._update(InPlace.tanh)

    def floor_(self) -> Self:
        """`floor` in place."""
        return self._update(InPlace.floor)

    def ceil_(self) -> Self:
        """`ceil` in place."""
        return self._update(InPlace.ceil)

    def _check_writable(self) -> None:
        if not self.data.flags.writeable:
            raise ValueError("cannot write to a read-only or broadcast tensor; clone() it first")

    def _shares_a_leaf(self) -> bool:
        return self.is_leaf or self._holder.is_leaf

    def _check_write(self, *operands: object) -> bool:
        """Refuse a write that cannot be made, and return whether it would be recorded."""
        records = False
        if grad_enabled():
            records = self.requires_grad
            for x in operands:
                records = records or (isinstance(x, TensorBase) and x.requires_grad)
        if records and self._shares_a_leaf():
            raise RuntimeError(
                "cannot record a write to a leaf that requires a gradient, or to a view of one; "
                "write under lucid.no_grad(), or to a clone()"
            )
        self._check_writable()
        return records

    def _augment(self, method: Callable[..., TensorT], b: Operand) -> TensorT:
        # A leaf must keep the value that its gradient refers to, so only the name is rebound.
        if grad_enabled() and self._shares_a_leaf():
            return method(self, b)
        return self._update(method, b)  # type: ignore[return-value]

    def _update(self, method: Callable[..., TensorT], *arguments: object) -> Self:
        records = self._check_write(*arguments)
        if not records and method in _ONE_PASS:
            apply(_ONE_PASS[method], self, as_operand("b", *arguments))
            return self
        result = method(self, *arguments)
        aliasing.check_in_place(self.data, result.data)
        if records:
            self._record(result.astype(self.data.dtype), is_private=False)
        else:
            apply(aliasing.write, self, result)
        return self

    def _record(self, result: TensorBase, is_private: bool) -> None:
        """Give this tensor, its base and their views the values and the history of `result`."""
        base = self._holder
        if base is not self or (self._is_shared and result.data.strides != self.data.strides):
            window, copy = aliasing.Window.between(base.data, self.data), not self._is_private
            result = apply(aliasing.write_view, base, result, window=window, copy=copy)
            is_private = True
        self._rejoin()
        base._become(result, is_private)
