"""Tensor's methods that change it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self
from weakref import ref

import numpy as np

from lucid._base.arrays import copy_into
from lucid._base.modes import modes
from lucid._kernels import stamp
from lucid._ops import aliasing, indexing, maps
from lucid._tensor.elementwise import Elementwise
from lucid._tensor.fields import Fields, Operand
from lucid._tensor.indexing import Indexing

if TYPE_CHECKING:
    from lucid._tensor.core import Tensor

# The methods whose kernel can write straight to the tensor.
_ONE_PASS: dict[Any, Any] = {
    Elementwise.add: maps.add,
    Elementwise.sub: maps.subtract,
    Elementwise.mul: maps.multiply,
    Elementwise.div: maps.divide,
}


class InPlace(Elementwise, Indexing):
    """Writes.

    With nothing to record, a write goes to the tensor's own memory. A recorded write gives the
    tensor and its views new memory instead, so that the values which the graph has saved stay
    intact.
    """

    __slots__ = ()

    def __setitem__(self, idx: Any, value: Operand) -> None:
        index, value = self._index(idx), self._operand("value", value)
        if self._records(value):
            self._replace(lambda x: self._apply(indexing.setitem, x, value, index=index))
        else:
            self._check_writable()
            self.data[index] = self._values("value", value)
            stamp((self.data,))

    def __iadd__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.add, b)

    def __isub__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.sub, b)

    def __imul__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.mul, b)

    def __itruediv__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.div, b)

    def __ifloordiv__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.__floordiv__, b)

    def __imod__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.__mod__, b)

    def __ipow__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.power, b)

    def __iand__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.__and__, b)

    def __ior__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.__or__, b)

    def __ixor__(self, b: Operand, /) -> Tensor:
        return self._augment(InPlace.__xor__, b)

    def zero(self) -> None:
        """Set every element to zero. This is not recorded."""
        self._check_writable()
        stamp((copy_into(self.data, 0),))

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
        return self._update(InPlace.__floordiv__ if floor else InPlace.div, b)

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

    def _records(self, *operands: Any) -> bool:
        """Whether an op on this tensor and the operands would be recorded."""
        return modes.recording and any(
            isinstance(x, Fields) and x._node is not None for x in (self, *operands)
        )

    def _check_writable(self) -> None:
        if not self.data.flags.writeable:
            raise ValueError("cannot write to a read-only or broadcast tensor; clone() it first")

    def _shares_a_leaf(self) -> bool:
        return any(x._node is not None and not x._node.edges for x in (self, self._memory_holder()))

    def _augment(self, method: Callable[..., Any], b: Operand) -> Any:
        # A leaf must keep the value that its gradient refers to, so only the name is rebound.
        if modes.recording and self._shares_a_leaf():
            return method(self, b)
        return self._update(method, b)

    def _update(self, method: Callable[..., Any], *arguments: Any) -> Self:
        if self._records(*arguments):
            self._replace(lambda x: self._fitting(method(x, *arguments)))
            return self
        self._check_writable()
        kernel = None if modes.watchers or len(arguments) != 1 else _ONE_PASS.get(method)
        if kernel is None or not kernel.update(self.data, self._values("b", *arguments)):
            copy_into(self.data, self._fitting(method(self, *arguments)).data)
        stamp((self.data,))
        return self

    def _fitting(self, result: Any) -> Any:
        """The result of an in-place op in this tensor's dtype, if it can stand in for it."""
        data, values = self.data, result.data
        if values.shape != data.shape:
            raise ValueError(f"an in-place result must have shape {data.shape}, got {values.shape}")
        both_integers = values.dtype.kind in "iu" and data.dtype.kind in "iu"
        if not both_integers and not np.can_cast(values.dtype, data.dtype, "same_kind"):
            raise TypeError(f"an in-place result must fit dtype {data.dtype}, got {values.dtype}")
        return result.astype(data.dtype)

    def _replace(self, compute: Callable[[Any], Any]) -> None:
        """Record a write, which turns this tensor into `compute(self)`."""
        if self._shares_a_leaf():
            raise RuntimeError(
                "cannot record a write to a leaf that requires a gradient, or to a view of one; "
                "write under lucid.no_grad(), or to a clone()"
            )
        self._check_writable()
        result, base = compute(self), self._memory_holder()
        views = [(view, aliasing.Window(base.data, view.data)) for view in base._live_views()]
        if base is not self or (views and result.data.strides != base.data.strides):
            window = aliasing.Window(base.data, self.data)
            result = self._apply(aliasing.write_view, base, result, window=window)
        was_recorded = base._node is not None
        base._become(result)
        for view, window in views:
            moved = self._apply(aliasing.read_view, base, window=window)
            # A view that was cut off from the graph, or made a leaf, stays so.
            is_apart = was_recorded if view._node is None else not view._node.edges
            if is_apart and view is not self:
                view.data = moved.data
            else:
                view._become(moved)

    def _become(self, result: Fields) -> None:
        self.data, self._node = result.data, result._node
        if self._node is not None:
            self._node.tensor = ref(self)
