"""Functions that make tensors. Floats get the default dtype unless `dtype` says otherwise."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.arrays import empty_like as empty_array_like
from lucid._base.axes import Sizes, check_shape, unpacked
from lucid._base.checks import (
    TracedNumber,
    check_array,
    check_int,
    check_number,
    check_optional_flag,
)
from lucid._base.devices import OWN_DEVICE
from lucid._base.dtypes import DTypeLike, numpy_dtype
from lucid._base.fitting import check_fit
from lucid._base.modes import grad_enabled, modes
from lucid._engine import warn_user, wrap
from lucid._ops import indexing, unary
from lucid._tensor import Tensor, apply, as_tensor
from lucid._tensor.coercion import to_array
from lucid._tensor.fields import Operand


def _dtype_or(default: type, dtype: DTypeLike | None) -> np.dtype[Any]:
    return numpy_dtype(default if dtype is None else dtype)


def _filled(shape: Sizes, value: Tensor | int, dtype: DTypeLike | None) -> Tensor:
    return apply(unary.full, value, shape=check_shape(shape), dtype=_dtype_or(float, dtype))


def _dtype_like(model: Tensor, dtype: DTypeLike | None) -> np.dtype[Any]:
    return model.data.dtype if dtype is None else numpy_dtype(dtype, model.data.dtype)


def _filled_like(a: Operand | ArrayLike, value: Tensor | int, dtype: DTypeLike | None) -> Tensor:
    model = as_tensor("a", a)
    return apply(unary.full_like, model, value, dtype=_dtype_like(model, dtype))


def _fill_value(value: Operand, dtype: DTypeLike | None, floats: bool = False) -> Tensor:
    """The value in the dtype, if it fits."""
    is_small = (type(value) is int or type(value) is float) and abs(value) < 1000
    if is_small and getattr(dtype, "kind", "") == "f":
        return wrap(np.array(value, dtype))
    if isinstance(value, TracedNumber):
        return wrap(to_array("fill_value", value, dtype, floats))
    given = value if isinstance(value, Tensor) else check_array("fill_value", value)
    if isinstance(given, Tensor):
        if given.requires_grad and grad_enabled():
            warn_user("no gradient flows to fill_value; use its broadcast_to(), or detach() it")
        fill, exact = given if dtype is None else given.astype(dtype), given.data
    else:
        fill, exact = wrap(to_array("fill_value", value, dtype, floats)), given
    check_fit("fill_value", exact, fill.data.dtype, overflows=False)
    return fill


def _are_traced(numbers: Iterable[object]) -> bool:
    """Whether one comes from a free size, so that the new tensor has to be the result of ops."""
    return any(isinstance(number, TracedNumber) for number in numbers)


def _counted(name: str, values: Array, dtype: np.dtype[Any]) -> Tensor:
    check_fit(name, values[[0, -1]] if values.size else values, dtype, rounds=True)
    return wrap(cast(values, dtype))


def _number(name: str, value: Any) -> Any:
    """A real Python number, from one of NumPy's or a tensor of one element too."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        if isinstance(value, Tensor) and value.requires_grad and grad_enabled():
            warn_user(f"no gradient flows to {name}; compute with ops, or detach() it")
        value = value.item()
    check_number(name, value, open_low=True, open_high=True)
    return value


def tensor(
    data: Operand | ArrayLike,
    requires_grad: bool = False,
    keep_grad: bool = False,
    dtype: DTypeLike | None = None,
    device: str = OWN_DEVICE,
) -> Tensor:
    """Make a tensor from a number, nested lists or an array, whose memory it then shares."""
    return Tensor(data, requires_grad, keep_grad, dtype, device)


def to_tensor(
    a: Operand | ArrayLike,
    requires_grad: bool = False,
    keep_grad: bool = False,
    dtype: DTypeLike | None = None,
    device: str = OWN_DEVICE,
) -> Tensor:
    """Another name for `tensor`."""
    return Tensor(a, requires_grad, keep_grad, dtype, device)


def empty(
    *args: Sizes,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
) -> Tensor:
    """Make a tensor of uninitialised values, as `empty(2, 3)` or `empty((2, 3))`."""
    shape = check_shape(unpacked(args))
    if modes.watchers and _are_traced(shape):
        return _filled(shape, 0, dtype)._configured(requires_grad, keep_grad, device)
    values = _kernels.empty(shape, _dtype_or(float, dtype))
    return Tensor(values, requires_grad, keep_grad, device=device)


