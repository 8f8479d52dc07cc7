"""Pooling. Each function is written once for any number of axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor, random
from lucid._base.arrays import Array
from lucid.nn import functional as L
from lucid.nn.functional._pooling import OutputSize, check_window, mean_kind, pool, pool_adaptively
from lucid.nn.functional._windows import check_sizes
from lucid.torch._bridge import translated
from lucid.torch._errors import refuse
from lucid.torch.nn.functional._linear import Sizes

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]

Pooled = Tensor | tuple[Tensor, Tensor]


def _for_axes(
    name: str, function: Callable[..., Pooled], **fixed: bool
) -> list[Callable[..., Any]]:
    """The functions for 1, 2 and 3 axes. `name` has a place for the number."""

    def made(dims: int) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Pooled:
            return function(dims, *args, **kwargs | fixed)

        call.__qualname__ = name.format(dims)
        return translated(call, call.__qualname__)

    return [made(dims) for dims in (1, 2, 3)]


def _stride(stride: Sizes | None) -> Sizes | None:
    return None if isinstance(stride, tuple | list) and not stride else stride


def _maxima_among(input: Tensor, windows: Sequence[Array]) -> tuple[Tensor, Tensor]:
    """The maxima and their flat positions. `windows` gives each axis's (outputs, taps) places."""
    dims = len(windows)
    places = np.zeros((1,) * 2 * dims, np.int64)
    for axis, (size, taps) in enumerate(zip(input.shape[-dims:], windows, strict=True)):
        others = [other for other in range(2 * dims) if other % dims != axis]
        places = places * size + np.expand_dims(taps, others)
    table = Tensor(places.reshape(math.prod(places.shape[:dims]), -1))
    flat, shape = input.flatten(-dims), (*input.shape[:-dims], *places.shape[:dims])
    indices = table[lucid.arange(table.shape[0]), flat.detach()[..., table].argmax(-1)]
    return flat.gather(-1, indices).reshape(shape), indices.reshape(shape)


