"""Ops that accumulate along an axis."""

from collections.abc import Callable

from lucid._composed.precision import narrowed, widened
from lucid._composed.table import composition
from lucid._functions.creation import arange
from lucid._functions.elementwise import logaddexp, maximum, minimum, where
from lucid._functions.joining import concatenate, stack
from lucid._ops import cumulative as ops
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
    return narrowed(running(logaddexp, widened(x).swapaxes(0, axis)).swapaxes(0, axis), x)


@composition(ops.running_argmax)
def _running_argmax(x: Tensor, *, axis: int, largest: bool) -> Tensor:
    x = x.detach().swapaxes(0, axis)
    is_best = (x == running(maximum if largest else minimum, x)) | x.isnan()
    steps = arange(len(x)).reshape(len(x), *[1] * (x.ndim - 1))
    return running(maximum, where(is_best, steps, 0)).swapaxes(0, axis)
