"""From op to MLX function.

A function takes the op's operands, with MLX's arrays in place of those on the GPU, and its options.
It returns `NotImplemented` for a call that is left to the op's composition or to the CPU.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import mlx.core as mx
import numpy as np

from lucid._base.arrays import Array
from lucid._base.dtypes import compute_dtype, floating
from lucid._base.generator import generator
from lucid._gpu import indexing, layers
from lucid._gpu.array import Window
from lucid._gpu.indexing import Basic, Shape, Step, blank
from lucid._gpu.recurrent import recurrent_stack
from lucid._gpu.runtime import DType, Operand, common_dtype, dtype_of, lift
from lucid._ops import (
    activation,
    aliasing,
    arithmetic,
    attention,
    borders,
    conv,
    cumulative,
    draws,
    dropout,
    embedding,
    fourier,
    images,
    layer_norm,
    linear,
    logic,
    matmul,
    pooling,
    recurrent,
    reductions,
    scattering,
    searching,
    shapes,
    special,
    suppression,
    unary,
)
from lucid._ops import indexing as indexing_ops
from lucid._ops.record import Op

Function = Callable[..., Any]

_INT64, _FLOAT32 = np.dtype(np.int64), np.dtype(np.float32)
# Metal transforms up to 2**24 points, and pads a length that is no power of two to twice that.
_LONGEST_FFT = 2**23


def _map(function: Function, kinds: str = "biufc", whole: bool = True) -> Function:
    """An elementwise function for some kinds of dtype. Unless `whole`, integers become floats."""

    def mapped(*operands: Operand) -> Any:
        dtype = common_dtype(*operands) if whole else floating(common_dtype(*operands))
        if dtype.kind not in kinds:
            return NotImplemented
        # A number may be out of float16's range where the result is not.
        widens = dtype.char == "e" and not all(getattr(x, "ndim", 0) for x in operands)
        return lift(function(*[lift(x, _FLOAT32 if widens else dtype) for x in operands]), dtype)

    return mapped


def _real(function: Function) -> Function:
    return _map(function, "f", whole=False)


def _analytic(function: Function) -> Function:
    return _map(function, "fc", whole=False)


def _comparison(function: Function, kinds: str = "biuf") -> Function:
    def compared(*operands: Operand) -> Any:
        dtype = common_dtype(*operands)
        if dtype.kind in "iu" and any(type(x) is int for x in operands):
            dtype = _INT64
        return (
            function(*[lift(x, dtype) for x in operands]) if dtype.kind in kinds else NotImplemented
        )

    return compared


def _is_float(x: mx.array) -> bool:
    return dtype_of(x).kind == "f"


def _safe_divisor(b: mx.array) -> mx.array:
    """A CPU traps on a zero, which `checks` reports, and on the lowest integer over -1."""
    return mx.where(b == 0 if dtype_of(b).kind == "u" else (b == 0) | (b == -1), 1, b)


def _remainder(a: mx.array, b: mx.array) -> mx.array:
    return mx.remainder(a, b if _is_float(a) else _safe_divisor(b))


def _floor_divide(a: mx.array, b: mx.array) -> mx.array:
    if _is_float(a):
        # From the remainder, since the quotient may have been rounded up to a whole number.
        rest = mx.remainder(a, b)
        return mx.where(b == 0, a / b, mx.where(mx.isinf(rest), -1, mx.round((a - rest) / b)))
    quotient = mx.floor_divide(a, _safe_divisor(b))
    return quotient if dtype_of(b).kind == "u" else mx.where(b == -1, -a, quotient)


def _power(a: Operand, b: Operand) -> Any:
    if type(b) in (int, float) and b in _POWERS and isinstance(a, mx.array) and _is_float(a):
        return _POWERS[b](a)
    return _map(mx.power, "iuf")(a, b)


_POWERS: dict[Any, Function] = {2: mx.square, 3: lambda x: x * x * x, 0.5: mx.sqrt, -0.5: mx.rsqrt}


def _where(a: Operand, b: Operand, condition: mx.array | Array) -> mx.array:
    dtype = common_dtype(a, b)
    return mx.where(lift(condition), lift(a, dtype), lift(b, dtype))


def _round(x: mx.array, *, decimals: int) -> Any:
    if not _is_float(x) or abs(decimals) > 9:
        return x if dtype_of(x).kind in "biu" and decimals >= 0 else NotImplemented
    wide, scale = x.astype(mx.float32), 10.0 ** abs(decimals)
    out = mx.round(wide * scale) / scale if decimals >= 0 else mx.round(wide / scale) * scale
    return mx.where(mx.isfinite(out), out.astype(x.dtype), x)


def _full(value: Operand, *, shape: Shape, dtype: DType) -> mx.array:
    return mx.broadcast_to(lift(value, dtype), shape)


def _widened(x: mx.array) -> mx.array:
    """`x` in the dtype of its sums."""
    kind = dtype_of(x).kind
    return x if kind == "c" else x.astype(mx.float32 if kind == "f" else mx.int64)


def _like(total: mx.array, x: mx.array) -> mx.array:
    return total.astype(x.dtype) if _is_float(x) else total


def _sum(x: mx.array, *, axes: Shape, keepdims: bool) -> mx.array:
    return _like(mx.sum(_widened(x), axes, keepdims), x)


def _mean(x: mx.array, *, axes: Shape, keepdims: bool) -> mx.array:
    total = mx.sum(_widened(x), axes, keepdims)
    return lift(total / math.prod([x.shape[axis] for axis in axes]), floating(dtype_of(x)))


def _extreme(function: Function) -> Function:
    def reduced(x: mx.array, *, axes: Shape, keepdims: bool) -> Any:
        return NotImplemented if x.dtype == mx.complex64 else function(x, axes, keepdims)

    return reduced


def _sortable(x: mx.array) -> mx.array:
    return x.astype(mx.uint8) if x.dtype == mx.bool_ else x  # Metal sorts no booleans.


def _extreme_place(function: Function) -> Function:
    def place(x: mx.array, *, axis: int | None, keepdims: bool) -> Any:
        if x.dtype == mx.complex64:
            return NotImplemented
        if not x.ndim:
            return mx.array(0, mx.int64)
        found = function(_sortable(x), axis, keepdims)
        if _is_float(x):  # MLX passes over NaN.
            is_nan = mx.isnan(x)
            first = mx.argmax(_sortable(is_nan), axis, keepdims)
            found = mx.where(mx.any(is_nan, axis, keepdims), first, found)
        return found.astype(mx.int64)

    return place


def _argsort(x: mx.array, *, axis: int, descending: bool, k: int | None = None) -> Any:
    if x.dtype == mx.complex64:
        return NotImplemented
    x, before = _sortable(x), (slice(None),) * axis
    if descending:  # In this way ties keep their order.
        backwards = (*before, slice(None, None, -1))
        places = x.shape[axis] - 1 - mx.argsort(x[backwards], axis)[backwards].astype(mx.int64)
    else:
        places = mx.argsort(x, axis).astype(mx.int64)
    return places[(*before, slice(k))]


def _joined(function: Function) -> Function:
    def join(*parts: mx.array | Array, axis: int) -> mx.array:
        dtype = common_dtype(*parts)
        return function([lift(part, dtype) for part in parts], axis)

    return join


def _gather(x: mx.array | Array, positions: mx.array | Array, *, axis: int, **_: bool) -> mx.array:
    kept = [slice(None if i == axis else size) for i, size in enumerate(positions.shape)]
    return mx.take_along_axis(
        lift(x)[tuple(kept)], indexing.clamped(positions, x.shape[axis]), axis
    )


def _scatter_extreme(
    x: mx.array, values: Operand, positions: Any, *, axis: int, largest: bool, own: bool
) -> Any:
    if not _is_float(x):
        return NotImplemented
    places = _gather(indexing.numbered(x.shape), positions, axis=axis)
    wide, values = x.astype(mx.float32), lift(values, _FLOAT32)
    at = (wide if own else indexing.overwritten(wide, places, values)).flatten().at[places]
    out = at.maximum(values) if largest else at.minimum(values)
    # Metal's atomic comparisons pass over NaN.
    nans = mx.zeros(x.size, mx.int32).at[places].add(mx.isnan(values).astype(mx.int32))
    return mx.where(nans > 0, math.nan, out).reshape(x.shape).astype(x.dtype)


def _complex(real: Operand, imag: Operand) -> tuple[mx.array]:
    parts = mx.broadcast_arrays(lift(real, _FLOAT32), lift(imag, _FLOAT32))
    return (mx.view(mx.stack(parts, -1), mx.complex64).squeeze(-1),)


def _fft(x: mx.array, *, axis: int, inverse: bool, scale: float) -> Any:
    if x.shape[axis] > _LONGEST_FFT:
        return NotImplemented
    if inverse:
        return mx.fft.ifft(x, axis=axis) * (scale * x.shape[axis])
    return mx.fft.fft(x, axis=axis) * scale


def _rfft(x: mx.array, *, axis: int, size: int, scale: float) -> Any:
    return NotImplemented if size > _LONGEST_FFT else (mx.fft.rfft(x, size, axis) * scale,)


def _irfft(x: mx.array, *, axis: int, size: int, scale: float) -> Any:
    if size > _LONGEST_FFT:
        return NotImplemented
    # The bins that are their own mirror images count as real.
    is_real = lift(fourier.mirrored(size, axis, x.ndim, _FLOAT32) == 1)
    x = mx.where(is_real, mx.real(x), x)
    return mx.fft.irfft(x, size, axis) * (scale * size) if size > 1 else mx.real(x) * scale


def _frame_places(count: int, size: int, hop: int) -> mx.array:
    return mx.arange(count)[:, None] * hop + mx.arange(size)


def _frames(x: mx.array, *, size: int, hop: int) -> mx.array:
    return mx.take(x, _frame_places((x.shape[-1] - size) // hop + 1, size, hop), -1)


def _overlap_add(x: mx.array, *, hop: int, length: int) -> Any:
    places, index = _frame_places(x.shape[-2], x.shape[-1], hop), (..., indexing_ops.OPERAND)
    return indexing.index_sum(x, places, index=index, shape=(*x.shape[:-2], length))


def _fold(x: mx.array, *, size: Shape, padding: Shape, **geometry: Shape) -> Any:
    padded = tuple([length + 2 * width for length, width in zip(size, padding, strict=True)])
    views = borders.patch_places(padded, **geometry)[1]
    pixels, leading = indexing.numbered(padded), (len(x), x.shape[1] // len(views))
    places = mx.stack([pixels[view] for view in views]).flatten()
    shape, index = (*leading, pixels.size), (..., indexing_ops.OPERAND)
    total = indexing.index_sum(x.reshape(*leading, -1), places, index=index, shape=shape)
    if total is NotImplemented:
        return total
    inner = [slice(width, width + length) for length, width in zip(size, padding, strict=True)]
    return total.reshape(*leading, *padded)[(..., *inner)]


def _normal(mean: Operand, std: Operand, *, shape: Shape, dtype: DType) -> mx.array:
    noise = draws.normal((), 0.0, 1.0, shape=shape, dtype=compute_dtype(dtype))[0]
    mean, std = (mx.broadcast_to(lift(x, dtype), shape) for x in (mean, std))
    return lift(noise, dtype) * std + mean


def _bernoulli(chances: mx.array) -> mx.array:
    # Rounded down, so that a chance of one always wins.
    points = np.minimum(generator().random(chances.shape), np.nextafter(1, 0, dtype=_FLOAT32))
    return lift(lift(np.asarray(points)) < chances, floating(dtype_of(chances)))


def _write(x: mx.array, values: Operand) -> mx.array:
    return _full(values, shape=x.shape, dtype=dtype_of(x))


def _write_view(base: mx.array, values: Operand, *, window: Window, copy: bool) -> mx.array:
    return window.written(base, lift(values, dtype_of(base)))


FUNCTIONS: dict[Op, Function] = {
    arithmetic.add: _map(mx.add),
    arithmetic.sub: _map(mx.subtract, "iufc"),
    arithmetic.multiply: _map(mx.multiply),
    arithmetic.div: _analytic(mx.divide),
    arithmetic.floor_divide: _map(_floor_divide, "iuf"),
    arithmetic.remainder: _map(_remainder, "iuf"),
    arithmetic.power: _power,
    arithmetic.maximum: _map(mx.maximum, "biuf"),
    arithmetic.minimum: _map(mx.minimum, "biuf"),
    arithmetic.where: _where,
    unary.absolute: lambda x: mx.abs(x) if x.dtype != mx.complex64 else mx.real(mx.abs(x)),
    unary.neg: _map(mx.negative, "iufc"),
    unary.sign: _map(lambda x: mx.where(x != x, x, mx.sign(x)), "iuf"),
    unary.floor: _map(mx.floor, "biuf"),
    unary.ceil: _map(mx.ceil, "biuf"),
    unary.round: _round,
    unary.square: _map(mx.square, "iuf"),
    unary.exp: _analytic(mx.exp),
    **{
        getattr(unary, name): _real(getattr(mx, name))
        for name in (
            *("sqrt", "rsqrt", "reciprocal", "expm1", "log", "log1p", "erf", "sigmoid"),
            *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
        )
    },
    special.erfinv: _real(mx.erfinv),
    unary.conjugate: lambda x: (mx.conjugate(x),),
    unary.astype: lambda x, dtype: lift(x, dtype),
    **dict.fromkeys((unary.clone, unary.detach, unary.tied), lambda x, *others: lift(x)),
    unary.full: _full,
    unary.full_like: lambda x, value, dtype: _full(value, shape=x.shape, dtype=dtype),
    logic.equal: _comparison(mx.equal, "biufc"),
    logic.not_equal: _comparison(mx.not_equal, "biufc"),
    **{
        getattr(logic, name): _comparison(getattr(mx, name))
        for name in ("less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite")
    },
    logic.bitwise_and: _map(operator.and_, "biu"),
    logic.bitwise_or: _map(operator.or_, "biu"),
    logic.bitwise_xor: _map(operator.xor, "biu"),
    logic.invert: _map(operator.invert, "biu"),
    logic.any_true: lambda x, axes, keepdims: mx.any(x != 0, axes, keepdims),
    logic.all_true: lambda x, axes, keepdims: mx.all(x != 0, axes, keepdims),
    reductions.sum: _sum,
    reductions.mean: _mean,
    reductions.amax: _extreme(mx.max),
    reductions.amin: _extreme(mx.min),
    cumulative.cumsum: lambda x, axis: _like(mx.cumsum(_widened(x), axis), x),
    searching.argmax: _extreme_place(mx.argmax),
    searching.argmin: _extreme_place(mx.argmin),
    searching.argsort: _argsort,
    searching.argtopk: lambda x, k, axis, largest: _argsort(x, axis=axis, descending=largest, k=k),
    shapes.broadcast_to: lambda x, shape: mx.broadcast_to(x, shape),
    shapes.concatenate: _joined(mx.concatenate),
    shapes.stack: _joined(mx.stack),
    indexing_ops.take: lambda x, *arrays, index: indexing.read(lift(x), *arrays, index=index),
    indexing_ops.index_sum: indexing.index_sum,
    indexing_ops.setitem: indexing.write,
    indexing_ops.gather: _gather,
    scattering.scatter_extreme: _scatter_extreme,
    aliasing.write: _write,
    aliasing.write_view: _write_view,
    fourier.fft: _fft,
    fourier.rfft: _rfft,
    fourier.irfft: _irfft,
    fourier.join_complex: _complex,
    fourier.split_complex: lambda x: (mx.real(x), mx.imag(x)),
    fourier.angle: lambda x: mx.arctan2(mx.imag(x), mx.real(x)),
    fourier.frames: _frames,
    fourier.overlap_add: _overlap_add,
    borders.fold: _fold,
    draws.normal: _normal,
    draws.bernoulli: _bernoulli,
    matmul.matmul: layers.matmul,
    linear.linear: layers.linear,
    activation.softmax: layers.softmax,
    layer_norm.layer_norm: layers.layer_norm,
    attention.attention: layers.attention,
    dropout.dropout_mask: layers.dropout_mask,
    embedding.limit_norms: layers.limit_norms,
    recurrent.recurrent_stack: recurrent_stack,
    conv.conv: layers.conv,
    conv.conv_transpose: layers.conv_transpose,
    conv.conv_weight_grad: layers.conv_weight_grad,
    pooling.max_pool: layers.pool,
    pooling.mean_pool: layers.pool,
    pooling.adaptive_mean_pool: layers.adaptive_mean_pool,
}


def _reshaping(op: Op) -> Function:
    def step(shape: Shape, /, **options: object) -> Step:
        return operator.methodcaller("reshape", op((False,), blank(shape), **options)[0].shape)

    return step


def _pieces(shape: Shape, axis: int, parts: Sequence[int | slice]) -> list[Basic]:
    return [Basic.of(shape, (*[slice(None)] * axis, part, ...)) for part in parts]


def _split(shape: Shape, *, sizes: Shape, axis: int) -> list[Basic]:
    return _pieces(shape, axis, [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))])


def _diagonal(shape: Shape, *, offset: int, axes: Shape) -> Step:
    others = [axis for axis in range(len(shape)) if axis not in axes]
    count, width = blank(shape).diagonal(offset, *axes).shape[-1], shape[axes[1]]
    flat = (*[shape[axis] for axis in others], shape[axes[0]] * width)
    start = max(offset, -offset * width)
    line = Basic.of(flat, (..., slice(start, start + count * (width + 1), width + 1)))
    return lambda x: line(x.transpose([*others, *axes]).reshape(flat))


# From the operand's shape and the options to the step that takes the view, or a list for several.
VIEWS: dict[Op, Function] = {
    **{
        op: functools.lru_cache(4096)(_reshaping(op))
        for op in (shapes.reshape, shapes.flatten, shapes.squeeze, shapes.unsqueeze)
    },
    shapes.transpose: lambda shape, axes: operator.methodcaller("transpose", axes),
    shapes.diagonal: _diagonal,
    shapes.split: _split,
    shapes.unbind: lambda shape, axis: _pieces(shape, axis, range(shape[axis])),
    indexing_ops.getitem: lambda shape, index: Basic.of(shape, index),
    aliasing.read_view: lambda shape, window: window,
}

# Draws that read only the shape of their operand. They come from the CPU's stream, as all do.
DRAWS = {
    *(dropout.slice_factors, dropout.block_factors),
    *(images.random_angles, images.random_choices, images.random_offsets),
}

# Its composition takes a step for each box, and memory for each pair.
BETTER_ON_THE_CPU = {suppression.nms}