def _max_pool(
    dims: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Pooled:
    window = check_window(dims, kernel_size, _stride(stride), padding, dilation)
    out = pool(dims, "max", input, *window, bool(ceil_mode))
    if not return_indices:
        return out
    windows = []
    sizes = input.shape[-dims:], out.shape[-dims:]
    for size, count, taps, step, margin, gap in zip(*sizes, *window, strict=True):
        places = np.arange(count)[:, None] * step - margin + np.arange(taps) * gap
        # A tap in the padding repeats the nearest one in the image.
        first = places[:, :1] % gap
        windows.append(places.clip(first, first + (size - 1 - first) // gap * gap).clip(0))
    return _maxima_among(input, windows)


def _adaptive_max_pool(
    dims: int, input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Pooled:
    out = pool_adaptively(dims, "max", input, _unlisted(output_size))
    if not return_indices:
        return out
    windows = []
    for size, count in zip(input.shape[-dims:], out.shape[-dims:], strict=True):
        cells = np.arange(count)[:, None]
        first, last = cells * size // count, ((cells + 1) * size - 1) // count
        windows.append(np.minimum(first + np.arange((last - first).max() + 1), last))
    return _maxima_among(input, windows)


def _unlisted(size: OutputSize) -> OutputSize:
    return size[0] if isinstance(size, tuple | list) and len(size) == 1 else size


def _adaptive_avg_pool(dims: int, input: Tensor, output_size: OutputSize) -> Tensor:
    return pool_adaptively(dims, "mean", input, _unlisted(output_size))


def _window_sums(input: Tensor, out: Tensor, window: Sequence[Sequence[int]]) -> Tensor:
    """The sum of each window, for as many windows as `out` has."""
    dims, widths = len(window[0]), list[int]()
    sizes = input.shape[-dims:], out.shape[-dims:]
    for size, count, taps, step, margin, _ in zip(*sizes, *window, strict=True):
        widths[:0] = margin, (count - 1) * step + taps - size - margin
    means = pool(dims, "mean", L.pad(input, widths), window[0], window[1], 0, 1, False)
    return means * math.prod(window[0])


def _avg_pool(
    dims: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    refuse(f"avg_pool{dims}d", integer_input=input.data.dtype.kind in "biu")
    window = check_window(dims, kernel_size, _stride(stride), padding)
    out = pool(dims, mean_kind(bool(count_include_pad)), input, *window, bool(ceil_mode))
    if divisor_override == 0:
        raise RuntimeError("divisor_override must not be 0")
    return out if divisor_override is None else _window_sums(input, out, window) / divisor_override


def _lp_pool(
    dims: int,
    input: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Pooled:
    if norm_type == math.inf:
        return _max_pool(dims, input.abs(), kernel_size, stride, ceil_mode=ceil_mode)
    means = _avg_pool(dims, input**norm_type, kernel_size, stride, 0, ceil_mode)
    sums = means * math.prod(check_sizes("kernel_size", kernel_size, dims))
    return (sums.masked_fill(sums == 0, 1) ** (1 / norm_type)).masked_fill(sums == 0, 0)


def _max_unpool(
    dims: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    if output_size is None:
        window = check_window(dims, kernel_size, _stride(stride), padding)
        axes = zip(input.shape[-dims:], *window, strict=True)
        output_size = [(n - 1) * step + taps - 2 * margin for n, taps, step, margin, _ in axes]
    leading, sizes = input.shape[:-dims], tuple(output_size)[-dims:]
    places, values = indices.flatten(-dims), input.flatten(-dims)
    blank = lucid.zeros((*leading, math.prod(sizes)), dtype=input.dtype)
    # Of values for the same place one is kept, and all get its gradient.
    kept = blank.scatter(-1, places, values.detach())
    return kept.scatter_add(-1, places, values - values.detach()).reshape(*leading, *sizes)


def _fractional_max_pool(
    dims: int,
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Pooled:
    sizes, kernel = input.shape[-dims:], check_sizes("kernel_size", kernel_size, dims)
    if output_size is None:
        if output_ratio is None:
            raise ValueError("fractional max pooling needs output_size or output_ratio")
        output_size = (np.multiply(sizes, output_ratio)).astype(int).tolist()
    counts, leading = check_sizes("output_size", output_size, dims), input.shape[:-dims]
    draws = random.rand((*leading, dims)) if _random_samples is None else _random_samples
    draws = draws.reshape(*leading, dims).astype(input.dtype)
    places = lucid.zeros((*leading, *[1] * 2 * dims), dtype=lucid.Int64)
    for axis, (size, taps, count) in enumerate(zip(sizes, kernel, counts, strict=True)):
        if count + taps - 1 > size:
            raise RuntimeError(f"{count} windows of size {taps} do not fit an axis of size {size}")
        draw = draws[..., 1 - axis if dims == 2 else axis, None]
        step, cells = (size - taps) / max(count - 1, 1), lucid.arange(count)
        starts = ((cells + draw) * step).long() - (draw * step).long()
        window = starts.masked_fill(cells == count - 1, size - taps)[..., None] + lucid.arange(taps)
        others = [len(leading) + other for other in range(2 * dims) if other % dims != axis]
        places = places * size + window.unsqueeze(others)
    flat, table = input.flatten(-dims), places.flatten(-dims)
    candidates = flat.detach().gather(-1, table.flatten(len(leading))).reshape(table.shape)
    indices = table.gather(-1, candidates.argmax(-1, keepdims=True)).squeeze(-1)
    out = flat.gather(-1, indices.flatten(-dims)).reshape(indices.shape)
    return (out, indices) if return_indices else out


max_pool1d, max_pool2d, max_pool3d = _for_axes("max_pool{}d", _max_pool)
max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices = _for_axes(
    "max_pool{}d_with_indices", _max_pool, return_indices=True
)
avg_pool1d, avg_pool2d, avg_pool3d = _for_axes("avg_pool{}d", _avg_pool)
lp_pool1d, lp_pool2d, lp_pool3d = _for_axes("lp_pool{}d", _lp_pool)
max_unpool1d, max_unpool2d, max_unpool3d = _for_axes("max_unpool{}d", _max_unpool)
_, fractional_max_pool2d, fractional_max_pool3d = _for_axes(
    "fractional_max_pool{}d", _fractional_max_pool
)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _for_axes(
    "adaptive_max_pool{}d", _adaptive_max_pool
)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _for_axes(
    "adaptive_avg_pool{}d", _adaptive_avg_pool
)
(
    adaptive_max_pool1d_with_indices,
    adaptive_max_pool2d_with_indices,
    adaptive_max_pool3d_with_indices,
) = _for_axes("adaptive_max_pool{}d_with_indices", _adaptive_max_pool, return_indices=True)
