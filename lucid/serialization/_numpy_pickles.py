"""Builders for pickled NumPy arrays and scalars.

NumPy's own would trust the file, and can be made to take its bytes for pointers.
"""

import re
import sys
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid.serialization._source import FormatError, check_shape
from lucid.serialization._unpickler import Blob, Deferred, as_blob

__all__ = ["NUMPY_BUILDERS"]


class _Dtype(Deferred):
    def __init__(self, code: Any, *flags: Any) -> None:
        if not re.fullmatch(r"[biufcSU][0-9]{1,6}", code):
            raise FormatError(f"it holds an array of {code[:20]!r}, not of numbers or text")
        self.dtype = np.dtype(code)

    def set_state(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(">" if state[1] == ">" else "<")

    def make(self) -> np.dtype[Any]:
        return self.dtype


def _from_buffer(blob: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Array:
    blob = as_blob(blob)
    if type(blob) is not Blob or type(dtype) is not _Dtype or order not in ("C", "F", "K"):
        raise FormatError("it holds a damaged array")
    # Python keeps one object for each single byte, so unrelated arrays can arrive sharing one.
    data = blob.data.copy() if blob.data.size <= 1 else blob.data
    if dtype.dtype.kind == "U":
        code_points = data.view(f"{dtype.dtype.byteorder}u4")
        if code_points.max(initial=0) > sys.maxunicode:
            raise FormatError("it holds damaged text")
    array = data.view(dtype.dtype).reshape(check_shape(shape), order="F" if order == "F" else "C")
    return array if axes is None else array.transpose(check_shape(axes))


class _Reconstructed(Deferred):
    """An array in NumPy's older spelling: it is made empty and then given its contents."""

    def __init__(self, *placeholders: Any) -> None:
        self._array: Array | None = None

    def set_state(self, state: Any) -> None:
        _version, shape, dtype, is_fortran, blob = state
        self._array = _from_buffer(blob, dtype, shape, "F" if is_fortran else "C")

    def make(self) -> Any:
        return super().make() if self._array is None else self._array


def _scalar(dtype: Any, blob: Any = None) -> Any:
    if type(dtype) is _Dtype and dtype.dtype.itemsize == 0:
        return dtype.dtype.type()  # An empty string has no bytes to view.
    return _from_buffer(blob, dtype, (), "C")[()]


NUMPY_BUILDERS = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": Deferred(),
    "numpy._core.numeric._frombuffer": _from_buffer,
    "numpy._core.multiarray._reconstruct": _Reconstructed,
    "numpy._core.multiarray.scalar": _scalar,
}
