"""Tensor's methods that combine values at the positions in an index."""

from typing import Any, TypeVar

import numpy as np

from lucid._base.axes import check_axis
from lucid._base.checks import check_choice, check_int, check_optional_flag
from lucid._base.fitting import check_fit
from lucid._engine import TensorBase, apply, wrap
from lucid._ops import indexing, scattering
from lucid._ops.record import Op
from lucid._tensor.coercion import as_operand, to_array
from lucid._tensor.fields import Operand
from lucid._tensor.moving import beside
from lucid._tensor.ranking import Ranking

__all__ = ["Scattering"]

TensorT = TypeVar("TensorT", bound="Scattering[Any]")

_REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


class Scattering(Ranking[TensorT]):
    """Each returns a new tensor. `src` is a number, or a tensor at least as large as the index."""

    __slots__ = ()

    def scatter(self, axis: int, index: Operand, src: Operand) -> TensorT:
        """Return a copy with `src` written: for axis 1, `out[i, index[i, j]] = src[i, j]`.

        Of several values for one element the last stays, and only it gets a gradient.
        """
        return self._scatter(scattering.scatter, axis, index, src)

    def scatter_add(self, axis: int, index: Operand, src: Operand) -> TensorT:
        """Return a copy with `src` added: for axis 1, `out[i, index[i, j]] += src[i, j]`."""
        return self._scatter(indexing.scatter_add, axis, index, src)

    def scatter_reduce(
        self, axis: int, index: Operand, src: Operand, reduce: str, *, include_self: bool = True
    ) -> TensorT:
        """Like `scatter`, with the "sum", "prod", "mean", "amax" or "amin" of an element's values.

        Its own value is one of them if `include_self`. A mean of integers is rounded down.
        """
        check_choice("reduce", reduce, _REDUCTIONS)
        own = check_optional_flag("include_self", include_self)
        if reduce in ("amax", "amin"):
            self._check_real(reduce)
            options = {"largest": reduce == "amax", "own": own}
            return self._scatter(scattering.scatter_extreme, axis, index, src, **options)
        start = self[...] if own else self.scatter(axis, index, reduce == "prod")
        if reduce == "prod":
            return start._scatter(scattering.scatter_prod, axis, index, src)
        if reduce == "sum":
            return start.scatter_add(axis, index, src)
        # The GPU scatters floats alone.
        tally = np.float32 if self.is_gpu() and self.data.dtype.kind == "f" else np.int64
        counts = (
            beside(np.full(self.shape, own, tally), self).scatter_add(axis, index, 1).maximum(1)
        )
        # The sum alone might not fit a narrow dtype.
        wide = np.promote_types(self.data.dtype, "f4" if self.data.dtype.kind in "fc" else "i8")
        totals = start.astype(wide).scatter_add(axis, index, src)
        return totals.div(counts, floor=wide.kind == "i").astype(self.data.dtype)

    def index_add(self, axis: int, index: Operand, source: Operand, *, alpha: float = 1) -> TensorT:
        """Return a copy with slices added: for axis 0, `out[index[i]] += alpha * source[i]`."""
        index, source = self._tensor("index", index), self._tensor("source", source)
        axis, shape = check_axis(axis, self.ndim or 1), self.shape or (1,)
        if index.ndim > 1:
            raise ValueError(f"index must be a vector, got shape {index.shape}")
        needed = (*shape[:axis], index.size, *shape[axis + 1 :])
        if (source.shape or (1,)) != needed:
            raise ValueError(f"source must have shape {needed}, got {source.shape}")
        if not isinstance(alpha, int | float | complex | np.number):
            raise TypeError(f"alpha must be a number, got {alpha!r}")
        positions = index.reshape(index.size, *[1] * (len(shape) - 1 - axis)).broadcast_to(needed)
        values = (source if alpha == 1 else source * alpha).reshape(needed)
        return self.reshape(shape).scatter_add(axis, positions, values).reshape(self.shape)

    def bincount(self, weights: Operand | None = None, minlength: int = 0) -> TensorT:
        """Count how often 0, 1, 2 ... occur in a vector of integers, or add up their `weights`."""
        minlength = check_int("minlength", minlength, 0)
        if self.data.dtype.kind not in "iu" and self.size:
            raise TypeError(f"bincount needs integers, got {self.data.dtype}")
        if self.ndim != 1:
            raise ValueError(f"bincount needs a vector, got shape {self.shape}")
        if weights is not None:
            weights = self._tensor("weights", weights)
            weights._check_real("bincount")
            if weights.shape != self.shape:
                raise ValueError(f"weights must have shape {self.shape}, got {weights.shape}")
        return apply(
            scattering.bincount, self if self.size else self.long(), weights, minlength=minlength
        )

    def _tensor(self, name: str, value: Operand) -> TensorT:
        tensor: Any = value if isinstance(value, TensorBase) else wrap(to_array(name, value))
        return tensor

    def _scatter(
        self, op: Op, axis: int, index: Operand, src: Operand, **options: object
    ) -> TensorT:
        values, dtype = as_operand("src", src), self.data.dtype
        if not self.ndim:
            if isinstance(values, Scattering) and not values.ndim:
                values = values.ravel()
            index = self._tensor("index", index)
            index = index if index.ndim else index.ravel()
            return self.ravel()._scatter(op, axis, index, values, **options).reshape(())
        axis, positions = self._positions(axis, index)
        needed = positions.shape
        if not isinstance(values, Scattering):
            check_fit("src", values, dtype)
            values = beside(to_array("src", values, dtype), self).broadcast_to(needed)
        elif (given := values.shape) != needed:
            if len(given) != len(needed) or np.less(given, needed).any():
                raise ValueError(f"src must be at least of the index's shape {needed}, got {given}")
            values = values[tuple(map(slice, needed))]
        if values.data.dtype != dtype:
            check_fit("src", values.data, dtype)
            # A sum in float16 is made in float32, from the values as they came.
            if op is not indexing.scatter_add:
                values = values.astype(dtype)
        return apply(op, self, values, positions, axis=axis, **options)
