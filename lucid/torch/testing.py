"""Comparing results in tests."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lucid.torch._errors import missing_from, refuse
from lucid.torch._tensor import Tensor

__all__ = ["assert_close"]

# The default (rtol, atol) by the bytes of a real number.
_TOLERANCES = {2: (1e-3, 1e-5), 4: (1.3e-6, 1e-5), 8: (1e-7, 1e-7)}


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _check_nested(actual: Any, expected: Any, check: Callable[[Any, Any], None]) -> None:
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            raise AssertionError(f"the keys differ: {list(actual)} and {list(expected)}")
        for key in actual:
            _check_nested(actual[key], expected[key], check)
    elif _is_list(actual) and _is_list(expected):
        if len(actual) != len(expected):
            raise AssertionError(f"the lengths differ: {len(actual)} and {len(expected)}")
        for pair in zip(actual, expected, strict=True):
            _check_nested(*pair, check)
    elif isinstance(actual, Tensor) != isinstance(expected, Tensor):
        raise TypeError(f"cannot compare a {type(actual)} with a {type(expected)}")
    elif actual is not None or expected is not None:
        check(actual, expected)


def _default_tolerances(values: np.ndarray) -> tuple[float, float]:
    return _TOLERANCES[values.real.itemsize] if values.dtype.kind in "fc" else (0.0, 0.0)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise an AssertionError unless `abs(actual - expected) <= atol + rtol * abs(expected)`.

    Both may be tensors, arrays or numbers, or lists and dicts of them. The default tolerances
    depend on the dtype.
    """
    refuse("assert_close", allow_subclasses=not allow_subclasses, check_stride=check_stride)
    if (rtol is None) != (atol is None):
        raise ValueError(f"give both of rtol and atol or neither, got {rtol} and {atol}")

    def check(first: Any, second: Any) -> None:
        devices = {x.device for x in (first, second) if isinstance(x, Tensor)}
        if check_device and len(devices) > 1:
            raise AssertionError(f"the devices differ: {first.device} and {second.device}")
        a, b = (np.asarray(x._lucid.data if isinstance(x, Tensor) else x) for x in (first, second))
        if a.shape != b.shape:
            raise AssertionError(f"the shapes differ: {a.shape} and {b.shape}")
        if check_dtype and a.dtype != b.dtype and not isinstance(first, int | float | complex):
            raise AssertionError(f"the dtypes differ: {a.dtype} and {b.dtype}")
        tolerances = max(map(_default_tolerances, (a, b))) if rtol is None else (rtol, atol or 0)
        close = (a == b) | (np.isclose(a, b, *tolerances, equal_nan) if any(tolerances) else False)
        close |= equal_nan & (a != a) & (b != b)
        if not close.all():
            gap = np.abs(a[~close].astype(complex) - b[~close]).max()
            raise AssertionError(
                f"{np.sum(~close)} of {a.size} elements are not close: they differ by up to {gap}, "
                f"with (rtol, atol) = {tolerances}"
            )

    try:
        _check_nested(actual, expected, check)
    except AssertionError as error:
        if msg is None:
            raise
        raise AssertionError(msg(str(error)) if callable(msg) else msg) from None


__getattr__ = missing_from("torch.testing")
