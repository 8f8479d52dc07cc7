"""Pooling. Results are channels-last in memory."""

import math
from functools import lru_cache
from typing import TypedDict, Unpack

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.channels_last import WindowAxis, Windows, laid_out
from lucid._ops.record import Grads, Needs, Op, Result
from lucid._ops.staging import computable, stored_as
from lucid._ops.windows import Ints, sliding_windows

__all__ = [
    "Options",
    "adaptive_max_pool",
    "adaptive_mean_pool",
    "max_pool",
    "mean_pool",
    "windows_for",
]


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


def _pool_flops(out: Array, x: Array, *, kernel: Ints | None = None, **options: object) -> int:
    return max(x.size, out.size) if kernel is None else out.size * math.prod(kernel)


max_pool = Op("pool", _pool, cost=_pool_flops)
mean_pool = Op("pool", _pool, cost=_pool_flops, ignores=(0,))
adaptive_max_pool = Op("pool", _adaptive_pool, cost=_pool_flops)
adaptive_mean_pool = Op("pool", _adaptive_pool, cost=_pool_flops, ignores=(0,))
