"""Tensor's methods that reduce or accumulate along axes."""

from typing import Literal, overload

from lucid._base.axes import AxisLike, Sizes, check_axis, reduced_axes
from lucid._base.checks import check_number, check_optional_flag
from lucid._engine import apply
from lucid._ops import cumulative, logic, reductions, searching
from lucid._ops.record import Op
from lucid._tensor.elementwise import Elementwise
from lucid._tensor.shapes import TensorT

# As many as NumPy allows.
_EVERY_AXIS = tuple(range(64))


class Reductions(Elementwise[TensorT]):
    """`axis` is one axis, several, or None for all; `keepdims` leaves them with size one."""

    __slots__ = ()

    def sum(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT:
        """Sum over the given axes, or all. Integers and booleans give int64."""
        return self._reduce(reductions.sum, axis, keepdims)

    def mean(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT:
        """Average over the given axes, or all. Integers give the default float."""
        return self._reduce(reductions.mean, axis, keepdims)

    def prod(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT:
        """Multiply over the given axes, or all."""
        return self._reduce(reductions.prod, axis, keepdims)

    def max(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT:
        """Return the largest values over the given axes, or all. Ties share the gradient."""
        return self._reduce(reductions.amax, axis, keepdims)

    def min(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT:
        """Return the smallest values over the given axes, or all. Ties share the gradient."""
        return self._reduce(reductions.amin, axis, keepdims)

    def logsumexp(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT:
        """Return `log(sum(exp(x)))` over the given axes, or all, without overflow."""
        return self._reduce(reductions.logsumexp, axis, keepdims)

    def var(
        self, axis: AxisLike = None, keepdims: bool = False, *, correction: float = 0
    ) -> TensorT:
        """Return the sum of squared deviations over `n - correction`; by default over `n`."""
        correction = check_number("correction", correction, 0)
        return self._reduce(reductions.var, axis, keepdims, correction=correction, root=False)

    def std(
        self, axis: AxisLike = None, keepdims: bool = False, *, correction: float = 1
    ) -> TensorT:
        """Return the root of `var(correction=correction)`. The default divides by `n - 1`."""
        correction = check_number("correction", correction, 0)
        return self._reduce(reductions.var, axis, keepdims, correction=correction, root=True)

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> TensorT:
        """Return the index of the first largest value along an axis, or as if flattened."""
        return self._find(searching.argmax, axis, keepdims)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> TensorT:
        """Return the index of the first smallest value along an axis, or as if flattened."""
        return self._find(searching.argmin, axis, keepdims)

    def cumsum(self, axis: int = -1) -> TensorT:
        """Return the running sums along an axis."""
        return self._along_axis(cumulative.cumsum, axis)

    def cumprod(self, axis: int = -1) -> TensorT:
        """Return the running products along an axis."""
        return self._along_axis(cumulative.cumprod, axis)

    def logcumsumexp(self, axis: int = -1) -> TensorT:
        """Return `log(cumsum(exp(x)))` along an axis, without overflow."""
        return self._along_axis(cumulative.logcumsumexp, axis)

    @overload
    def any(self, axis: None = None, keepdims: Literal[False] = False) -> bool: ...
    @overload
    def any(self, axis: Sizes, keepdims: bool = False) -> TensorT: ...
    @overload
    def any(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT | bool: ...
    def any(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT | bool:
        """Return whether any element is true: a bool, or with `axis` or `keepdims` a tensor."""
        return self._test(logic.any_true, axis, keepdims)

    @overload
    def all(self, axis: None = None, keepdims: Literal[False] = False) -> bool: ...
    @overload
    def all(self, axis: Sizes, keepdims: bool = False) -> TensorT: ...
    @overload
    def all(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT | bool: ...
    def all(self, axis: AxisLike = None, keepdims: bool = False) -> TensorT | bool:
        """Return whether every element is true: a bool, or with `axis` or `keepdims` a tensor."""
        return self._test(logic.all_true, axis, keepdims)

    def _reduce(self, op: Op, axis: AxisLike, keepdims: bool, **options: object) -> TensorT:
        ndim = self.ndim
        # The usual arguments skip the checks' calls, which cost as much as a tiny sum.
        if axis is None:
            axes = _EVERY_AXIS[:ndim]
        elif type(axis) is int and -ndim <= axis < ndim:
            axes = (axis % ndim,)
        else:
            axes = reduced_axes(axis, ndim)
        if type(keepdims) is not bool:
            keepdims = check_optional_flag("keepdims", keepdims)
        if options:
            return apply(op, self, axes=axes, keepdims=keepdims, **options)
        return apply(op, self, axes=axes, keepdims=keepdims)

    def _find(self, op: Op, axis: int | None, keepdims: bool) -> TensorT:
        if axis is not None:
            axis = check_axis(axis, self.ndim or 1)
        keepdims = check_optional_flag("keepdims", keepdims)
        return apply(op, self, axis=axis if self.ndim else None, keepdims=keepdims)

    def _test(self, op: Op, axis: AxisLike, keepdims: bool) -> TensorT | bool:
        result = self._reduce(op, axis, keepdims)
        return result if keepdims or axis is not None else bool(result)
