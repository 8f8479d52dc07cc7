"""MLX's stream and dtypes, the way to the device and back, and when lazy arrays are computed."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias, TypeVar
from weakref import ref

import mlx.core as mx
import numpy as np

from lucid._base.arrays import Array, cast
from lucid._base.devices import MetalNotSupportedWarning
from lucid._base.dtypes import public_dtype, result_dtype
from lucid._base.modes import modes
from lucid._base.precision import get_float32_matmul_precision
from lucid._engine import warn_user

_P = ParamSpec("_P")
_T = TypeVar("_T")
DType = np.dtype[Any]
# What a function of the table gets in an operand's place.
Operand: TypeAlias = mx.array | Array | complex

_NAMES = "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 complex64"
_MLX = {np.dtype(getattr(np, name)): getattr(mx, name) for name in _NAMES.split()}
_NUMPY = {theirs: ours for ours, theirs in _MLX.items()}
_NARROWER: dict[DType, DType] = {np.dtype("d"): np.dtype("f"), np.dtype("D"): np.dtype("F")}

# After so many new arrays, those still alive are sent off to be computed. That bounds the graph of
# a loop that never reads a value, and lets the GPU work while Python goes on.
_BATCH = 512

# Batches of changing sizes leave buffers that fit no later request, and MLX would keep them until
# memory runs out. Idle buffers may take twice the most ever in use, plus this.
_IDLE_BYTES = 64 << 20

# MLX would round the factors of float32 products to 10 bits on the GPUs that can.
if get_float32_matmul_precision() == "highest":
    os.environ.setdefault("MLX_ENABLE_TF32", "0")

active_memory, empty_cache = mx.get_active_memory, mx.clear_cache
has_gpu: bool = mx.is_available(mx.gpu)
# An ordinary stream belongs to one thread, and so would every tensor that is not computed yet. This
# kind serves all threads, as long as they evaluate in turn.
_stream = mx.new_thread_unsafe_stream(mx.gpu if has_gpu else mx.cpu)
_evaluating = threading.RLock()
_process = os.getpid()
_fresh: list[ref[Any]] = []


class _Checks(threading.local):
    def __init__(self) -> None:
        self.waiting: list[tuple[mx.array, Exception]] = []


_checks = _Checks()


@functools.cache
def announce() -> None:
    """Say once that there is no GPU, if so."""
    if not has_gpu:
        warn_user(
            "MLX finds no GPU, so device='gpu' uses its CPU device, which is slower than lucid's",
            MetalNotSupportedWarning,
        )


def streamed(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Let the MLX ops in a function go to lucid's stream."""

    @functools.wraps(function)
    def on_stream(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        with mx.stream(_stream):
            return function(*args, **kwargs)

    return on_stream


def narrow(dtype: DType) -> DType:
    """The dtype itself, or the widest of its kind that the device has."""
    return _NARROWER.get(dtype, dtype)


def supported(dtype: DType) -> DType:
    """The dtype if the device has it. Only a composition gets a narrower one in its place."""
    if dtype in _MLX:
        return dtype
    dtype = dtype.newbyteorder("=")
    if dtype in _NARROWER and not modes.composing:
        raise TypeError(
            f"device 'gpu' has no {dtype}; convert to lucid.{public_dtype(narrow(dtype))} first"
        )
    return narrow(dtype)


def dtype_of(x: mx.array | Array) -> DType:
    """An array's dtype in NumPy's terms."""
    return _NUMPY[x.dtype] if isinstance(x, mx.array) else narrow(x.dtype)


@functools.cache
def _example(dtype: DType, has_axes: bool) -> Array:
    return np.empty((0,) * has_axes, dtype)


def common_dtype(*operands: Operand) -> DType:
    """The dtype in which the CPU would combine the operands."""
    given: tuple[Any, ...] = operands
    return result_dtype(
        [_example(dtype_of(x), x.ndim > 0) if hasattr(x, "ndim") else x for x in given]
    )


def lift(x: Operand, dtype: DType | None = None) -> mx.array:
    """An operand as an MLX array. As on the CPU, a real dtype drops an imaginary part."""
    if isinstance(x, mx.array):
        if dtype is None or x.dtype == (wanted := _MLX[supported(dtype)]):
            return x
        if x.dtype == mx.complex64:
            return x != 0 if wanted == mx.bool_ else mx.real(x).astype(wanted)
        return x.astype(wanted)
    if isinstance(x, np.ndarray) or dtype is None or dtype.kind in "fc":
        x = np.asarray(x)
        x = cast(x, supported(narrow(x.dtype) if dtype is None else dtype))
    # NumPy refuses a Python integer that does not fit.
    return mx.array(np.asarray(x, None if dtype is None else narrow(dtype), "C"))


def note(array: Any) -> None:
    """Remember an array, whose `latest` value may not be computed yet."""
    _fresh.append(ref(array))
    if len(_fresh) >= _BATCH:
        _evaluate(_take_fresh(), wait=False)


def _take_fresh() -> list[mx.array]:
    with _evaluating:
        taken = _fresh[:]
        del _fresh[: len(taken)]
    return [array.latest for each in taken if (array := each()) is not None]


def _evaluate(values: list[mx.array], wait: bool = True) -> None:
    if os.getpid() != _process:
        raise RuntimeError(
            "device 'gpu' cannot be used in a forked process; "
            "let workers load on the CPU, and move each batch afterwards"
        )
    with _evaluating:
        (mx.eval if wait else mx.async_eval)(values)
        if mx.get_cache_memory() > 2 * mx.get_peak_memory() + _IDLE_BYTES:
            empty_cache()


def _read(value: mx.array) -> Array:
    """The one way from the device to the host."""
    _evaluate([value])
    return np.array(value, order="C")


def download(value: mx.array) -> Array:
    """The values in a new NumPy array."""
    if not value.size:
        return np.empty(value.shape, dtype_of(value))
    settle_checks()
    return _read(value)


def synchronize() -> None:
    """Compute every tensor that is alive, and raise what a check has found meanwhile."""
    settle_checks()
    _evaluate(_take_fresh())
    with _evaluating:
        mx.synchronize(_stream)


def raise_later_if(failed: mx.array, error: Exception) -> None:
    """Raise at the next read or optimizer's step, since asking now would stall the device."""
    _checks.waiting.append((failed, error))
    if len(_checks.waiting) >= _BATCH:
        settle_checks()


@streamed
def settle_checks() -> None:
    """Raise the first error that this thread's waiting checks have found."""
    waiting, _checks.waiting = _checks.waiting, []
    if waiting:
        failures = _read(mx.stack([failed for failed, _ in waiting]))
        if failures.any():
            raise waiting[failures.argmax()][1]
