"""Tensor's methods that pick values by their rank."""

import math
from typing import Any, Generic, NamedTuple, TypeVar, overload

import numpy as np

from lucid._base.axes import check_axis
from lucid._base.checks import check_choice, check_optional_flag
from lucid._base.dtypes import floating
from lucid._engine import TensorBase, apply, wrap
from lucid._ops import cumulative, ranking
from lucid._tensor.coercion import to_array
from lucid._tensor.fields import Operand
from lucid._tensor.moving import beside, widest_float
from lucid._tensor.reductions import Reductions

__all__ = ["Picked", "Ranking", "TensorT"]

# The groups from here on call the methods of all the earlier ones on their own results.
TensorT = TypeVar("TensorT", bound="Ranking[Any]")

_INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


class Picked(NamedTuple, Generic[TensorT]):
    """Values, and their positions along the axis that they were taken from."""

    values: TensorT
    indices: TensorT


def _between(low: TensorT, high: TensorT, weight: TensorT | float) -> TensorT:
    """Linear interpolation, for weights below one, that is exact for equal ends and infinities."""
    gap = high - low
    is_far = ~gap.isfinite()
    far = low * (1 - weight) + high.masked_fill(weight == 0, 0) * weight
    return (low + gap.masked_fill(is_far, 0) * weight).masked_fill(is_far, far)


class Ranking(Reductions[TensorT]):
    """A NaN among the values is the result of each of these."""

    __slots__ = ()

    def cummax(self, axis: int = -1) -> Picked[TensorT]:
        """Return the largest values so far along an axis, and where each last occurred."""
        return self._running_extreme("cummax", axis)

    def cummin(self, axis: int = -1) -> Picked[TensorT]:
        """Return the smallest values so far along an axis, and where each last occurred."""
        return self._running_extreme("cummin", axis)

    @overload
    def median(self, axis: None = None, keepdims: bool = False) -> TensorT: ...
    @overload
    def median(self, axis: int, keepdims: bool = False) -> Picked[TensorT]: ...
    def median(self, axis: int | None = None, keepdims: bool = False) -> TensorT | Picked[TensorT]:
        """Return the middle value, or the lower of two; along an axis, its index too.

        Without `axis`, ties share the gradient, and an empty float tensor gives NaN.
        """
        if axis is None and not self.size and self.data.dtype.kind == "f":
            return self.mean(None, keepdims)
        lines, along, shape = self._lines("median", axis, keepdims)
        positions = apply(ranking.argmedian, lines, axis=along)
        values = lines.gather(along, positions)
        if axis is not None:
            return Picked(values.reshape(shape), positions.reshape(shape))
        if values.requires_grad:
            values = lines.masked_fill(lines > values, -math.inf).max()
        return values.reshape(shape)

    def quantile(
        self,
        q: Operand,
        axis: int | None = None,
        keepdims: bool = False,
        *,
        interpolation: str = "linear",
    ) -> TensorT:
        """Return the value below which the share `q` lies; a vector `q` gives a new first axis.

        Between two values, `interpolation` is "linear", "lower", "higher", "nearest" or "midpoint".
        """
        check_choice("interpolation", interpolation, _INTERPOLATIONS)
        lines, along, shape = self._lines("quantile", axis, keepdims)
        shares, wide = self._shares(q).to("cpu"), widest_float(self)
        lines, last = lines.unsqueeze(-1).swapaxes(along, -1), lines.shape[along] - 1
        ranks = shares.ravel().double() * last
        # A rank that is whole but for the rounding of `q` counts as whole.
        fixed, slack = ranks.detach(), float(np.finfo(floating(shares.data.dtype)).eps)
        halves = (fixed * 2).round() / 2
        fixed = fixed.masked_fill(abs(fixed - halves) <= fixed * slack, halves)
        order, has_nan = lines.argsort(), lines.isnan().any(-1, True)

        def at(whole: TensorT) -> TensorT:
            picks = beside(whole.long(), self).masked_fill(has_nan, last)
            return lines.gather(-1, order.gather(-1, picks)).astype(wide)

        if interpolation == "linear":
            weights = (ranks - ranks.detach()) + (fixed - fixed.floor())
            out = _between(at(fixed.floor()), at(fixed.ceil()), beside(weights, self))
        elif interpolation == "midpoint":
            out = _between(at(fixed.floor()), at(fixed.ceil()), 0.5)
        elif interpolation == "nearest":
            out = at(fixed.round())
        else:
            out = at(fixed.floor() if interpolation == "lower" else fixed.ceil())
        out = out.transpose((-1, *range(out.ndim - 1))).reshape(shares.shape + shape)
        return out.astype(floating(self.data.dtype))

    def _shares(self, q: Operand) -> TensorT:
        is_plain = isinstance(q, float | list | tuple)
        shares: Any = (
            q if isinstance(q, TensorBase) else wrap(to_array("q", q, "f8" if is_plain else None))
        )
        values = shares.data
        if values.ndim > 1 or values.dtype.kind == "c":
            raise ValueError(f"q must be a real number or a vector of them, got {values!r}")
        if (outside := values[~((values >= 0) & (values <= 1))]).size:
            raise ValueError(f"q must be in [0, 1], got {outside[0]}")
        return shares

    def _lines(
        self, name: str, axis: int | None, keepdims: bool
    ) -> tuple[TensorT, int, tuple[int, ...]]:
        """The tensor to rank, the axis along which to do so, and the shape of the result."""
        self._check_real(name)
        kept = (1,) * check_optional_flag("keepdims", keepdims)
        along = 0 if axis is None else check_axis(axis, self.ndim or 1)
        if axis is None or not self.ndim:
            lines, shape = self.ravel(), kept * self.ndim
        else:
            lines, shape = self[...], self.shape[:along] + kept + self.shape[along + 1 :]
        if not lines.shape[along]:
            raise ValueError(f"{name} needs at least one value, got shape {self.shape}")
        return lines, along, shape

    def _running_extreme(self, name: str, axis: int) -> Picked[TensorT]:
        self._check_real(name)
        positions = self._along_axis(cumulative.running_argmax, axis, largest=name == "cummax")
        return Picked(self.gather(axis, positions), positions)
