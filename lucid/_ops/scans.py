"""Recurrences that are linear in their state.

The layers' ops take steps as (steps, batch, width), with `batch_first` as (batch, steps, width),
or with `batch_sizes` as the rows of a pack. Its states come longest sequence first; its `order`
only tells how many there are, empty ones included. The ops compute in their first operand's dtype,
start from zeros without an `initial` state, and return the final one too.
"""

import math

from lucid import _kernels
from lucid._base.arrays import Array, broadcast_view, contiguous, sum_over
from lucid._ops.record import Grads, Needs, Result, op
from lucid._ops.staging import computable, stored_as

__all__ = ["causal_conv", "linear_scan", "min_gru", "selective_scan", "staged", "timeline_of"]


def staged(x: Array, like: Array) -> Array:
    """`x` in C order, and in the precision in which kernels work on `like`."""
    return contiguous(x if x.dtype.kind == like.dtype.kind == "c" else computable(x, like.dtype))


def timeline_of(
    x: Array, batch_sizes: Array | None, order: Array | None, batch_first: bool
) -> tuple[Array | None, int, bool]:
    """The layout of `x`, as kernels take it."""
    if batch_sizes is None:
        return None, x.shape[0 if batch_first else 1], batch_first
    batch = int(batch_sizes[:1].sum()) if order is None else len(order)
    return batch_sizes.copy(), batch, False


def _or_zeros(x: Array | None, shape: tuple[int, ...], like: Array) -> Array:
    return _kernels.zeros(shape, like.dtype) if x is None else staged(x, like)


def _filled(grads: list[Array | None], steps: tuple[int, ...], state: Array) -> tuple[Array, Array]:
    """The gradients of an op's steps and of its final state, with zeros for a missing one."""
    return _or_zeros(grads[0], steps, state), _or_zeros(grads[1], state.shape, state)


def _as_three_axes(a: Array, shape: tuple[int, ...], axis: int) -> Array:
    """`a` with the axes before `axis` merged, and those after it. It stays small where it can."""
    before, after = a.shape[:axis], a.shape[axis + 1 :]
    if math.prod(before) != 1:
        before = shape[:axis]
    if math.prod(after) != 1 or a.dtype.kind == "c":
        after = shape[axis + 1 :]
    a = staged(broadcast_view(a, (*before, a.shape[axis], *after)), a)
    return a.reshape(math.prod(before), a.shape[axis], math.prod(after))


@op(cost=lambda out, *operands, **options: 2 * out.size, ignores=[1], reads_result=True)
def linear_scan(
    needs: Needs, a: Array, b: Array, initial: Array | None, *, axis: int, reverse: bool
) -> Result:
    """`h[t] = a[t] * h[t - 1] + b[t]` along `axis`, for operands of one dtype.

    `a` has as many axes as `b` and broadcasts to it. `initial` is like `b` without `axis`.
    """
    shape = b.shape
    factors, terms = _as_three_axes(a, shape, axis), _as_three_axes(b, shape, axis)
    first = None if initial is None else staged(initial, b).reshape(terms.shape[::2])
    h = _kernels.linear_scan(factors, terms, first, reverse)
    out = stored_as(h.reshape(shape), b.dtype)

    def vjp(grad: Array) -> Grads:
        grad = staged(grad, h).reshape(h.shape)
        grads = _kernels.linear_scan(factors, grad, first, reverse, h, needs[0])
        shapes = shape, shape, shape[:axis] + shape[axis + 1 :]
        return [x if x is None else x.reshape(to) for x, to in zip(grads, shapes, strict=True)]

    return out, vjp, (a, *((out, initial) if needs[0] else ()))


@op(cost=lambda out, inputs, *operands, **options: 3 * inputs.size)
def min_gru(
    needs: Needs,
    inputs: Array,
    initial: Array | None,
    batch_sizes: Array | None,
    order: Array | None,
    *,
    batch_first: bool,
    reverse: bool,
    positive: bool,
) -> Result:
    """The states of minGRU, from `inputs` that hold its candidates and then its gates."""
    dtype, inputs = inputs.dtype, staged(inputs, inputs)
    line = timeline_of(inputs, batch_sizes, order, batch_first)
    first = _or_zeros(initial, (line[1], inputs.shape[-1] // 2), inputs)
    h, final = _kernels.min_gru(inputs, first, line, reverse, positive)

    def vjp(grads: list[Array | None]) -> Grads:
        filled = _filled(grads, h.shape, first)
        return *_kernels.min_gru(inputs, first, line, reverse, positive, h, filled), None, None

    return (stored_as(h, dtype), stored_as(final, dtype)), vjp, (inputs, first, h)


@op(cost=lambda out, x, weight, *operands, **options: 2 * x.size * len(weight))
def causal_conv(
    needs: Needs,
    x: Array,
    weight: Array,
    bias: Array | None,
    initial: Array | None,
    batch_sizes: Array | None,
    order: Array | None,
    *,
    batch_first: bool,
) -> Result:
    """Each column of `x` filtered along time by its own of `weight` (taps, width).

    The state (batch, taps - 1, width) holds the last inputs, oldest first.
    """
    dtype, x = x.dtype, staged(x, x)
    line, weight = timeline_of(x, batch_sizes, order, batch_first), staged(weight, x)
    first = _or_zeros(initial, (line[1], len(weight) - 1, x.shape[-1]), x)
    y, final = _kernels.causal_conv(x, weight, bias, first, line)

    def vjp(grads: list[Array | None]) -> Grads:
        filled = _filled(grads, x.shape, first)
        grad_x, shares, grad_first = _kernels.causal_conv(x, weight, None, first, line, filled)
        return grad_x, sum_over(shares, (0,))[0], filled[0], grad_first, None, None

    return (stored_as(y, dtype), stored_as(final, dtype)), vjp, (x, weight, first)


@op(cost=lambda out, x, delta, a, *operands, **options: 7 * x.size * len(a))
def selective_scan(
    needs: Needs,
    x: Array,
    delta: Array,
    a: Array,
    b: Array,
    c: Array,
    initial: Array | None,
    batch_sizes: Array | None,
    order: Array | None,
    *,
    batch_first: bool,
) -> Result:
    """`y[t] = c[t] @ h[t]`, where `h[t] = exp(delta[t] * a) * h[t - 1] + outer(b[t], delta[t] *
    x[t])` is (states, width).

    Backward runs the recurrence again, so that no state is kept in between.
    """
    dtype, x = x.dtype, staged(x, x)
    line = timeline_of(x, batch_sizes, order, batch_first)
    delta, a, b, c = staged(delta, x), staged(a, x), staged(b, x), staged(c, x)
    first = _or_zeros(initial, (line[1], *a.shape), x)
    y, final = _kernels.selective_scan(x, delta, a, b, c, first, line)

    def vjp(grads: list[Array | None]) -> Grads:
        grad_x, grad_delta, *shares, grad_first = _kernels.selective_scan(
            x, delta, a, b, c, first, line, _filled(grads, x.shape, first)
        )
        sums = [sum_over(each, (0,))[0] for each in shares]
        return grad_x, grad_delta, *sums, grad_first, None, None

    return (stored_as(y, dtype), stored_as(final, dtype)), vjp, (x, delta, a, b, c, first)
