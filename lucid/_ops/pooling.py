"""Pooling. Results are channels-last in memory."""

import math
from functools import lru_cache
from typing import TypedDict, Unpack

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.channels_last import WindowAxis, Windows, laid_out
from lucid._ops.record import Grads, Needs, Op, Result, moves_only
from lucid._ops.staging import computable, stored_as
from lucid._ops.windows import Ints, sliding_windows

__all__ = [
    "Options",
    "adaptive_max_pool",
    "adaptive_mean_pool",
    "chosen_maxima",
    "max_pool",
    "maxima_and_choices",
    "mean_pool",
    "windows_for",
]


_INTEGERS: dict[int, np.dtype[np.generic]] = {4: np.dtype(np.int32), 8: np.dtype(np.int64)}


class Options(TypedDict):
    """What pooling with a sliding window takes."""

    kind: str
    kernel: Ints
    stride: Ints
    padding: Ints
    dilation: Ints
    ceil_mode: bool


def windows_for(shape: Ints, options: Options) -> Windows:
    """The windows over images of `shape`."""
    layer = f"{'max' if options['kind'] == 'max' else 'avg'}_pool{len(shape) - 2}d"
    window = options["kernel"], options["stride"], options["padding"], options["dilation"]
    return sliding_windows(layer, shape[2:], *window, options["ceil_mode"])


@lru_cache(maxsize=512)
def _even_windows(sizes: Ints, counts: tuple[int | None, ...]) -> Windows:
    return tuple([WindowAxis(n, count or n) for n, count in zip(sizes, counts, strict=True)])


def _pooled(needs: Needs, x: Array, windows: Windows, kind: str, adaptive: bool) -> Result:
    """The "max", "mean" or "padded_mean" of each window; csrc/kernels/pooling.h defines them."""
    keeps_integers = kind == "max" and x.dtype.kind in "iub"
    values = x.astype(np.float64) if keeps_integers else computable(x)
    out, choices = _kernels.pool_windows(values, windows, kind, adaptive, needs[0])
    c_order = x.flags.c_contiguous

    def vjp(grad: Array) -> Grads:
        grad = _kernels.pool_windows_backward(computable(grad), windows, kind, adaptive, choices)
        return (laid_out(grad, c_order),)

    return out.astype(x.dtype) if keeps_integers else stored_as(out, x.dtype), vjp, ()


def _pool(needs: Needs, x: Array, **options: Unpack[Options]) -> Result:
    return _pooled(needs, x, windows_for(x.shape, options), options["kind"], False)


def _adaptive_pool(needs: Needs, x: Array, *, kind: str, size: tuple[int | None, ...]) -> Result:
    """None in `size` keeps the size of the input."""
    return _pooled(needs, x, _even_windows(x.shape[2:], size), kind, True)


def _maxima_and_choices(needs: Needs, x: Array, **options: Unpack[Options]) -> Result:
    """The maxima of floats, and the number of each among its window's taps inside the image."""
    windows = windows_for(x.shape, options)
    out, choices = _kernels.pool_windows(computable(x), windows, "max", False, True)
    assert choices is not None
    return (stored_as(out, x.dtype), choices.view(_INTEGERS[choices.itemsize])), None, ()


def _chosen_maxima(
    needs: Needs, x: Array, maxima: Array, choices: Array, **options: Unpack[Options]
) -> Result:
    """The values of `x` that `choices` names, which `maxima` holds already."""
    windows, c_order = windows_for(x.shape, options), x.flags.c_contiguous

    def vjp(grad: Array) -> Grads:
        grad = computable(grad)
        grad = _kernels.pool_windows_backward(grad, windows, "max", False, choices.view(grad.dtype))
        return laid_out(grad, c_order), None, None

    return maxima.view(), vjp, ()


def _pool_flops(
    out: Array | tuple[Array, ...], x: Array, *, kernel: Ints | None = None, **options: object
) -> int:
    out = out[0] if isinstance(out, tuple) else out
    return max(x.size, out.size) if kernel is None else out.size * math.prod(kernel)


max_pool = Op("pool", _pool, cost=_pool_flops)
# `max_pool` in two steps, for training: derivatives of every order then need the choices alone.
maxima_and_choices = Op("pool", _maxima_and_choices, cost=_pool_flops)
chosen_maxima = Op("pool", _chosen_maxima, cost=moves_only, ignores=(0, 1))
mean_pool = Op("pool", _pool, cost=_pool_flops, ignores=(0,))
adaptive_max_pool = Op("pool", _adaptive_pool, cost=_pool_flops)
adaptive_mean_pool = Op("pool", _adaptive_pool, cost=_pool_flops, ignores=(0,))
