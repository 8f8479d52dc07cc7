"""The layers for which MLX has a function of its own, and dropout's masks."""

import functools
import math
import operator
from typing import Any, Unpack

import mlx.core as mx
import numpy as np

from lucid._base.arrays import Array
from lucid._base.dtypes import floating
from lucid._gpu.indexing import Shape, clamped
from lucid._gpu.runtime import Operand, common_dtype, download, dtype_of, lift
from lucid._ops import pooling
from lucid._ops.channels_last import WindowAxis, Windows
from lucid._ops.conv import Options, windows_for
from lucid._ops.dropout import keep_scale
from lucid._ops.staging import Order
from lucid._ops.windows import padding_pair

# In a composition, any operand may be a constant that is still on the host.
_Array = Any

# As in csrc/kernels/dropout.c.
_DROPOUT_BLOCK = 2048


def _in_float_of(model: _Array, *operands: _Array | None) -> list[Any]:
    """The operands in the dtype of a layer's result."""
    dtype = floating(dtype_of(model))
    if any(x is not None and dtype_of(x).kind == "c" for x in operands):
        raise TypeError("this layer takes real numbers, got a tensor of complex64")
    return [None if x is None else lift(x, dtype) for x in operands]


def matmul(a: _Array, b: _Array) -> Any:
    dtype = common_dtype(a, b)
    return lift(a, dtype) @ lift(b, dtype) if dtype.kind in "fc" else NotImplemented


def linear(x: _Array, weight: _Array, bias: _Array | None) -> Any:
    if dtype_of(weight).kind != "f":
        return NotImplemented
    x, weight, bias = _in_float_of(weight, x, weight, bias)
    rows = x.reshape(-1, x.shape[-1])
    out = rows @ weight.T if bias is None else mx.addmm(bias, rows, weight.T)
    return out.reshape(*x.shape[:-1], len(weight))


def softmax(x: mx.array, *, axis: int, logarithm: bool) -> Any:
    if not x.ndim:
        return NotImplemented
    (x,) = _in_float_of(x, x)
    if not logarithm:
        return mx.softmax(x, axis, precise=True)
    shifted = x.astype(mx.float32) - mx.max(x, axis, keepdims=True)
    return (shifted - mx.logsumexp(shifted, axis, keepdims=True)).astype(x.dtype)


def layer_norm(
    x: _Array, weight: _Array | None, bias: _Array | None, *, axes: int, eps: float, centered: bool
) -> Any:
    x, *parameters = _in_float_of(x if weight is None else weight, x, weight, bias)
    weight, bias = (None if each is None else each.flatten() for each in parameters)
    rows = x.reshape(-1, math.prod(x.shape[x.ndim - axes :]))
    if centered:
        return mx.fast.layer_norm(rows, weight, bias, eps).reshape(x.shape)
    out = mx.fast.rms_norm(rows, weight, eps)
    return (out if bias is None else out + bias).reshape(x.shape)


def _kept(key: Operand, streams: int, length: int, p: float) -> mx.array:
    """The masks that csrc/simd/random.h derives from a key, so that a seed means the same here."""
    key = download(key) if isinstance(key, mx.array) else key
    bits: Array = np.arange(streams, dtype=np.uint64) * 0x9E3779B97F4A7C15
    bits += np.uint64(int(key))  # type: ignore[arg-type]
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    bits ^= bits >> 31
    offsets, salts = (lift(half.astype(np.uint32)[:, None]) for half in (bits, bits >> 32))
    words = mx.arange(length, dtype=mx.uint32) + offsets
    words = (words ^ words >> 16) * 0x21F0AAAD + salts
    words = (words ^ words >> 15) * 0x735A2D97
    return (words ^ words >> 15) >= mx.array(min(int(p * 2**32), 2**32 - 1), mx.uint32)


