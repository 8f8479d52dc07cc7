"""The ops that the runner can do, as nodes."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._capture.graph import Value
from lucid._compile.nodes import Ints, Node, Operand, View, Writer
from lucid._compile.trace import Role, Traced
from lucid._ops import (
    activation,
    arithmetic,
    dropout,
    embedding,
    indexing,
    layer_norm,
    linear,
    logic,
    matmul,
    recurrent,
    reductions,
    searching,
    shapes,
    unary,
)
from lucid._ops.ranges import SAFE_SQUARE
from lucid._ops.record import Op

__all__ = ["EXACT_INTEGERS", "Lowering", "can_lower", "is_plain_view"]

# The runner holds booleans and integers as floats, which are exact up to here.
EXACT_INTEGERS = 1 << 24
# A longer sum is left to the op's own rule, which adds in pairs.
_LONGEST_SUM = 1 << 15
_MOST_AXES = 4

_FORMULAS = {
    arithmetic.add: "add",
    arithmetic.sub: "subtract",
    arithmetic.multiply: "multiply",
    arithmetic.div: "divide",
    arithmetic.maximum: "maximum",
    arithmetic.minimum: "minimum",
    dropout.apply_mask: "multiply",
    unary.neg: "negative",
    unary.absolute: "absolute",
    unary.clone: "copy",
    unary.astype: "copy",
    **{
        op: op.name
        for op in (unary.sqrt, unary.rsqrt, unary.exp, unary.expm1, unary.log, unary.log1p)
        + (unary.sin, unary.cos, unary.tanh, unary.sigmoid, unary.erf)
    },
}
# The formula, and whether it takes the operands the other way round.
_TESTS = {
    logic.less: ("less", False),
    logic.less_equal: ("less_equal", False),
    logic.greater: ("less", True),
    logic.greater_equal: ("less_equal", True),
    logic.equal: ("equal", False),
    logic.not_equal: ("not_equal", False),
}
_LOGIC = {logic.bitwise_and: "minimum", logic.bitwise_or: "maximum", logic.bitwise_xor: "not_equal"}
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


def can_lower(step: Traced, dtype: np.dtype[np.generic]) -> bool:
    """Whether the runner, computing in `dtype`, gives what the step's own rule does."""
    op, options, operands = step.op, step.options, step.operands
    if step.role is not Role.COMPUTES or op not in _RULES or not _fits_operands(step, dtype):
        return False
    out, inputs = step.results[0], step.inputs
    if op in _TESTS:
        has_floats = any(x.dtype == dtype for x in inputs)
        has_integers = any(x.dtype.kind in "iu" for x in inputs)
        return not (has_integers and (has_floats or any(isinstance(x, float) for x in operands)))
    if op in _LOGIC or op is logic.invert:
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


def _can_write(step: Traced) -> bool:
    """Whether the place is not empty, and has at least the axes of the values."""
    place = np.broadcast_to(0, step.results[0].shape)[step.options["index"]]
    axes = max([len(x.shape) for x in step.inputs[1:]], default=0)
    return place.size > 0 and axes <= place.ndim <= _MOST_AXES


def _through_numpy(x: View, function: Callable[[Any], Any]) -> list[View] | None:
    """The views that a function takes of an array with the strides of `x`; None if it copies."""
    span = 1 + sum([(size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True)])
    memory = np.empty(span, np.uint8)
    taken = function(np.ndarray(x.shape, np.uint8, memory, 0, x.strides))
    start, views = memory.__array_interface__["data"][0], []
    for array in taken if isinstance(taken, tuple) else (taken,):
        shift = array.__array_interface__["data"][0] - start
        if array.size and not 0 <= shift < span:
            return None
        pairs = zip(array.shape, array.strides, strict=True)
        views.append(x.at(array.shape, tuple([stride * (n > 1) for n, stride in pairs]), shift))
    return views