def empty_like(
    a: Operand | ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Make a tensor of uninitialised values with the shape, dtype and memory layout of `a`."""
    model = as_tensor("a", a)
    if model.is_gpu() or (modes.watchers and _are_traced(model.shape)):
        return _filled_like(model, 0, dtype)._configured(requires_grad, keep_grad, device)
    values = empty_array_like(model.data, _dtype_like(model, dtype))
    return Tensor(values, requires_grad, keep_grad, device=device)


def zeros(
    *args: Sizes,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
) -> Tensor:
    """Make a tensor of zeros, as `zeros(2, 3)` or `zeros((2, 3))`."""
    return _filled(unpacked(args), 0, dtype)._configured(requires_grad, keep_grad, device)


def zeros_like(
    a: Operand | ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Make a tensor of zeros with the shape, dtype and memory layout of `a`."""
    return _filled_like(a, 0, dtype)._configured(requires_grad, keep_grad, device)


def ones(
    *args: Sizes,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
) -> Tensor:
    """Make a tensor of ones, as `ones(2, 3)` or `ones((2, 3))`."""
    return _filled(unpacked(args), 1, dtype)._configured(requires_grad, keep_grad, device)


def ones_like(
    a: Operand | ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Make a tensor of ones with the shape, dtype and memory layout of `a`."""
    return _filled_like(a, 1, dtype)._configured(requires_grad, keep_grad, device)


def full(
    shape: Sizes,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
) -> Tensor:
    """Make a tensor filled with one value, whose type sets the default dtype."""
    if isinstance(fill_value, np.generic):
        fill_value = fill_value.item()
    value = _fill_value(fill_value, dtype, check_optional_flag("requires_grad", requires_grad))
    return _filled(shape, value, value.data.dtype)._configured(requires_grad, keep_grad, device)


def full_like(
    a: Operand | ArrayLike,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Make a tensor filled with one value, with the shape, dtype and memory layout of `a`."""
    model = as_tensor("a", a)
    value = _fill_value(fill_value, _dtype_like(model, dtype))
    return _filled_like(model, value, dtype)._configured(requires_grad, keep_grad, device)


def arange(
    *args: float | Tensor,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
) -> Tensor:
    """Count as `arange(stop)` or `arange(start, stop[, step])`. Integers give int64."""
    if not 1 <= len(args) <= 3:
        raise TypeError(f"arange takes 1 to 3 numbers, got {len(args)}")
    numbers = [_number("each of start, stop and step", value) for value in args]
    if numbers[2:] == [0]:
        raise ValueError("step must not be zero")
    if modes.watchers and _are_traced(numbers):
        start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
        are_whole = not requires_grad and all(isinstance(number, int) for number in numbers)
        stored = _dtype_or(int if are_whole else float, dtype)
        counted = apply(unary.arange, start=start, stop=stop, step=step, dtype=stored)
        return counted._configured(requires_grad, keep_grad, device)
    values = np.arange(*numbers)
    kind = float if requires_grad or values.dtype.kind == "f" else int
    return _counted("each value", values, _dtype_or(kind, dtype))._configured(
        requires_grad, keep_grad, device
    )


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
) -> Tensor:
    """Make `num` evenly spaced values from `start` to `stop`, both included."""
    start, stop, num = _number("start", start), _number("stop", stop), check_int("num", num, 0)
    if modes.watchers and _are_traced((start, stop, num)):
        spaced = arange(num, dtype=np.float64) * ((stop - start) / max(num - 1, 1)) + start
        return spaced.astype(_dtype_or(float, dtype))._configured(requires_grad, keep_grad, device)
    values = np.linspace(start, stop, num)
    return _counted("each value", values, _dtype_or(float, dtype))._configured(
        requires_grad, keep_grad, device
    )


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
) -> Tensor:
    """Make an (N, M) matrix with ones on the diagonal `k` places above the main one."""
    rows, columns = check_int("N", N, 0), check_int("M", N if M is None else M, 0)
    if modes.watchers and _are_traced((rows, columns, k)):
        is_one = arange(rows).unsqueeze(1) + check_int("k", k) == arange(columns)
        return is_one.astype(_dtype_or(float, dtype))._configured(requires_grad, keep_grad, device)
    values = np.eye(rows, columns, check_int("k", k), _dtype_or(float, dtype))
    return Tensor(values, requires_grad, keep_grad, device=device)


def diag(
    v: Operand | ArrayLike,
    k: int = 0,
    /,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str | None = None,
) -> Tensor:
    """Put a vector on the `k`-th diagonal of a new matrix, or copy that diagonal of a matrix."""
    v, k = as_tensor("v", v), check_int("k", k)
    if v.ndim not in (1, 2):
        raise ValueError(f"v must have 1 or 2 axes, got shape {v.shape}")
    if dtype is not None or (requires_grad and v.data.dtype.kind not in "fc"):
        v = v.astype(float if dtype is None else dtype)
    if v.ndim == 2:
        out = v.diagonal(k).clone()
    else:
        steps, shape = np.arange(len(v)), (len(v) + abs(k),) * 2
        rows, columns = steps + max(-k, 0), steps + max(k, 0)
        out = apply(
            indexing.index_sum, v, rows, columns, index=(indexing.OPERAND,) * 2, shape=shape
        )
    return out._configured(requires_grad, keep_grad, device)
