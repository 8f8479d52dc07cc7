"""The shapes of common ops' results, in terms of their operands' sizes.

A rule takes an operand's shape in its place, or None for one that is no array, and returns a shape
or a list of them. It runs on traced numbers, so each comparison in it becomes a condition. An op
without a rule works too: its results' sizes are then known only once it has run.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._capture.graph import Step, Value
from lucid._capture.numbers import computed, example_of, formula_of
from lucid._ops import (
    activation,
    arithmetic,
    attention,
    borders,
    conv,
    cumulative,
    distances,
    draws,
    embedding,
    guarded,
    image_norm,
    indexing,
    interpolate,
    layer_norm,
    linear,
    logic,
    pooling,
    recurrent,
    reductions,
    response_norm,
    scans,
    scattering,
    searching,
    sequences,
    shapes,
    sliding,
    special,
    suppression,
    unary,
)
from lucid._ops.matmul import matmul
from lucid._ops.record import Op
from lucid._ops.windows import padding_pair

__all__ = ["DATA_DEPENDENT", "result_shapes"]

# A size is an int or a traced number, and None in a result where the data decide.
Shape = tuple[Any, ...]
_Rule = Callable[..., Shape | list[Shape] | None]

# The ops whose operands' values may decide a size.
DATA_DEPENDENT = frozenset(
    (
        *(searching.nonzero, searching.unique, suppression.nms, scattering.bincount),
        *(sequences.pack_padded, sequences.pad_packed, sequences.unpack_list, sequences.unpad_list),
        *(indexing.take, embedding.one_hot),
    )
)

_rules: dict[Op, _Rule] = {}


def result_shapes(
    step: Step, operands: Sequence[Shape | None], options: dict[str, Any]
) -> list[Shape] | None:
    """The shape of each of the step's results, or None if its op has no rule."""
    values = [x for x in step.operands[1:] if type(x) is Value]
    is_masked = any(x.dtype == np.bool_ for x in values)
    if step.op not in _rules or (step.op is indexing.take and is_masked):
        return None
    found = _rules[step.op](*operands, **options)
    return [found] if isinstance(found, tuple) else found and found[: len(step.shapes)]


def _rule(*ops: Op) -> Callable[[_Rule], _Rule]:
    def enter(rule: _Rule) -> _Rule:
        _rules.update(dict.fromkeys(ops, rule))
        return rule

    return enter


def _ops_of(*topics: object) -> list[Op]:
    return [each for topic in topics for each in vars(topic).values() if type(each) is Op]


def _same(*sizes: Any) -> Any:
    """The simplest of sizes that the op has found equal."""
    simplest = min(sizes, key=lambda size: len(repr(formula_of(size))))
    for size in sizes:
        if not size == simplest:
            raise ValueError(f"sizes that must be equal are {example_of(sizes)}")
    return simplest


def _broadcast_size(a: Any, b: Any) -> Any:
    if example_of(a) != example_of(b):
        one, other = (a, b) if example_of(a) == 1 else (b, a)
        _same(one, 1)
        return other
    # Where the example has ones, either of them may be the one that grows.
    return computed("broadcast", a, b) if example_of(a) == 1 else _same(a, b)


def _broadcast(*operands: Shape | None) -> Shape:
    given = [shape for shape in operands if shape is not None]
    ndim = max(map(len, given), default=0)
    columns = zip(*[(1,) * (ndim - len(shape)) + shape for shape in given], strict=True)
    return tuple([functools.reduce(_broadcast_size, column) for column in columns])


def _with(shape: Shape, axis: int, *sizes: Any) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@_rule(*_ops_of(arithmetic, logic, guarded))
def _elementwise(*operands: Shape | None, **_: object) -> Shape:
    return _broadcast(*operands)


@_rule(*_ops_of(unary, cumulative), *activation.activations.values(), activation.softmax)
@_rule(shapes.flip, shapes.roll, shapes.triangle, searching.argsort, layer_norm.normalize)
@_rule(indexing.setitem, indexing.scatter_add, scattering.scatter, special.erfc, special.ndtr)
@_rule(response_norm.global_response_norm)
def _like_first(x: Shape | None, *_: object, **options: object) -> Shape | None:
    return x