class Lowering(Writer):
    """Has a method for each kind of op, which takes views where the op's rule takes arrays."""

    def __init__(self, dtype: np.dtype[np.generic]) -> None:
        super().__init__()
        self.dtype = dtype
        # Whether the first operand of the step has no other reader, and so may be overwritten.
        self.may_overwrite = False

    def lower(self, step: Traced, operands: Sequence[Any]) -> Sequence[View]:
        out = _RULES[step.op](self, step, *operands, **step.options)
        return [out] if isinstance(out, View) else out

    def view(self, step: Traced, x: View, **options: object) -> list[View]:
        def rule(array: Any) -> Any:
            return step.op((False,), array, **options)[0]

        views = _through_numpy(x, rule) or _through_numpy(self.copy(x), rule)
        assert views is not None
        return views

    def copied_view(self, step: Traced, x: View, **options: object) -> list[View]:
        return self.view(step, self.copy(x), **options)

    def elementwise(self, step: Traced, *operands: Operand, **_: object) -> View:
        return self.map(_FORMULAS[step.op], *operands)

    def activation(self, step: Traced, x: View, *, a: float = 0.0, b: float = 0.0) -> View:
        return self.map(step.op.name, x, float(a), float(b))

    def test(self, step: Traced, a: Operand, b: Operand = 0.0) -> View:
        if step.op in _LOGIC:
            return self.map(_LOGIC[step.op], a, b, tracked=False)
        formula, swaps = _TESTS.get(step.op, ("equal", False))
        return self.map(formula, *((b, a) if swaps else (a, b)), tracked=False)

    def detach(self, step: Traced, x: View) -> View:
        return self.map("copy", x, tracked=False)

    def full(self, step: Traced, *operands: Operand, **_: object) -> View:
        value = operands[-1]
        value = value._replace(grad=None) if isinstance(value, View) else value
        return self.store(View.new(step.results[0].shape), "copy", value)

    def power(self, step: Traced, x: View, exponent: float | None = None) -> View:
        exponent = {unary.square: 2, unary.cube: 3, unary.reciprocal: -1}.get(step.op, exponent)
        if exponent == -1:
            return self.map("divide", 1.0, x)
        if exponent in (2, 3):
            square = self.map("multiply", x, x)
            return square if exponent == 2 else self.map("multiply", square, x)
        return self.map({1: "copy", 0.5: "sqrt"}.get(exponent, "rsqrt"), x)  # type: ignore[arg-type]

    def clip(self, step: Traced, x: View, low: float | None, high: float | None) -> View:
        bounds = -math.inf if low is None else low, math.inf if high is None else high
        return self.map("clip", x, *bounds)

    def where(self, step: Traced, a: Operand, b: Operand, condition: View) -> View:
        return self.map("select", condition, a, b)

    def total(self, step: Traced, x: View, *, axes: Ints, keepdims: bool, **options: float) -> View:
        count = math.prod([x.shape[axis] for axis in axes])
        out = self.sum(x, axes)
        if step.op is not reductions.sum:
            out = self.map("divide", out, float(count))
        if step.op is reductions.var:
            x = self.map("subtract", x, out)
            # The second round takes off the rounding error of the mean.
            x = self.map("subtract", x, self.map("divide", self.sum(x, axes), float(count)))
            out = self.sum(self.map("multiply", x, x), axes)
            out = self.map("divide", out, float(count - options["correction"]))
            out = self.map("in_range", out, 0.0, SAFE_SQUARE[self.dtype.itemsize])
            if options["root"]:  # Where nothing varies, the root has no gradient.
                is_zero = self.map("equal", out, 0.0, tracked=False)
                out = self.map("sqrt", self.map("select", is_zero, 0.0, out))
        return out if keepdims else out.without_axes(axes)

    def _along(self, kind: str, x: View, axis: int, option: int = 0) -> View:
        """Run an instruction on the lines along `axis`."""
        order = [*range(axis), *range(axis + 1, len(x.shape)), axis]
        x = self.in_lines(x.permuted(order))
        out = View.new((*x.shape[:-1], 1)) if kind == "argmax" else View.new(x.shape, bool(x.grad))
        self.nodes.append(Node(kind, out.broadcast(x.shape), [x], option=option))
        return out.permuted(shapes.inverse_order(tuple(order)))

    def softmax(self, step: Traced, x: View, *, axis: int, logarithm: bool) -> View:
        return self._along("softmax", x, axis, logarithm)

    def argmax(self, step: Traced, x: View, *, axis: int, keepdims: bool) -> View:
        out = self._along("argmax", x, axis)
        return out if keepdims else out.without_axes([axis])

    def layer_norm(
        self, step: Traced, x: View, weight: View | None, bias: View | None, **options: Any
    ) -> View:
        x = self.in_lines(x)
        out, scale = View.new(x.shape, bool(x.grad)), View.new((*x.shape[:-1], 1))
        node = Node("normalize", out, [x], option=options["centered"], numbers=(options["eps"], 0))
        node.extra = scale.broadcast(x.shape)
        self.nodes.append(node)
        out = out if weight is None else self.map("multiply", out, weight)
        return out if bias is None else self.map("add", out, bias)

    def dropout(self, step: Traced, x: View, key: int, **options: Any) -> View:
        order = options.get("order") or range(len(x.shape))
        factors = View.new(tuple([x.shape[axis] for axis in order]))
        numbers = options["p"], options["scale"]
        self.nodes.append(Node("draw", factors, [], option=key, numbers=numbers))
        return self.map("multiply", x, factors.permuted(shapes.inverse_order(tuple(order))))

    def embedding(self, step: Traced, table: View, rows: View, *, padding_idx: int | None) -> View:
        table = self.in_lines(table)
        out = View.new(step.results[0].shape, bool(table.grad))
        skipped = -1 if padding_idx is None else padding_idx
        self.nodes.append(Node("gather", out, [table, rows], option=skipped))
        return out

    def join(self, step: Traced, *parts: View, axis: int) -> View:
        out, start = View.new(step.results[0].shape, any(x.grad for x in parts)), 0
        for part in parts:
            piece = part.with_axis(axis) if step.op is shapes.stack else part
            place, size = out.part(axis, start, piece.shape[axis]), piece.shape[axis]
            # In the shape that the part has, so that the copy can fuse with what makes it.
            self.store(
                place.without_axes([axis]) if step.op is shapes.stack else place, "copy", part
            )
            start += size
        return out

    def setitem(self, step: Traced, x: View, values: Operand, *, index: Ints, copy: bool) -> View:
        tracked = any(step.needs)
        out = x
        if not (self.may_overwrite and x.is_whole and bool(x.grad) == tracked):
            out = self.store(View.new(x.shape, tracked), "copy", x)
        (place,) = _through_numpy(out, lambda array: array[index]) or ()
        self.store(place, "replace", values)
        return out

    def linear(self, step: Traced, x: View, weight: View, bias: View | None) -> View:
        if len(x.shape) == 1:
            return self.product(x.with_axis(0), weight.mT, bias).without_axes([0])
        return self.product(x, weight.mT, bias)

    def matmul(self, step: Traced, a: View, b: View) -> View:
        out = self.product(
            a.with_axis(0) if len(a.shape) == 1 else a, b.with_axis(1) if len(b.shape) == 1 else b
        )
        axes = len(out.shape)
        return out.without_axes([axes - 2] * (len(a.shape) == 1) + [axes - 1] * (len(b.shape) == 1))

    def _as_factor(self, x: View) -> View:
        is_fit = not x.repeats and (x.is_contiguous_along(-1) or x.is_contiguous_along(-2))
        return x if is_fit else self.copy(x)

    def product(self, a: View, b: View, bias: View | None = None) -> View:
        if b.shape[1:] == (1,):  # One column would leave the register tile nearly empty.
            out = self.sum(self.map("multiply", a, b.without_axes([1])), [len(a.shape) - 1])
            return out if bias is None else self.map("add", out, bias)
        if len(b.shape) == 2:
            a, b = self.in_lines(a), self._as_factor(b)
        else:
            stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
            a, b = [self._as_factor(x.broadcast(stack + x.shape[-2:])) for x in (a, b)]
        operands = [a, b] if bias is None else [a, b, self.in_lines(bias)]
        out = View.new((*a.shape[:-1], b.shape[-1]), any(x.grad for x in operands))
        self.nodes.append(Node("matmul", out, [*operands]))
        return out

    def cell(
        self, step: Traced, x: View, h: View | None, c: View | None, *weights: Any, mode: str
    ) -> list[View]:
        weight_ih, weight_hh, bias_ih, bias_hh, _ = weights
        size = weight_hh.shape[1]
        h = h or self.store(View.new((x.shape[0], size)), "copy", 0.0)
        sides = self.product(x, weight_ih.mT, bias_ih), self.product(h, weight_hh.mT, bias_hh)
        gates = [
            [side.part(1, at, size) for side in sides] for at in range(0, weight_hh.shape[0], size)
        ]
        if mode == "GRU":
            reset, keep = [self.map("sigmoid", self.map("add", *pair)) for pair in gates[:2]]
            new = self.map("add", gates[2][0], self.map("multiply", reset, gates[2][1]))
            new = self.map("tanh", new)
            return [self.map("add", new, self.map("multiply", keep, self.map("subtract", h, new)))]
        totals = list(itertools.starmap(lambda a, b: self.map("add", a, b), gates))
        if mode != "LSTM":
            is_tanh = mode == "RNN_TANH"
            return [self.map("tanh", *totals) if is_tanh else self.map("relu", *totals, 0.0, 0.0)]
        i, f, g, o = map(self.map, ("sigmoid", "sigmoid", "tanh", "sigmoid"), totals)
        c = self.map("add", self.map("multiply", f, c or 0.0), self.map("multiply", i, g))
        return [self.map("multiply", o, self.map("tanh", c)), c]


