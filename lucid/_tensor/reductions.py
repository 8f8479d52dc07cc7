"""Tensor's methods that reduce or accumulate along axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lucid._base.axes import AxisLike, check_axes, check_axis
from lucid._base.checks import check_number
from lucid._ops import reductions
from lucid._ops.record import Rule
from lucid._tensor.fields import Fields

if TYPE_CHECKING:
    from lucid._tensor.core import Tensor


class Reductions(Fields):
    """`axis` is one axis, several, or None for all; `keepdims` leaves them with size one."""

    __slots__ = ()

    def sum(self, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
        """Sum over the given axes, or all. Integers and booleans give int64."""
        return self._reduce(reductions.sum, axis, keepdims)

    def mean(self, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
        """Average over the given axes, or all. Integers give the default float."""
        return self._reduce(reductions.mean, axis, keepdims)

    def prod(self, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
        """Multiply over the given axes, or all."""
        return self._reduce(reductions.prod, axis, keepdims)

    def max(self, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
        """Return the largest values over the given axes, or all. Ties share the gradient."""
        return self._reduce(reductions.amax, axis, keepdims)

    def min(self, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
        """Return the smallest values over the given axes, or all. Ties share the gradient."""
        return self._reduce(reductions.amin, axis, keepdims)

    def logsumexp(self, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
        """Return `log(sum(exp(x)))` over the given axes, or all, without overflow."""
        return self._reduce(reductions.logsumexp, axis, keepdims)

    def var(
        self, axis: AxisLike = None, keepdims: bool = False, *, correction: float = 0
    ) -> Tensor:
        """Return the sum of squared deviations over `n - correction`; by default over `n`."""
        correction = check_number("correction", correction, 0)
        return self._reduce(reductions.var, axis, keepdims, correction=correction, root=False)

    def std(
        self, axis: AxisLike = None, keepdims: bool = False, *, correction: float = 1
    ) -> Tensor:
        """Return the root of `var(correction=correction)`. The default divides by `n - 1`."""
        correction = check_number("correction", correction, 0)
        return self._reduce(reductions.var, axis, keepdims, correction=correction, root=True)

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """Return the index of the first largest value along an axis, or as if flattened."""
        axis = None if axis is None else check_axis(axis, self.ndim)
        return self._unrecorded(np.ndarray.argmax, axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """Return the index of the first smallest value along an axis, or as if flattened."""
        axis = None if axis is None else check_axis(axis, self.ndim)
        return self._unrecorded(np.ndarray.argmin, axis, keepdims=keepdims)

    def cumsum(self, axis: int = -1) -> Tensor:
        """Return the running sums along an axis."""
        return self._apply(reductions.cumsum, self, axis=check_axis(axis, self.ndim))

    def cumprod(self, axis: int = -1) -> Tensor:
        """Return the running products along an axis."""
        return self._apply(reductions.cumprod, self, axis=check_axis(axis, self.ndim))

    def any(self, axis: AxisLike = None, keepdims: bool = False) -> Any:
        """Return whether any element is true: a bool, or with `axis` or `keepdims` a tensor."""
        return self._test(np.logical_or, axis, keepdims)

    def all(self, axis: AxisLike = None, keepdims: bool = False) -> Any:
        """Return whether every element is true: a bool, or with `axis` or `keepdims` a tensor."""
        return self._test(np.logical_and, axis, keepdims)

    def _reduce(self, rule: Rule, axis: AxisLike, keepdims: bool, **options: Any) -> Tensor:
        axes = check_axes(axis, self.data.ndim)
        return self._apply(rule, self, axes=axes, keepdims=keepdims, **options)

    def _test(self, combine: np.ufunc, axis: AxisLike, keepdims: bool) -> Tensor | bool:
        result = self._unrecorded(combine.reduce, check_axes(axis, self.ndim), keepdims=keepdims)
        return result if keepdims or axis is not None else bool(result)
