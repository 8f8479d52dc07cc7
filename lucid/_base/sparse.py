"""The gradient of a table of which only some rows were used."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number

__all__ = ["SparseGradient", "densified", "zeroed"]


class SparseGradient:
    """A gradient of `shape` (n, width) that holds `values[i]` in row `rows[i]`, and else zeros.

    `rows` rise strictly. `np.asarray` makes it dense. It stays sparse when multiplied or divided
    by a number, raised to a positive power, or added to or taken from another. With an array it
    gives an array.
    """

    def __init__(self, rows: ArrayLike, values: ArrayLike, shape: tuple[int, ...]) -> None:
        rows, values = np.asarray(rows), np.asarray(values)
        if len(shape) != 2:
            raise ValueError(f"shape must be (n, width), got {shape}")
        self.shape = tuple(check_int("shape", size, 0) for size in shape)
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise ValueError(f"rows must be a vector of integers, got {rows.dtype} {rows.shape}")
        if rows.size and (rows[0] < 0 or rows[-1] >= shape[0] or (rows[1:] <= rows[:-1]).any()):
            raise ValueError(f"rows must rise strictly within 0 to {shape[0] - 1}, got {rows}")
        if values.shape != (len(rows), shape[1]) or values.dtype.kind not in "fc":
            raise ValueError(
                f"values must be floats of shape {(len(rows), shape[1])}, "
                f"got {values.dtype} of shape {values.shape}"
            )
        self.rows: Array = rows.astype(np.int64, copy=False)
        self.values: Array = values

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The dtype of the values."""
        return self.values.dtype

    @staticmethod
    def _unchecked(rows: Array, values: Array, shape: tuple[int, ...]) -> SparseGradient:
        made = object.__new__(SparseGradient)
        made.rows, made.values, made.shape = rows, values, shape
        return made

    def _with(self, values: Array) -> SparseGradient:
        return self._unchecked(self.rows, values, self.shape)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> SparseGradient:
        """Return it with values of another dtype."""
        if not copy and self.values.dtype == dtype:
            return self
        with np.errstate(over="ignore"):
            return self._with(self.values.astype(dtype))

    def copy(self) -> SparseGradient:
        """Return a copy that shares no memory."""
        return SparseGradient(self.rows.copy(), self.values.copy(), self.shape)

    def sum(self, *arguments: Any, **options: Any) -> Any:
        """Return the sum of all values, or with NumPy's arguments what the dense array would."""
        is_whole = all(option is None for option in (*arguments, *options.values()))
        return self.values.sum() if is_whole else np.asarray(self).sum(*arguments, **options)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a sparse gradient cannot be made dense without a copy")
        dense = np.zeros(self.shape, dtype or self.dtype)
        dense[self.rows] = self.values
        return dense

    @np.errstate(all="ignore")
    def __add__(self, other: SparseGradient | Array | float) -> SparseGradient | Array:
        if not isinstance(other, SparseGradient):
            return np.asarray(self) + other
        if other.shape != self.shape:
            raise ValueError(f"both gradients must have shape {self.shape}, got {other.shape}")
        rows = np.union1d(self.rows, other.rows)
        values = np.zeros((len(rows), self.shape[1]), np.result_type(self.values, other.values))
        values[rows.searchsorted(self.rows)] = self.values
        values[rows.searchsorted(other.rows)] += other.values
        return SparseGradient(rows, values, self.shape)

    def __radd__(self, other: float | Array) -> SparseGradient | Array:
        return self.copy() if isinstance(other, int) and not other else self + other  # For `sum`.

    def __sub__(self, other: SparseGradient | Array) -> SparseGradient | Array:
        return self + -other if isinstance(other, SparseGradient) else np.asarray(self) - other

    @np.errstate(all="ignore")
    def __mul__(self, factor: float | Array) -> SparseGradient | Array:
        # Such as a coefficient that was computed from `clip_grad_norm`'s result.
        number = factor.item() if getattr(factor, "shape", None) == () else factor  # type: ignore[union-attr]
        if isinstance(number, Real):
            return self._with(self.values * float(number))
        return np.asarray(self) * factor

    __rmul__ = __mul__

    @np.errstate(all="ignore")
    def __truediv__(self, divisor: float | Array) -> SparseGradient | Array:
        if np.ndim(divisor):
            return np.asarray(self) / divisor
        return self._with(self.values / float(divisor))

    @np.errstate(all="ignore")
    def __pow__(self, exponent: float) -> SparseGradient:
        return self._with(self.values ** check_number("exponent", exponent, 0, open_low=True))

    def __abs__(self) -> SparseGradient:
        return self._with(abs(self.values))

    def __neg__(self) -> SparseGradient:
        return self._with(-self.values)

    def __repr__(self) -> str:
        return f"SparseGradient({len(self.rows)} rows of {self.shape}, dtype={self.dtype})"


def densified(grad: SparseGradient | Array) -> Array:
    """The gradient as an array. A dense one stays where it is."""
    return np.asarray(grad) if isinstance(grad, SparseGradient) else grad


def zeroed(grad: object, like: Array) -> SparseGradient | Array:
    """Zeros like an array, and sparse if `grad` is."""
    if isinstance(grad, SparseGradient):
        return SparseGradient(grad.rows[:0].copy(), grad.values[:0].copy(), grad.shape)
    return np.zeros_like(like)
