"""Scaled dot-product attention."""

import functools
import math

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, broadcast_view, sum_over
from lucid._ops import attention_sharing as sharing
from lucid._ops.attention_repair import RepairedCall
from lucid._ops.dropout import Key
from lucid._ops.record import Grads, Needs, Result, op, without_gradient
from lucid._ops.staging import computable, stored_as

__all__ = ["attention", "attention_mask", "multi_head_attention"]

_FLOAT32 = np.dtype(np.float32)


def _with_four_axes(array: Array, stack: tuple[int, ...]) -> Array:
    """The last stacking axis counts as the heads, and those before it as the samples."""
    if array.ndim < 4:
        return array.reshape((1,) * (4 - array.ndim) + array.shape)
    if len(stack) <= 2:
        return array
    tail = array.shape[-3:]
    if math.prod(array.shape[:-3]) == 1:
        return array.reshape(1, *tail)
    return broadcast_view(array, stack[:-1] + tail).reshape(math.prod(stack[:-1]), *tail)


def _grid(stack: tuple[int, ...]) -> tuple[int, int]:
    """How many samples and heads a stack has."""
    return math.prod(stack[:-1]), stack[-1] if stack else 1


def _unstacked(array: Array, stack: tuple[int, ...]) -> Array:
    """Undo `_with_four_axes`, for an array with one sample or all of them."""
    if len(stack) == 2:
        return array
    leading = (1,) * (len(stack) - 1) if len(array) == 1 else stack[:-1]
    return array.reshape((*leading, *array.shape[1:]) if stack else array.shape[2:])


def _by_group(grad: Array, heads: int) -> Array:
    """The gradient of an operand whose `heads` heads each serve a group of neighbours."""
    if not 1 < heads < grad.shape[1]:
        return grad
    groups = grad.reshape(len(grad), heads, grad.shape[1] // heads, *grad.shape[2:])
    return sum_over(groups, (2,))[:, :, 0]


def _unstacked_gradients(
    vjp: sharing.Dense, operands: tuple[Array, ...], stack: tuple[int, ...], grad: Array
) -> list[Array | None]:
    grads = vjp(grad if len(stack) == 2 else grad.reshape(*_grid(stack), *grad.shape[-2:]))
    unstacked = [
        None if each is None else _unstacked(_by_group(each, x.shape[1]), stack)
        for each, x in zip(grads, operands, strict=True)
    ]
    unstacked.insert(sharing.KEY, None)
    return unstacked


def _with_options(
    needs: Needs, true_ignores: bool, causal: bool, scale: float, dropout: float
) -> sharing.Attend:
    return functools.partial(
        attention, needs, true_ignores=true_ignores, causal=causal, scale=scale, dropout=dropout
    )


def _count_flops(out: Array, q: Array, k: Array, *others: Array, **options: object) -> int:
    """Both products in full, whatever is masked."""
    return 2 * math.prod(out.shape[:-1]) * k.shape[-2] * (q.shape[-1] + out.shape[-1])


@op(cost=_count_flops)
def attention(
    needs: Needs,
    q: Array,
    k: Array,
    v: Array,
    key: Key,
    *masks: Array,
    stack: tuple[int, ...],
    true_ignores: bool,
    causal: bool,
    scale: float,
    dropout: float,
) -> Result:
    """Attention for matrices whose leading axes broadcast to `stack`.

    Along the last of those axes, a key or value may also serve a group of neighbouring queries.
    `key` is dropout's.
    """
    dtype, counts = q.dtype, None
    is_plain = q.shape[:-2] == k.shape[:-2] == stack and q.ndim == v.ndim == 4
    if len(stack) > 2 and sharing.are_copied_often((q, k, v, *masks), stack):
        attend = _with_options(needs, true_ignores, causal, scale, dropout)
        return sharing.slice_by_slice(attend, needs, (q, k, v, *masks), int(key), stack)
    if not dtype is k.dtype is v.dtype is _FLOAT32:
        q, k, v = computable(q), computable(k, dtype), computable(v, dtype)
    if masks:
        masks = tuple([x if x.dtype.kind == "b" else computable(x, dtype) for x in masks])
        masks = tuple([_with_four_axes(mask, stack) for mask in masks])
    own_q = q
    if not is_plain:
        own_q, k, v = (
            _with_four_axes(q, stack),
            _with_four_axes(k, stack),
            _with_four_axes(v, stack),
        )
        q = broadcast_view(own_q, _grid(stack) + q.shape[-2:])
        if not (causal or dropout):  # Both go by a query's position.
            counts = sharing.joinable(q, k, v, masks)

    operands = (own_q, k, v, *masks)
    if counts:
        attend = _with_options(needs, true_ignores, causal, scale, dropout)
        out, vjp = sharing.with_queries_joined(attend, (q, *operands[1:]), *counts)
    else:
        bits = int(key)
        call: _kernels.AttentionCall | RepairedCall = _kernels.AttentionCall(
            q, k, v, masks, true_ignores, causal, scale, dropout, bits
        )
        settings = true_ignores, causal, scale, dropout, bits
        if call.spoiled:
            call = RepairedCall(call.out, operands, settings)
        out, vjp = (
            call.out,
            functools.partial(sharing.gradients_of, call, needs, operands, settings),
        )
    result = stored_as(out if is_plain else _unstacked(out, stack), dtype)
    return result, functools.partial(_unstacked_gradients, vjp, operands, stack), (*operands, out)


@without_gradient
def attention_mask(key: Key, *, shape: tuple[int, ...], p: float) -> Array:
    """True for the weights that attention's dropout keeps: it gives them for identity values."""
    heads, (queries, keys) = math.prod(shape[:-2]), shape[-2:]
    q, k = np.zeros((1, heads, queries, 1), np.float32), np.zeros((1, 1, keys, 1), np.float32)
    v = np.eye(keys, dtype=np.float32)[None, None]
    call = _kernels.AttentionCall(q, k, v, (), False, False, 1, p, int(key))
    return call.out.astype(bool).reshape(shape)


@op(cost=_count_flops)
def multi_head_attention(
    needs: Needs, q: Array, k: Array, v: Array, *others: Key, heads: int, **options: object
) -> Result:
    """`attention` for (batch, tokens, features) whose features are cut into heads, as views."""

    def split(x: Array) -> Array:
        return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)

    def joined(x: Array) -> Array:
        return x.swapaxes(1, 2).reshape(len(x), x.shape[2], heads * x.shape[3])

    out, split_vjp, saved = attention(
        needs, split(q), split(k), split(v), *others, stack=(len(q), heads), **options
    )

    def vjp(grad: Array) -> Grads:
        grads = split_vjp(split(grad))
        return (*[None if x is None else joined(x) for x in grads[:3]], *grads[3:])

    return joined(out), vjp, saved
