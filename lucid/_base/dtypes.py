"""Data types, and the rules for mixing them."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

__all__ = [
    "DTypeLike",
    "Numeric",
    "compute_dtype",
    "default_float",
    "floating",
    "get_default_dtype",
    "numpy_dtype",
    "public_dtype",
    "result_dtype",
    "set_default_dtype",
]

_BOOL, _INT64 = np.dtype(np.bool_), np.dtype(np.int64)
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_default_float: np.dtype[Any] = _FLOAT32

_WIDTHS = {int: (8, 16, 32, 64), float: (16, 32, 64), complex: (64, 128)}
_BASES = {"i": int, "u": int, "f": float, "c": complex}
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


class Numeric:
    """A numeric dtype: `int`, `float` or `complex`, and a width in bits.

    With `bits=None` it equals every width of its kind, and makes tensors of the default width.
    NumPy accepts it wherever it takes a dtype.
    """

    __slots__ = ("base_dtype", "bits", "signed")

    def __init__(self, base_dtype: type, bits: int | None, *, signed: bool = True) -> None:
        if base_dtype not in _WIDTHS:
            raise TypeError(f"base_dtype must be int, float or complex, got {base_dtype!r}")
        if bits is not None and bits not in _WIDTHS[base_dtype]:
            raise ValueError(f"bits must be None or one of {_WIDTHS[base_dtype]}, got {bits!r}")
        if not signed and (base_dtype is not int or bits is None):
            raise ValueError("signed=False needs base_dtype=int and a number of bits")
        self.base_dtype, self.bits, self.signed = base_dtype, bits, signed

    @property
    def is_bit_free(self) -> bool:
        """Whether this stands for any width."""
        return self.bits is None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of tensors made with this one."""
        if self.bits is None:
            return _default_of(self.base_dtype)
        return np.dtype(str(self).lower())

    def __eq__(self, other: object) -> bool:
        if other is int or other is float or other is complex:
            return self.base_dtype is other
        if not isinstance(other, Numeric):
            if not isinstance(other, np.dtype | type | str):
                return NotImplemented
            try:
                other = public_dtype(numpy_dtype(other))
            except TypeError:
                return False
        if not isinstance(other, Numeric) or self.base_dtype is not other.base_dtype:
            return False
        if self.bits is None or other.bits is None:
            return True
        return (self.bits, self.signed) == (other.bits, other.signed)

    def __hash__(self) -> int:
        return hash(self.base_dtype)

    def __str__(self) -> str:
        return f"{'' if self.signed else 'U'}{self.base_dtype.__name__.title()}{self.bits or ''}"

    def __repr__(self) -> str:
        return f"lucid.{self}"


DTypeLike: TypeAlias = Numeric | type | np.dtype[Any] | str

_PUBLIC: dict[np.dtype[Any], Any] = {_BOOL: bool} | {
    numeric.dtype: numeric
    for numeric in [Numeric(base, bits) for base in _WIDTHS for bits in _WIDTHS[base]]
    + [Numeric(int, bits, signed=False) for bits in _WIDTHS[int]]
}
_CANONICAL = {dtype: dtype for dtype in _PUBLIC}


def public_dtype(dtype: Any) -> Any:
    """The `Numeric`, or `bool`, that stands for a NumPy dtype."""
    return _PUBLIC.get(dtype) or _PUBLIC[np.dtype(dtype).newbyteorder("=")]


Int, Float, Complex = Numeric(int, None), Numeric(float, None), Numeric(complex, None)
UInt8: Numeric = public_dtype("uint8")
Int8: Numeric = public_dtype("int8")
Int16: Numeric = public_dtype("int16")
Int32: Numeric = public_dtype("int32")
Int64: Numeric = public_dtype("int64")
Float16: Numeric = public_dtype("float16")
Float32: Numeric = public_dtype("float32")
Float64: Numeric = public_dtype("float64")
Complex64: Numeric = public_dtype("complex64")
Complex128: Numeric = public_dtype("complex128")
# The usual ways to name a dtype, by identity, since `Numeric` is slow to compare.
_USUAL = {id(name): dtype for dtype, own in _PUBLIC.items() for name in (dtype, dtype.type, own)}
Char, Short, Long, Half, Double = Int8, Int16, Int64, Float16, Float64