_RULES: dict[Op, Callable[..., View | list[View]]] = {
    **dict.fromkeys(_FORMULAS, Lowering.elementwise),
    **dict.fromkeys(activation.activations.values(), Lowering.activation),
    **dict.fromkeys((*_TESTS, *_LOGIC, logic.invert), Lowering.test),
    **dict.fromkeys((shapes.reshape, shapes.flatten), Lowering.copied_view),
    **dict.fromkeys((unary.full, unary.full_like), Lowering.full),
    **dict.fromkeys((arithmetic.power, unary.square, unary.cube, unary.reciprocal), Lowering.power),
    **dict.fromkeys((reductions.sum, reductions.mean, reductions.var), Lowering.total),
    **dict.fromkeys((shapes.stack, shapes.concatenate), Lowering.join),
    activation.softmax: Lowering.softmax,
    arithmetic.clip: Lowering.clip,
    arithmetic.where: Lowering.where,
    dropout.dropout: Lowering.dropout,
    embedding.embedding: Lowering.embedding,
    indexing.setitem: Lowering.setitem,
    layer_norm.layer_norm: Lowering.layer_norm,
    linear.linear: Lowering.linear,
    matmul.matmul: Lowering.matmul,
    recurrent.recurrent_cell: Lowering.cell,
    searching.argmax: Lowering.argmax,
    unary.detach: Lowering.detach,
}
