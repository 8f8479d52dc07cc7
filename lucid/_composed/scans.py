"""Recurrences that are linear in their state. The layers' come down to `linear_scan`."""

from lucid._composed.precision import narrowed, widened
from lucid._composed.table import Gradients, composition, gradient
from lucid._composed.timeline import Timeline
from lucid._functions.creation import arange, zeros, zeros_like
from lucid._functions.elementwise import where
from lucid._functions.joining import concatenate
from lucid._functions.scans import linear_scan
from lucid._ops import scans as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor


def _time_first(x: Tensor, axis: int, reverse: bool) -> Tensor:
    x = x.transpose([axis, *range(axis), *range(axis + 1, x.ndim)])
    return x.flip(0) if reverse else x


def _time_back(x: Tensor, axis: int, reverse: bool) -> Tensor:
    x = x.flip(0) if reverse else x
    return x.transpose([*range(1, axis + 1), 0, *range(axis + 1, x.ndim)])


@composition(ops.linear_scan)
def _linear_scan(
    a: Tensor, b: Tensor, initial: Tensor | None, *, axis: int, reverse: bool
) -> Tensor:
    """Each round doubles the span of steps that `factors` and `h` stand for."""
    factors, h = (_time_first(widened(x), axis, reverse) for x in (a.broadcast_to(b.shape), b))
    if initial is not None:
        h = concatenate([factors[:1] * widened(initial) + h[:1], h[1:]])
    span = 1
    while span < len(h):
        h = concatenate([h[:span], factors[span:] * h[:-span] + h[span:]])
        factors = concatenate([factors[:span], factors[span:] * factors[:-span]])
        span *= 2
    return narrowed(_time_back(h, axis, reverse), b)


@gradient(ops.linear_scan)
def _linear_scan_grad(
    needs: Needs,
    grad: Tensor,
    result: Tensor,
    a: Tensor,
    b: Tensor,
    initial: Tensor | None,
    *,
    axis: int,
    reverse: bool,
) -> Gradients:
    """A scan the other way, with each step's factor taken from the next."""
    a, grad, h = (_time_first(x, axis, reverse) for x in (a.broadcast_to(b.shape), grad, result))
    grad_b = linear_scan(a.roll(-1, 0), grad, 0, reverse=True)
    grad_a = None
    if needs[0]:
        first = zeros_like(h[:1]) if initial is None else initial.unsqueeze(0)
        grad_a = _time_back(grad_b * concatenate([first, h])[: len(h)], axis, reverse)
    return grad_a, _time_back(grad_b, axis, reverse), (a[:1] * grad_b[:1]).sum(0)


def _or_zeros(initial: Tensor | None, shape: tuple[int, ...], like: Tensor) -> Tensor:
    return zeros(shape, dtype=like.dtype) if initial is None else widened(initial, like)


def _scan(a: Tensor, b: Tensor, initial: Tensor | None, reverse: bool) -> tuple[Tensor, Tensor]:
    first = _or_zeros(initial, b.shape[1:], b)
    h = linear_scan(a, b, 0, first, reverse)
    return h, h[0 if reverse else -1] if len(h) else first * 1


@composition(ops.min_gru)
def _min_gru(
    inputs: Tensor,
    initial: Tensor | None,
    batch_sizes: Tensor | None,
    order: Tensor | None,
    *,
    batch_first: bool,
    reverse: bool,
    positive: bool,
) -> tuple[Tensor, Tensor]:
    line = Timeline(inputs, batch_sizes, order, batch_first)
    candidates, gates = widened(inputs).chunk(2, -1)
    if positive:
        candidates = where(candidates >= 0, candidates + 0.5, candidates.sigmoid())
    z = gates.sigmoid()
    h, final = _scan(1 - line.padded(z), line.padded(z * candidates), initial, reverse)
    return narrowed(line.unpadded(h), inputs), narrowed(final, inputs)


@composition(ops.causal_conv)
def _causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    initial: Tensor | None,
    batch_sizes: Tensor | None,
    order: Tensor | None,
    *,
    batch_first: bool,
) -> tuple[Tensor, Tensor]:
    line, past = Timeline(x, batch_sizes, order, batch_first), len(weight) - 1
    steps = line.padded(widened(x))
    first = _or_zeros(initial, (steps.shape[1], past, steps.shape[2]), steps)
    stream, taps = concatenate([first.swapaxes(0, 1), steps]), widened(weight, x)
    y = steps * taps[past]
    for k in range(past):
        y = y + stream[k : k - past] * taps[k]
    if bias is not None:
        y = y + widened(bias, x)
    if line.live is None:
        final = stream[len(steps) :].swapaxes(0, 1)
    else:
        lengths = line.live.sum(0).unsqueeze(1)
        final = stream[lengths + arange(past), arange(len(lengths)).unsqueeze(1)]
    return narrowed(line.unpadded(y), x), narrowed(final, x)


@composition(ops.selective_scan)
def _selective_scan(
    x: Tensor,
    delta: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    initial: Tensor | None,
    batch_sizes: Tensor | None,
    order: Tensor | None,
    *,
    batch_first: bool,
) -> tuple[Tensor, Tensor]:
    """Padding has a `delta` of zero, which leaves the state as it is."""
    line = Timeline(x, batch_sizes, order, batch_first)
    inputs, delta = (line.padded(widened(each, x)).unsqueeze(2) for each in (x, delta))
    b, c = (line.padded(widened(each, x)).unsqueeze(3) for each in (b, c))
    h, final = _scan((delta * widened(a, x)).exp(), b * (delta * inputs), initial, False)
    return narrowed(line.unpadded((c * h).sum(2)), x), narrowed(final, x)