def _default_of(base: type) -> np.dtype[Any]:
    if base is complex:
        return np.promote_types(_default_float, np.complex64)
    return _default_float if base is float else _INT64 if base is int else _BOOL


def numpy_dtype(dtype: Any, current: np.dtype[Any] | None = None) -> np.dtype[Any]:
    """The NumPy dtype for a `dtype` argument. One of any width keeps `current`, if that fits."""
    if (usual := _USUAL.get(id(dtype))) is not None:
        return usual
    base = dtype.base_dtype if isinstance(dtype, Numeric) and dtype.bits is None else dtype
    if base is int or base is float or base is complex:
        fits = current is not None and _BASES.get(current.kind) is base
        return current if current is not None and fits else _default_of(base)
    try:
        found = None if dtype is None else np.dtype(dtype).newbyteorder("=")
    except (TypeError, ValueError):
        found = None
    if found is None or found not in _PUBLIC:
        raise TypeError(f"dtype must be bool or a numeric type like lucid.Float32, got {dtype!r}")
    # The canonical object, so that dtypes can be compared by identity.
    return _CANONICAL[found]


def default_float() -> np.dtype[Any]:
    """The NumPy dtype of new float tensors."""
    return _default_float


def get_default_dtype() -> Numeric:
    """Return the dtype of new float tensors."""
    return _PUBLIC[_default_float]


def set_default_dtype(dtype: DTypeLike) -> None:
    """Set the dtype that Python floats, `zeros`, `randn`, new layers and the like get."""
    global _default_float
    chosen = numpy_dtype(dtype)
    if chosen.kind != "f":
        raise TypeError(f"dtype must be a float type, got {dtype!r}")
    _default_float = chosen


def compute_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The precision in which kernels work on values of `dtype`; float16 is only for storage."""
    if dtype.kind != "f":
        dtype = _default_float
    return _FLOAT64 if dtype.itemsize >= 8 else _FLOAT32


def floating(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype of a result that need not be whole, such as a quotient, for inputs of `dtype`."""
    return dtype if dtype.kind in "fc" else _default_float


def _mixed(a: np.dtype[Any], b: np.dtype[Any]) -> np.dtype[Any]:
    lower, higher = sorted((a, b), key=lambda dtype: _RANKS[dtype.kind])
    return higher if lower.kind in "biu" and higher.kind in "fc" else np.promote_types(a, b)


def result_dtype(operands: Iterable[Any]) -> np.dtype[Any]:
    """The dtype in which arrays and Python numbers combine.

    The kinds rank as bool, int, float, complex. Arrays with axes come first, then 0-d arrays,
    then numbers, and a later group counts only if its kind ranks higher.
    """
    return _combined(
        *[
            (int(not x.ndim), x.dtype) if hasattr(x, "dtype") else (2, _default_of(x.__class__))
            for x in operands
        ]
    )


@functools.lru_cache(maxsize=256)
def _combined(*grouped: tuple[int, np.dtype[Any]]) -> np.dtype[Any]:
    groups: dict[int, np.dtype[Any]] = {}
    for group, dtype in grouped:
        held = groups.get(group, dtype)
        groups[group] = dtype if held is dtype else _mixed(held, dtype)
    result, *weaker = [groups[group] for group in sorted(groups)]
    for dtype in weaker:
        if result.kind == "f" and dtype.kind == "c":
            result = np.promote_types(result, np.complex64)
        elif _RANKS[dtype.kind] > _RANKS[result.kind]:
            result = dtype
    return result