@_rule(unary.full, shapes.broadcast_to, indexing.index_sum, draws.uniform, draws.normal)
def _given(*_: object, shape: Shape, **options: object) -> Shape:
    return tuple(shape)


@_rule(unary.arange)
def _arange(*, start: Any, stop: Any, step: Any, dtype: object) -> Shape:
    if all(isinstance(x, int) for x in (start, stop, step)):
        return (computed("max", -((start - stop) // step), 0),)
    return (computed("max", math.ceil((stop - start) / step), 0),)


@_rule(reductions.sum, reductions.mean, reductions.var, reductions.amax, reductions.amin)
@_rule(reductions.logsumexp, reductions.prod, logic.any_true, logic.all_true, distances.vector_norm)
def _reduced(x: Shape, *, axes: Sequence[int], keepdims: bool = True, **_: object) -> Shape:
    return tuple(
        [1 if axis in axes else n for axis, n in enumerate(x) if keepdims or axis not in axes]
    )


@_rule(searching.argmax, searching.argmin)
def _position(x: Shape, *, axis: int | None, keepdims: bool) -> Shape | list[Shape] | None:
    return _reduced(x, axes=range(len(x)) if axis is None else (axis,), keepdims=keepdims)


@_rule(searching.argtopk)
def _topk(x: Shape, *, k: int, axis: int, largest: bool) -> Shape:
    return _with(x, axis, k)


# Shapes and indices


@_rule(shapes.reshape)
def _reshape(x: Shape, *, shape: Shape) -> Shape:
    known = math.prod([n for n in shape if example_of(n) != -1])
    if -1 in example_of(shape):
        _same(math.prod(x) % known, 0)
    else:
        _same(math.prod(x), known)
    return tuple([math.prod(x) // known if n == -1 else n for n in shape])


@_rule(shapes.flatten)
def _flatten(x: Shape, *, start: int, stop: int) -> Shape:
    return (*x[:start], math.prod(x[start:stop]), *x[stop:])


@_rule(shapes.squeeze)
def _squeeze(x: Shape, *, axes: Sequence[int]) -> Shape:
    return tuple([n for axis, n in enumerate(x) if axis not in axes or n != 1])


@_rule(shapes.unsqueeze)
def _unsqueeze(x: Shape, *, axis: int) -> Shape:
    return (*x[:axis], 1, *x[axis:])


@_rule(shapes.transpose)
def _transpose(x: Shape, *, axes: Sequence[int]) -> Shape:
    return tuple([x[axis] for axis in axes])


@_rule(shapes.pad, borders.pad_constant, borders.pad_repeating)
def _pad(x: Shape, *, widths: Sequence[Sequence[int]], **_: object) -> Shape:
    return tuple([n + sum(pair) for n, pair in zip(x, widths, strict=True)])


@_rule(shapes.concatenate)
def _concatenate(*parts: Shape, axis: int) -> Shape:
    columns = enumerate(zip(*parts, strict=True))
    return tuple([sum(sizes) if each == axis else _same(*sizes) for each, sizes in columns])


@_rule(shapes.stack)
def _stack(*parts: Shape, axis: int) -> Shape:
    shape = [_same(*sizes) for sizes in zip(*parts, strict=True)]
    return (*shape[:axis], len(parts), *shape[axis:])


@_rule(shapes.split)
def _split(x: Shape, *, sizes: Shape, axis: int) -> list[Shape]:
    _same(x[axis], sum(sizes))
    return [_with(x, axis, size) for size in sizes]


@_rule(shapes.unbind)
def _unbind(x: Shape, *, axis: int) -> list[Shape]:
    return [_with(x, axis)] * int(x[axis])


@_rule(sequences.unpack_list, sequences.unpad_list)
def _unpack(x: Shape, counts: Shape, order: Shape | None = None, **options: object) -> None:
    """There is a result for each sequence, so their number is fixed."""
    int((counts if options else order or (0,))[0])


@_rule(sliding.slide)
def _slide(x: Shape, *, axis: int, size: int, step: int) -> Shape:
    return (*_with(x, axis, (x[axis] - size) // step + 1), size)


def _slice_length(part: slice, size: Any) -> Any:
    step = 1 if part.step is None else part.step
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def bound(index: Any, default: Any) -> Any:
        if index is None:
            return default
        return computed("max", index + size, first) if index < 0 else computed("min", index, last)

    start = bound(part.start, first if step > 0 else last)
    stop = bound(part.stop, last if step > 0 else first)
    return computed("max", -((start - stop) // step), 0)


@_rule(indexing.getitem, indexing.take)
def _indexed(x: Shape, *arrays: Shape, index: indexing.Index) -> Shape:
    parts = list(index) if any(part is ... for part in index) else [*index, ...]
    skipped = len(x) - sum(part is not None and part is not ... for part in parts)
    sizes, place = list(x), 0
    shape: list[Any] = []
    picking: list[Any] = []
    for position, part in enumerate(parts):
        if part is ...:
            shape, sizes = shape + sizes[:skipped], sizes[skipped:]
        elif part is None or isinstance(part, slice):
            shape.append(1 if part is None else _slice_length(part, sizes.pop(0)))
        else:
            place = place if picking else len(shape)
            picking.append(position)
            sizes.pop(0)
    if arrays and picking[-1] - picking[0] >= len(picking):
        place = 0
    return (*shape[:place], *_broadcast(*arrays), *shape[place:])


@_rule(indexing.gather)
def _gather(x: Shape, positions: Shape, **_: object) -> Shape:
    return positions


# Layers


@_rule(matmul)
def _matmul(a: Shape, b: Shape) -> Shape:
    _same(a[-1], b[-2:][0])
    return (*_broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@_rule(linear.linear)
def _linear(x: Shape, weight: Shape, bias: object) -> Shape:
    _same(x[-1], weight[-1])
    return (*x[:-1], *weight[:-1])


@_rule(linear.feed_forward)
def _feed_forward(x: Shape, w1: Shape, b1: object, w2: Shape, *_: object, p: float) -> Shape:
    _same(x[-1], w1[-1])
    return (*x[:-1], w2[0])


@_rule(embedding.embedding)
def _embedding(table: Shape, indices: Shape, **_: object) -> Shape:
    return (*indices, table[1])


@_rule(embedding.one_hot)
def _one_hot(labels: Shape, *, classes: int, dtype: object) -> Shape:
    return (*labels, None if classes < 0 else classes)


@_rule(layer_norm.layer_norm)
def _layer_norm(x: Shape, weight: Shape | None, bias: Shape | None, **_: object) -> Shape:
    for size, own in zip((weight or bias or ())[::-1], x[::-1], strict=False):
        _same(size, own)
    return x


@_rule(image_norm.image_norm, image_norm.image_norm_of_sum)
def _image_norm(x: Shape, *others: Shape | None, **_: object) -> list[Shape]:
    weight, _bias, residual, mean, _variance = others
    _same(x[1], *(weight or mean or ()))
    return [tuple(map(_same, x, residual or x))]


def _window_counts(
    sizes: Shape,
    kernel: Shape,
    *,
    stride: Shape,
    padding: Shape | str,
    dilation: Shape,
    **rest: Any,
) -> list[Any]:
    counts = []
    for axis, size in enumerate(sizes):
        extent, step = (kernel[axis] - 1) * dilation[axis] + 1, stride[axis]
        before, after = padding_pair(padding, axis, extent)
        room = size + before + after - extent
        if "output_padding" in rest:
            counts.append(
                (size - 1) * step + extent + rest["output_padding"][axis] - before - after
            )
        elif rest.get("ceil_mode"):
            counts.append(computed("min", room + step - 1, size + before - 1) // step + 1)
        else:
            counts.append(room // step + 1)
    return counts


@_rule(conv.conv, conv.conv_batch_norm, conv.conv_batch_norm_relu)
def _conv(x: Shape, weight: Shape, *others: Shape | None, groups: int, **options: Any) -> Shape:
    _same(x[1], weight[1] * groups)
    shape = (x[0], weight[0], *_window_counts(x[2:], weight[2:], **options))
    residual = others[3] if len(others) > 3 else None
    return tuple(map(_same, shape, residual or shape))


@_rule(conv.conv_transpose)
def _conv_transpose(x: Shape, weight: Shape, bias: object, *, groups: int, **options: Any) -> Shape:
    _same(x[1], weight[0])
    return (x[0], weight[1] * groups, *_window_counts(x[2:], weight[2:], **options))


@_rule(pooling.max_pool, pooling.mean_pool)
def _pool(x: Shape, **options: Any) -> Shape:
    return (*x[:2], *_window_counts(x[2:], **options))


@_rule(pooling.adaptive_max_pool, pooling.adaptive_mean_pool)
def _adaptive_pool(x: Shape, *, kind: str, size: Shape) -> Shape:
    return (*x[:2], *[old if new is None else new for old, new in zip(x[2:], size, strict=True)])


@_rule(interpolate.interpolate)
def _interpolate(x: Shape, *, size: Shape | None, scale_factor: Shape, **_: object) -> Shape:
    if size is None:
        factors = [int(f) if float(f).is_integer() else f for f in scale_factor]
        size = tuple([math.floor(n * f) for n, f in zip(x[2:], factors, strict=True)])
    return (*x[:2], *size)


@_rule(attention.attention)
def _attention(q: Shape, k: Shape, v: Shape, *_: object, stack: Shape, **options: object) -> Shape:
    _same(q[-1], k[-1])
    _same(k[-2], v[-2])
    return (*stack, q[-2], v[-1])


@_rule(attention.multi_head_attention)
def _multi_head_attention(q: Shape, k: Shape, v: Shape, *_: object, **options: object) -> Shape:
    return (_same(q[0], k[0], v[0]), q[1], v[2])


# Sequences


def _batch_of(x: Shape, sizes: Shape | None, order: Shape | None, batch_first: bool) -> Any:
    if sizes is not None:
        return None if order is None else order[0]
    return 1 if len(x) == 2 else x[not batch_first]


@_rule(recurrent.recurrent_stack)
def _recurrent_stack(x: Shape, *others: Any, directions: int, **options: Any) -> list[Shape]:
    h0, c0, sizes, order, _, *weights = others
    _same(x[-1], weights[0][1])
    batch = _batch_of(x, sizes, order, options["batch_first"])
    if h0 is not None:
        batch = _same(*[state[1] for state in (h0, c0) if state], *[batch] * (batch is not None))
    passes, (gates, width) = len(recurrent.by_pass(weights)), weights[1]
    return [(*x[:-1], directions * width), (passes, batch, width), (passes, batch, gates // 4)]


@_rule(recurrent.recurrent_cell)
def _recurrent_cell(x: Shape, *others: Any, mode: str) -> list[Shape]:
    h0, c0, weight_ih, weight_hh = others[:4]
    _same(x[1], weight_ih[1])
    states = [state for state in (h0, c0) if state]
    batch = _same(x[0], *[state[0] for state in states])
    return [(batch, _same(weight_hh[1], *[state[1] for state in states]))] * 2


@_rule(sequences.pack_padded)
def _pack_padded(x: Shape, lengths: Shape, *, batch_first: bool, **_: object) -> list[Shape]:
    batch = _same(x[not batch_first], lengths[0])
    return [(None, *x[2:]), (None,), (batch,), (batch,)]


@_rule(sequences.pad_packed)
def _pad_packed(x: Shape, sizes: Shape, order: Shape | None, **options: Any) -> list[Shape]:
    batch, steps = _batch_of(x, sizes, order, False), options["total_length"]
    steps = sizes[0] if steps is None else steps
    return [(batch, steps, *x[1:]) if options["batch_first"] else (steps, batch, *x[1:]), (batch,)]


@_rule(scans.min_gru)
def _min_gru(x: Shape, _: object, *pack: Shape | None, **options: bool) -> list[Shape]:
    batch = _batch_of(x, pack[0], pack[1], options["batch_first"])
    return [(*x[:-1], x[-1] // 2), (batch, x[-1] // 2)]


@_rule(scans.causal_conv)
def _causal_conv(x: Shape, weight: Shape, *rest: Shape | None, batch_first: bool) -> list[Shape]:
    return [x, (_batch_of(x, rest[-2], rest[-1], batch_first), weight[0] - 1, x[-1])]


@_rule(scans.selective_scan)
def _selective_scan(x: Shape, *rest: Any, batch_first: bool) -> list[Shape]:
    return [x, (_batch_of(x, rest[-2], rest[-1], batch_first), *rest[1])]
