"""Which steps a region can take over from their own rules."""

import math
from collections.abc import Sequence

import numpy as np

from lucid._capture.graph import Value
from lucid._compile.lowering import LOGIC, RULES, TESTS
from lucid._compile.trace import Role, Traced
from lucid._ops import (
    activation,
    arithmetic,
    attention,
    dropout,
    embedding,
    indexing,
    layer_norm,
    linalg,
    linear,
    logic,
    matmul,
    recurrent,
    reductions,
    searching,
    shapes,
    unary,
)

__all__ = ["EXACT_INTEGERS", "can_lower", "is_plain_view"]

# The runner holds booleans and integers as floats, which are exact up to here.
EXACT_INTEGERS = 1 << 24
# A longer sum is left to the op's own rule, which adds in pairs.
_LONGEST_SUM = 1 << 15
_MOST_AXES = 4
# With more, the attention kernel saves more than the break in a loop costs.
_MOST_QUERIES = 4
# Its square is a normal float32.
_LEAST_NORM = 1e-15

_VIEWS = (
    *(shapes.reshape, shapes.flatten, shapes.squeeze, shapes.unsqueeze, shapes.transpose),
    *(shapes.broadcast_to, shapes.split, shapes.unbind, indexing.getitem, unary.result),
)
_POWERS = (1, 2, 3, 0.5, -0.5, -1)


def _steps_forward(index: Sequence[object]) -> bool:
    return not any(isinstance(x, slice) and x.step is not None and x.step < 0 for x in index)


def is_plain_view(step: Traced) -> bool:
    """Whether the step's results are its operand at other strides, none of them negative."""
    return (
        step.role is Role.VIEWS
        and step.op in _VIEWS
        and len(step.operands) == 1
        and _steps_forward(step.options.get("index", ()))
    )


def _fits_operands(step: Traced, dtype: np.dtype[np.generic]) -> bool:
    arrays = step.inputs[:1] if step.op is dropout.dropout else step.inputs
    for value in (*arrays, *step.results):
        if (value.dtype != dtype and value.dtype.kind not in "biu") or 0 in value.shape:
            return False
    if any(len(value.shape) > _MOST_AXES for value in (*arrays, *step.results)):
        return False
    numbers = [x for x in step.operands if x is not None and not isinstance(x, Value)]
    return all(
        isinstance(x, float) or (type(x) in (int, bool) and abs(x) <= EXACT_INTEGERS)
        for x in numbers
    )


def can_lower(step: Traced, dtype: np.dtype[np.generic], in_loop: bool) -> bool:
    """Whether the runner, computing in `dtype`, gives what the step's own rule does."""
    op, options, operands = step.op, step.options, step.operands
    if step.role is not Role.COMPUTES or op not in RULES or not _fits_operands(step, dtype):
        return False
    out, inputs = step.results[0], step.inputs
    if op in TESTS:
        has_floats = any(x.dtype == dtype for x in inputs)
        has_integers = any(x.dtype.kind in "iu" for x in inputs)
        return not (has_integers and (has_floats or any(isinstance(x, float) for x in operands)))
    if op in LOGIC or op is logic.invert:
        return out.dtype.kind == "b"
    if op is searching.argmax:
        return (
            options["axis"] is not None
            and len(inputs[0].shape) > 0
            and max(inputs[0].shape) <= EXACT_INTEGERS
        )
    if op in (shapes.stack, shapes.concatenate) and all(x.dtype == out.dtype for x in inputs):
        return True
    if out.dtype != dtype:
        return False
    if op in (reductions.sum, reductions.mean, reductions.var):
        shape, axes = inputs[0].shape, options["axes"]
        count = math.prod([shape[axis] for axis in axes])
        return options.get("correction", 0) < count <= _LONGEST_SUM and inputs[0].dtype == dtype
    if op in (layer_norm.normalize, linalg.vector_norm):
        count = math.prod([inputs[0].shape[axis] for axis in options["axes"]])
        is_plain = options["order"] == 2 and options.get("eps", 1) >= _LEAST_NORM
        return is_plain and count <= _LONGEST_SUM and inputs[0].dtype == dtype
    if op in (attention.attention, attention.multi_head_attention):
        return in_loop and _is_small_attention(step)
    if op is embedding.embedding:
        table, indices = inputs
        return (
            indices.dtype.kind in "iu"
            and not options.get("sparse")
            and table.shape[0] <= EXACT_INTEGERS
            and math.prod(indices.shape) <= _LONGEST_SUM // 4
        )
    if op in (linear.linear, matmul.matmul):
        return (
            all(x.dtype == dtype and max(x.shape) <= _LONGEST_SUM for x in inputs)
            and math.prod(out.shape[:-1]) <= _LONGEST_SUM
        )
    size = math.prod(out.shape)
    pairs = zip(operands, step.needs, strict=True)
    if any(
        need and size > _LONGEST_SUM * math.prod(x.shape)
        for x, need in pairs
        if isinstance(x, Value)
    ):
        return False
    if op is arithmetic.power:
        return isinstance(operands[0], Value) and len(inputs) == 1 and operands[1] in _POWERS
    if op is arithmetic.clip:
        return len(inputs) == 1
    if op is indexing.setitem:
        return len(operands) == 2 and _steps_forward(options["index"]) and _can_write(step)
    if op is dropout.dropout:
        return (
            len(inputs) == 2
            and bool(out.shape)
            and not (options.get("shift") or options.get("fill"))
        )
    if op is layer_norm.layer_norm:
        return options["axes"] == 1
    if op is recurrent.recurrent_cell:
        return len(operands) == 8 and operands[7] is None
    return op is not activation.softmax or len(out.shape) > 0


def _is_small_attention(step: Traced) -> bool:
    """Whether a few queries attend with no dropout, and each to keys of its own head."""
    (q, k, v, *masks), options = step.inputs, step.options
    return (
        not (options["dropout"] or options["causal"] or isinstance(step.operands[3], Value))
        and q.shape[:-2] == k.shape[:-2] == v.shape[:-2] == step.results[0].shape[:-2]
        and q.dtype == k.dtype == v.dtype
        and q.shape[-2] <= _MOST_QUERIES
        and k.shape[-2] <= _LONGEST_SUM
        and all(len(x.shape) <= len(q.shape) + ("heads" in options) for x in masks)
    )


def _can_write(step: Traced) -> bool:
    """Whether the place is not empty, and has at least the axes of the values."""
    place = np.broadcast_to(0, step.results[0].shape)[step.options["index"]]
    axes = max([len(x.shape) for x in step.inputs[1:]], default=0)
    return place.size > 0 and axes <= place.ndim <= _MOST_AXES
