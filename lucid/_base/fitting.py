"""Whether values keep their meaning in another dtype."""

from numbers import Number
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import DeviceArray

__all__ = ["check_fill", "check_fit", "fitted"]


def _always_fits(own: np.dtype[Any], dtype: np.dtype[Any], overflows: bool) -> bool:
    return np.can_cast(own, dtype) or (
        overflows and np.can_cast(own, dtype, "same_kind") and dtype.kind in "fc"
    )


def _misfits(
    array: Array, dtype: np.dtype[Any], rounds: bool = False, overflows: bool = False
) -> Array:
    """The values that would change by more than a float's rounding."""
    if _always_fits(array.dtype, dtype, overflows):
        return np.empty(0)
    changed = np.asarray(array.imag != 0) if dtype.kind != "c" else np.False_
    if dtype.kind in "fc":
        if not overflows:
            with np.errstate(all="ignore"):
                narrow = (array if dtype.kind == "c" else array.real).astype(dtype)
                changed = changed | (np.isinf(narrow) & (abs(array) < np.inf))
        return array[np.broadcast_to(changed, array.shape)]
    real = whole = array.real
    if real.dtype.kind == "f":
        whole = np.trunc(real, dtype=np.float64)
        changed = changed if rounds else changed | (whole != real)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return array[changed | ~np.asarray((whole >= low) & (whole < high + 1))]


def check_fit(
    name: str, values: object, dtype: np.dtype[Any], *, rounds: bool = False, overflows: bool = True
) -> None:
    """Refuse values that would wrap around in `dtype`, or lose a fraction or an imaginary part.

    With `rounds`, a fraction may go. With `overflows`, a float may become infinite, as the fill of
    a mask may. Anything fits `bool`, as true or false.
    """
    if dtype.kind == "b" or (overflows and dtype.kind in "fc" and type(values) in (int, float)):
        return
    if type(values) is np.ndarray and values.dtype is dtype:
        return
    if isinstance(values, DeviceArray) and _always_fits(values.dtype, dtype, overflows):
        return
    misfits = _misfits(np.asarray(values), dtype, rounds, overflows)
    if misfits.size:
        raise ValueError(f"{name} must fit dtype {dtype}, got {misfits[0]}")


def check_fill(name: str, value: Any, dtype: np.dtype[Any]) -> Any:
    """Return `value`, if it is one number that `dtype` can hold. Only a float may be rounded."""
    if type(value) in (int, float) and value in (0, 1):
        return value
    if not isinstance(value, Number | np.bool_):
        raise TypeError(f"{name} must be a number, got {value!r}")
    array = np.asarray(value)
    try:
        fits = not _misfits(array.astype(float) if array.dtype == object else array, dtype).size
    except OverflowError:
        fits = False
    if not fits:
        raise ValueError(f"{name} must be a number that {dtype} can hold, got {value!r}")
    return array.real.item() if array.dtype.kind == "c" != dtype.kind else value


def fitted(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return saved values in `dtype`. A float may be rounded; any other change is a ValueError."""
    misfits = _misfits(array, dtype)
    if misfits.size:
        raise ValueError(f"must hold values that fit {dtype}, got {misfits[0]}")
    return (
        array
        if array.dtype == dtype
        else (array if dtype.kind == "c" else array.real).astype(dtype)
    )
