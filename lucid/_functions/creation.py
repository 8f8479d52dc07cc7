"""Functions that make tensors. Floats get the default dtype unless `dtype` says otherwise."""

from __future__ import annotations

from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, copy_into
from lucid._base.arrays import empty_like as empty_array_like
from lucid._base.axes import Sizes, check_shape, unpacked
from lucid._base.checks import check_int, check_number
from lucid._base.dtypes import DTypeLike, check_device, numpy_dtype
from lucid._ops import indexing
from lucid._tensor import Tensor, apply, as_tensor


def _dtype_or(default: Any, dtype: DTypeLike | None) -> np.dtype[Any]:
    return numpy_dtype(default if dtype is None else dtype)


def _blank(shape: Sizes, dtype: DTypeLike | None) -> Array:
    return _kernels.empty(check_shape(shape), _dtype_or(float, dtype))


def _blank_like(a: Any, dtype: DTypeLike | None) -> Array:
    model = as_tensor("a", a).data
    return empty_array_like(model, None if dtype is None else numpy_dtype(dtype, model.dtype))


def _number(name: str, value: Any) -> Any:
    """A real Python number, from one of NumPy's or a tensor of one element too."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        value = value.item()
    check_number(name, value, open_low=True, open_high=True)
    return value


def tensor(
    data: Any,
    requires_grad: bool = False,
    keep_grad: bool = False,
    dtype: DTypeLike | None = None,
    device: str = "cpu",
) -> Tensor:
    """Make a tensor from a number, nested lists or an array, whose memory it then shares."""
    return Tensor(data, requires_grad, keep_grad, dtype, device)


def to_tensor(
    a: Any,
    requires_grad: bool = False,
    keep_grad: bool = False,
    dtype: DTypeLike | None = None,
    device: str = "cpu",
) -> Tensor:
    """Another name for `tensor`."""
    return Tensor(a, requires_grad, keep_grad, dtype, device)


def empty(
    *args: Any,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
) -> Tensor:
    """Make a tensor of uninitialised values, as `empty(2, 3)` or `empty((2, 3))`."""
    return Tensor(_blank(unpacked(args), dtype), requires_grad, keep_grad, device=device)


def empty_like(
    a: Any,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Make a tensor of uninitialised values with the shape, dtype and memory layout of `a`."""
    return Tensor(_blank_like(a, dtype), requires_grad, keep_grad, device=device)


def zeros(
    *args: Any,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
) -> Tensor:
    """Make a tensor of zeros, as `zeros(2, 3)` or `zeros((2, 3))`."""
    return Tensor(
        copy_into(_blank(unpacked(args), dtype), 0), requires_grad, keep_grad, device=device
    )


def zeros_like(
    a: Any,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Make a tensor of zeros with the shape, dtype and memory layout of `a`."""
    return Tensor(copy_into(_blank_like(a, dtype), 0), requires_grad, keep_grad, device=device)


def ones(
    *args: Any,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
) -> Tensor:
    """Make a tensor of ones, as `ones(2, 3)` or `ones((2, 3))`."""
    return Tensor(
        copy_into(_blank(unpacked(args), dtype), 1), requires_grad, keep_grad, device=device
    )


def ones_like(
    a: Any,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Make a tensor of ones with the shape, dtype and memory layout of `a`."""
    return Tensor(copy_into(_blank_like(a, dtype), 1), requires_grad, keep_grad, device=device)


def full(
    shape: Sizes,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
) -> Tensor:
    """Make a tensor filled with one value, whose type sets the default dtype."""
    if isinstance(fill_value, np.generic):
        fill_value = fill_value.item()
    value = Tensor(fill_value, requires_grad, dtype=dtype).data
    return Tensor(
        copy_into(_blank(shape, value.dtype), value), requires_grad, keep_grad, device=device
    )


def full_like(
    a: Any,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Make a tensor filled with one value, with the shape, dtype and memory layout of `a`."""
    blank = _blank_like(a, dtype)
    values = copy_into(blank, Tensor(fill_value, dtype=blank.dtype).data)
    return Tensor(values, requires_grad, keep_grad, device=device)


def arange(
    *args: Any,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
) -> Tensor:
    """Count as `arange(stop)` or `arange(start, stop[, step])`. Integers give int64."""
    if not 1 <= len(args) <= 3:
        raise TypeError(f"arange takes 1 to 3 numbers, got {len(args)}")
    numbers = [_number("each of start, stop and step", value) for value in args]
    if numbers[2:] == [0]:
        raise ValueError("step must not be zero")
    values = np.arange(*numbers)
    kind = float if requires_grad or values.dtype.kind == "f" else int
    return Tensor(values, requires_grad, keep_grad, _dtype_or(kind, dtype), device)


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
) -> Tensor:
    """Make `num` evenly spaced values from `start` to `stop`, both included."""
    values = np.linspace(_number("start", start), _number("stop", stop), check_int("num", num, 0))
    return Tensor(values, requires_grad, keep_grad, _dtype_or(float, dtype), device)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
) -> Tensor:
    """Make an (N, M) matrix with ones on the diagonal `k` places above the main one."""
    rows, columns = check_int("N", N, 0), check_int("M", N if M is None else M, 0)
    values = np.eye(rows, columns, check_int("k", k), _dtype_or(float, dtype))
    return Tensor(values, requires_grad, keep_grad, device=device)


def diag(
    v: Any,
    k: int = 0,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Put a vector on the `k`-th diagonal of a new matrix, or copy that diagonal of a matrix."""
    check_device(device)
    v, k = as_tensor("v", v), check_int("k", k)
    if v.ndim not in (1, 2):
        raise ValueError(f"v must have 1 or 2 axes, got shape {v.shape}")
    if dtype is not None or (requires_grad and v.data.dtype.kind not in "fc"):
        v = v.astype(float if dtype is None else dtype)
    if v.ndim == 2:
        out = v.diagonal(k).clone()
    else:
        steps, matrix = np.arange(len(v)), np.zeros((len(v) + abs(k),) * 2, v.data.dtype)
        out = apply(indexing.setitem, matrix, v, index=(steps + max(-k, 0), steps + max(k, 0)))
    out.keep_grad = keep_grad
    return out.requires_grad_(requires_grad or out.requires_grad)