def dropout_mask(x: mx.array, key: Operand, *, p: float, order: Order) -> mx.array:
    order = order or list(range(x.ndim))
    blocks = _kept(key, -(-x.size // _DROPOUT_BLOCK), min(x.size, _DROPOUT_BLOCK), p)
    mask = blocks.flatten()[: x.size].reshape([x.shape[axis] for axis in order])
    return mask.transpose([order.index(axis) for axis in range(x.ndim)])


def _with_four_axes(x: mx.array, stack: Shape) -> mx.array:
    """As (samples, heads, rows, columns), where the heads are the array's own."""
    x = x.reshape((1,) * (len(stack) + 2 - x.ndim) + x.shape)
    return mx.broadcast_to(x, stack[:-1] + x.shape[-3:]).reshape(-1, *x.shape[-3:])


def attention(
    q: _Array,
    k: _Array,
    v: _Array,
    key: Operand,
    *masks: _Array,
    stack: Shape,
    true_ignores: bool,
    causal: bool,
    scale: float,
    dropout: float,
) -> mx.array:
    shape, stack = (*stack, q.shape[-2], v.shape[-1]), stack or (1,)
    q, k, v = (_with_four_axes(x, stack) for x in _in_float_of(q, q, k, v))
    heads, queries, keys = stack[-1], q.shape[2], k.shape[2]
    q = mx.broadcast_to(q, (len(q), heads, *q.shape[2:]))
    # MLX's causal mask ends at the last key, where ours starts at the first.
    is_plain = not (masks or dropout or (causal and queries != keys))
    if not is_plain or k.shape[1] != v.shape[1]:
        k, v = (x if x.shape[1] == heads else mx.repeat(x, heads // x.shape[1], 1) for x in (k, v))
    attend = functools.partial(mx.fast.scaled_dot_product_attention, scale=scale)
    if is_plain:
        return attend(q, k, v, mask="causal" if causal else None).reshape(shape)

    hidden = mx.arange(keys) > (mx.arange(queries) if causal else mx.full(queries, keys))[:, None]
    biases = []
    for mask in [_with_four_axes(lift(mask), stack) for mask in masks]:
        if mask.dtype == mx.bool_:
            hidden = hidden | (mask if true_ignores else ~mask)
        else:
            hidden = hidden | (mask == -math.inf)
            biases.append(mask.astype(q.dtype))
    # Padding may hold anything, and a query that sees no key gives zeros.
    is_blind, is_unseen = hidden.all(-1, keepdims=True), hidden.all(-2)[..., None]
    q, k, v = mx.where(is_blind, 0, q), mx.where(is_unseen, 0, k), mx.where(is_unseen, 0, v)
    bias = functools.reduce(operator.add, biases, mx.zeros((), q.dtype))
    bias = mx.where(is_blind, 0, mx.where(hidden, -math.inf, bias))
    if dropout:
        weights = mx.softmax((q * scale) @ k.swapaxes(2, 3) + bias, -1, precise=True)
        is_kept = _kept(key, weights.size // keys, keys, dropout).reshape(weights.shape)
        out = mx.where(is_kept, weights * keep_scale(dropout), 0) @ v
    else:
        out = attend(q, k, v, mask=bias)
    return mx.where(is_blind, 0, out).reshape(shape)


def limit_norms(table: mx.array, indices: _Array, *, max_norm: float, norm_type: float) -> mx.array:
    rows = clamped(indices, len(table)).flatten()
    norms = mx.linalg.norm(table[rows].astype(mx.float32), norm_type, 1)
    factors = mx.where(norms > max_norm, max_norm / (norms + 1e-7), 1)
    return (table * mx.ones(len(table)).at[rows].minimum(factors)[:, None]).astype(table.dtype)


def _overhang(axis: WindowAxis) -> int:
    """How far the last window reaches past the end of the input."""
    last = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation
    return max(last + 1 - axis.padding - axis.input, 0)


def _convolved(x: mx.array, weight: mx.array, windows: Windows, groups: int) -> mx.array:
    if groups > 1 and len(windows) == 3:  # MLX has groups for one and two axes.
        pairs = zip(mx.split(x, groups, 1), mx.split(weight, groups, 0), strict=True)
        return mx.concatenate([_convolved(*pair, windows, 1) for pair in pairs], 1)
    before = [axis.padding for axis in windows]
    out = mx.conv_general(
        mx.moveaxis(x, 1, -1),
        mx.moveaxis(weight, 1, -1),
        [axis.stride for axis in windows],
        (before, list(map(max, before, map(_overhang, windows)))),
        [axis.dilation for axis in windows],
        groups=groups,
    )
    return mx.moveaxis(out[(slice(None), *[slice(axis.output) for axis in windows])], -1, 1)


def _biased(images: mx.array, bias: mx.array | None) -> mx.array:
    return images if bias is None else images + bias.reshape(-1, *[1] * (images.ndim - 2))


def conv(x: _Array, weight: _Array, bias: _Array | None, **options: Unpack[Options]) -> mx.array:
    windows = windows_for(x, weight, bias, options)
    x, weight, bias = _in_float_of(weight, x, weight, bias)
    return _biased(_convolved(x, weight, windows, options["groups"]), bias)


def conv_transpose(
    x: _Array,
    weight: _Array,
    bias: _Array | None,
    *,
    output_padding: Shape,
    **options: Unpack[Options],
) -> mx.array:
    windows, groups = windows_for(x, weight, bias, options, output_padding), options["groups"]
    x, weight, bias = _in_float_of(weight, x, weight, bias)
    # It is the gradient of a convolution, whose own result is never computed.
    out = mx.zeros((len(x), weight.shape[1] * groups, *[axis.input for axis in windows]), x.dtype)
    _, (out,) = mx.vjp(lambda images: _convolved(images, weight, windows, groups), [out], [x])
    return _biased(out, bias)


def conv_weight_grad(
    x: _Array, image: _Array, *, kernel: Shape, **options: Unpack[Options]
) -> mx.array:
    axes, groups = [], options["groups"]
    for axis, each in enumerate(zip(kernel, options["stride"], options["dilation"], strict=True)):
        before, _ = padding_pair(options["padding"], axis, (each[0] - 1) * each[2] + 1)
        axes.append(WindowAxis(x.shape[2 + axis], image.shape[2 + axis], *each, before))
    x, image = _in_float_of(image, x, image)
    zeros = mx.zeros((image.shape[1], x.shape[1] // groups, *kernel), x.dtype)
    return mx.vjp(lambda weight: _convolved(x, weight, tuple(axes), groups), [zeros], [image])[1][0]


def _counts(axis: WindowAxis, with_padding: bool) -> Array:
    """What each window's sum is divided by."""
    taps = np.arange(axis.output)[:, None] * axis.stride + np.arange(axis.kernel) * axis.dilation
    if with_padding:
        return (taps < axis.input + 2 * axis.padding).sum(1)
    return ((taps >= axis.padding) & (taps < axis.input + axis.padding)).sum(1)


def pool(x: mx.array, **options: Unpack[pooling.Options]) -> Any:
    """Axis by axis, from the last, so that the first of equal maxima gets the gradient."""
    if dtype_of(x).kind != "f":
        return NotImplemented
    kind = options["kind"]
    out = x if kind == "max" else x.astype(mx.float32)
    for place, axis in reversed(list(enumerate(pooling.windows_for(x.shape, options), 2))):
        widths = [(0, 0)] * x.ndim
        widths[place] = axis.padding, _overhang(axis)
        padded = mx.pad(out, widths, constant_values=-math.inf if kind == "max" else 0)
        span, before = (axis.output - 1) * axis.stride + 1, (slice(None),) * place
        starts = range(0, axis.kernel * axis.dilation, axis.dilation)
        out, *taps = (padded[(*before, slice(at, at + span, axis.stride))] for at in starts)
        for tap in taps:
            out = mx.where((tap > out) | mx.isnan(tap), tap, out) if kind == "max" else out + tap
        if kind != "max":
            counts = _counts(axis, kind == "padded_mean").reshape(-1, *[1] * (x.ndim - place - 1))
            out = out / lift(counts.astype(np.float32))
    return out.astype(x.dtype)


def adaptive_mean_pool(x: mx.array, *, kind: str, size: tuple[int | None, ...]) -> Any:
    pairs = [(wanted or given, given) for wanted, given in zip(size, x.shape[2:], strict=True)]
    if dtype_of(x).kind != "f" or any(given % wanted for wanted, given in pairs):
        return NotImplemented
    sizes = [each for wanted, given in pairs for each in (wanted, given // wanted)]
    cells = x.astype(mx.float32).reshape(*x.shape[:2], *sizes)
    return cells.mean(tuple(range(3, cells.ndim, 2))).astype(x.dtype)
