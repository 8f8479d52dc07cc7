"""Ops that accumulate along an axis."""

import math
from collections.abc import Callable

from lucid._composed.precision import narrowed, widened, widest
from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.creation import arange
from lucid._functions.elementwise import logaddexp, maximum, minimum, multiply, where
from lucid._functions.joining import concatenate, stack
from lucid._ops import cumulative as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor


def running(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
    """The running results of an associative function along the first axis, in linear work."""
    if len(x) < 2:
        return x.clone()
    odd = running(combine, combine(x[:-1:2], x[1::2]))
    even = concatenate([x[:1], combine(odd[: (len(x) - 1) // 2], x[2::2])])
    return concatenate([stack([even[: len(odd)], odd], 1).flatten(0, 1), even[len(odd) :]])


@composition(ops.logcumsumexp)
def _logcumsumexp(x: Tensor, *, axis: int) -> Tensor:
    # The first term passes through no sum, which would keep the gradient from minus infinity.
    terms = where(x == -math.inf, -math.inf, widened(x))
    return narrowed(running(logaddexp, terms.swapaxes(0, axis)).swapaxes(0, axis), x)


@composition(ops.running_argmax)
def _running_argmax(x: Tensor, *, axis: int, largest: bool) -> Tensor:
    x = x.detach().swapaxes(0, axis)
    is_best = (x == running(maximum if largest else minimum, x)) | x.isnan()
    steps = arange(len(x)).reshape(len(x), *[1] * (x.ndim - 1))
    return running(maximum, where(is_best, steps, 0)).swapaxes(0, axis)


@composition(ops.cumprod)
def _cumprod(x: Tensor, *, axis: int) -> Tensor:
    # It only multiplies, so that all its derivatives hold at zeros.
    products = running(multiply, widest(x).swapaxes(0, axis)).swapaxes(0, axis)
    return products.astype(x.dtype) if x.data.dtype.kind in "fc" else products


@gradient(ops.cumsum)
def _cumsum(needs: Needs, grad: Tensor, result: None, x: Tensor, *, axis: int) -> Gradients:
    return (grad.flip(axis).cumsum(axis).flip(axis),)
