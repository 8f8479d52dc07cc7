"""The four formats in which a frozen model keeps its weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable

import numpy as np

from lucid._base.arrays import Array
from lucid._kernels import PackedMatrix

__all__ = ["FORMATS", "Weight"]

# NumPy has no bfloat16, so its bits stand for it.
FORMATS: dict[str, np.dtype[np.generic]] = {
    "float32": np.dtype(np.float32),
    "bfloat16": np.dtype(np.uint16),
    "float16": np.dtype(np.float16),
    "int8": np.dtype(np.int8),
}
_FLOAT32 = FORMATS["float32"]
# With fewer rows, the columns' scales and centers would add over 3% of a float32 matrix.
_BALANCED_ROWS = 64


def _bfloat16_bits(values: Array) -> Array:
    """To the nearest, ties to even. A NaN stays one, even if only its low bits are set."""
    bits = values.view(np.uint32)
    nearest = bits + (0x7FFF + (bits >> 16 & 1))
    return (np.where(np.isnan(values), bits | 0x400000, nearest) >> 16).astype(np.uint16)


def _norms(matrix: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64))


def _column_statistics(matrix: Array) -> tuple[Array, Array] | None:
    """A scale and a center for each column, unless the columns are alike already.

    Trained models pair their largest activations with columns that hardly vary. One scale for a
    whole row would round those columns away, and the activations would magnify the error.
    """
    norms, centers = _norms(matrix), matrix.mean(0, np.float64)
    # A row much smaller than the centers, such as padding's, would be lost in them.
    if len(matrix) < _BALANCED_ROWS or 2 * norms.min() < np.linalg.norm(centers):
        centers[:] = 0
    rows = matrix - centers.astype(_FLOAT32)
    rows /= np.where(norms > 0, norms, 1).astype(_FLOAT32)[:, None]
    spreads = _norms(rows.T)
    by_chance = 1.25 + 8 / math.sqrt(len(matrix))
    if len(matrix) < _BALANCED_ROWS or spreads.max() <= by_chance * spreads.min():
        return None
    scales = np.maximum(spreads / spreads.max(), 2.0**-10)
    return scales.astype(_FLOAT32), centers.astype(_FLOAT32)


def _largest_sizes(matrix: Array) -> Array:
    return np.maximum(matrix.max(1, initial=0), -matrix.min(1, initial=0))


def _quantized(name: str, values: Array, row_axes: int, in_products: bool) -> Weight:
    matrix = values.reshape(math.prod(values.shape[:row_axes]), -1)
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite for int8, got {matrix[~np.isfinite(matrix)][0]}")
    columns = _column_statistics(matrix)
    if columns is not None:
        matrix = (matrix - columns[1]) / columns[0]
    scales = _largest_sizes(matrix) / 127
    if in_products:
        # With a pair's sum in range too, AVX2 adds its two products in 16 bits and cannot saturate.
        halves = matrix[:, :-1:2] / 2
        halves += matrix[:, 1::2] / 2
        scales = np.maximum(scales, _largest_sizes(halves) / 63.5)
    integers = matrix / np.maximum(scales, np.finfo(np.float32).tiny)[:, None]
    integers = np.rint(integers, integers).astype(np.int8)
    return Weight(
        integers.reshape(values.shape), scales.reshape(values.shape[:row_axes]), *columns or ()
    )


class Weight:
    """An array with an output to each row, in one of the `FORMATS`.

    An int8 value stands for `centers[column] + input_scales[column] * scales[row] * value`. The
    rows are the first axes, as many as `scales` has. The columns' two vectors may be None.
    """

    def __init__(
        self,
        values: Array,
        scales: Array | None = None,
        input_scales: Array | None = None,
        centers: Array | None = None,
    ) -> None:
        if values.dtype not in FORMATS.values() or values.ndim < 2 or not values.size:
            raise ValueError(
                f"a weight must have 2 or more axes, none empty, in one of {list(FORMATS)}, "
                f"got {values.dtype} of shape {values.shape}"
            )
        row_axes = min(max(getattr(scales, "ndim", 1), 1), values.ndim - 1)
        self._columns = math.prod(values.shape[row_axes:])
        rows, columns = (_FLOAT32, values.shape[:row_axes]), (_FLOAT32, (self._columns,))
        found = [x if x is None else (x.dtype, x.shape) for x in (scales, input_scales, centers)]
        allowed = [[rows, None, None], [rows, columns, columns]]
        if found not in (allowed if values.dtype == np.int8 else [[None] * 3]):
            raise ValueError(
                f"the scales {found} do not fit {values.dtype} of shape {values.shape}"
            )
        self.shape, self.dtype = values.shape, values.dtype
        self.scales, self.input_scales, self.centers = scales, input_scales, centers
        self._values: Array | None = values
        self._forms: dict[Hashable, object] = {}
        # A packed copy that can stand in for the values, and the place of each row in it.
        self._copy: tuple[PackedMatrix, Array | None] | None = None

    @classmethod
    def of(
        cls,
        name: str,
        values: Array,
        weight_format: str,
        row_axes: int = 1,
        in_products: bool = True,
    ) -> Weight:
        """A copy of the values, rounded to the format. Only one `in_products` can be `packed`."""
        if weight_format == "int8":
            return _quantized(name, np.ascontiguousarray(values, _FLOAT32), row_axes, in_products)
        if weight_format == "bfloat16":
            return cls(_bfloat16_bits(np.ascontiguousarray(values, _FLOAT32)))
        with np.errstate(over="ignore"):
            rounded = np.array(values, FORMATS[weight_format], order="C")
        if (
            rounded.itemsize < values.itemsize
            and (lost := np.isinf(rounded) != np.isinf(values)).any()
        ):
            raise ValueError(f"{name} must fit {weight_format}, got {values[lost][0]}")
        return cls(rounded)

    def stored(self, rows: Array | None = None) -> Array:
        """The values as they were given, or those of some rows that exist."""
        if self._values is not None:
            return self._values if rows is None else self._values.take(rows, 0)
        assert self._copy is not None
        matrix, places = self._copy
        rows = np.arange(self.shape[0]) if rows is None else rows
        return matrix.rows(rows if places is None else places[rows])

    def widened(self, rows: Array | None = None) -> Array:
        """What the values stand for in float32, or those of some rows of a matrix."""
        values = self.stored(rows)
        if self.dtype == FORMATS["bfloat16"]:
            return np.left_shift(values, 16, dtype=np.uint32).view(_FLOAT32)
        wide = values.astype(_FLOAT32, copy=False)
        if self.scales is not None:
            matrix = wide.reshape(-1, self._columns)
            matrix *= (self.scales if rows is None else self.scales.take(rows)).reshape(-1, 1)
            if self.centers is not None:
                matrix *= self.input_scales
                matrix += self.centers
        return wide

    def form(self, key: Hashable, make: Callable[[], object]) -> object:
        """`make()`, once for all the layers that ask with this key."""
        if key not in self._forms:
            self._forms[key] = make()
        return self._forms[key]

    def packed(self, order: Array | None = None) -> PackedMatrix:
        """A matrix for products, with its rows in this order. It replaces the plain values."""

        def pack() -> PackedMatrix:
            scales = self.scales if order is None or self.scales is None else self.scales[order]
            matrix = PackedMatrix(self.stored(order), scales, self.input_scales, self.centers)
            self._copy, self._values = (matrix, None if order is None else order.argsort()), None
            return matrix

        matrix = self.form(None if order is None else order.tobytes(), pack)
        assert isinstance(matrix, PackedMatrix)
        return matrix
