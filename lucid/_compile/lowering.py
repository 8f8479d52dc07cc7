"""The ops that the runner can do, as nodes."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._compile.nodes import Buffer, Ints, Node, Operand, View, Writer
from lucid._compile.trace import Traced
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
from lucid._ops.ranges import SAFE_SQUARE
from lucid._ops.record import Op

__all__ = ["LOGIC", "OVERWRITTEN", "RULES", "TESTS", "Lowering"]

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
    unary.astype: "copy",
    **{
        op: op.name
        for op in (unary.sqrt, unary.rsqrt, unary.exp, unary.expm1, unary.log, unary.log1p)
        + (unary.sin, unary.cos, unary.tanh, unary.sigmoid, unary.erf)
    },
}
# The formula, and whether it takes the operands the other way round.
TESTS = {
    logic.less: ("less", False),
    logic.less_equal: ("less_equal", False),
    logic.greater: ("less", True),
    logic.greater_equal: ("less_equal", True),
    logic.equal: ("equal", False),
    logic.not_equal: ("not_equal", False),
}
# Ops whose result a write may take over, if nothing else reads it.
OVERWRITTEN = (indexing.setitem, unary.full, unary.full_like)
LOGIC = {logic.bitwise_and: "minimum", logic.bitwise_or: "maximum", logic.bitwise_xor: "not_equal"}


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

    def __init__(self, dtype: np.dtype[np.generic], inputs: set[Buffer]) -> None:
        super().__init__()
        self.dtype, self._inputs = dtype, inputs
        # Whether the first operand of the step has no other reader, and so may be overwritten.
        self.may_overwrite = False
        self._computed: dict[object, Sequence[View]] = {}

    def lower(self, step: Traced, operands: Sequence[Any]) -> Sequence[View]:
        """The step's results. What an earlier step has computed is not computed again."""
        terms = [x if isinstance(x, View) else repr(x) for x in operands]
        key = step.op, repr(step.options), *terms
        if step.op in OVERWRITTEN or key not in self._computed:
            out = RULES[step.op](self, step, *operands, **step.options)
            self._computed[key] = [out] if isinstance(out, View) else out
        return self._computed[key]

    def _views(self, x: View, function: Callable[[Any], Any]) -> list[View]:
        views = _through_numpy(x, function) or _through_numpy(self.copy(x), function)
        assert views is not None
        return views

    def view(self, step: Traced, x: View, **options: object) -> list[View]:
        return self._views(x, lambda array: step.op((False,), array, **options)[0])

    def copied_view(self, step: Traced, x: View, **options: object) -> list[View]:
        return self.view(step, self.copy(x), **options)

    def elementwise(self, step: Traced, *operands: Operand, **_: object) -> View:
        return self.map(_FORMULAS[step.op], *operands)

    def activation(self, step: Traced, x: View, *, a: float = 0.0, b: float = 0.0) -> View:
        return self.map(step.op.name, x, float(a), float(b))

    def test(self, step: Traced, a: Operand, b: Operand = 0.0) -> View:
        if step.op in LOGIC:
            return self.map(LOGIC[step.op], a, b, tracked=False)
        formula, swaps = TESTS.get(step.op, ("equal", False))
        return self.map(formula, *((b, a) if swaps else (a, b)), tracked=False)

    def clone(self, step: Traced, x: View, **_: object) -> View:
        """Only an input needs the copy, since someone may write to it before backward."""
        return self.map("copy", x) if x.buffer in self._inputs else x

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

    def normalize(self, step: Traced, x: View, *, axes: Ints, eps: float, **_: float) -> View:
        squares = self.sum(self.map("multiply", x, x), axes)
        squares = self.map("in_range", squares, 0.0, SAFE_SQUARE[self.dtype.itemsize])
        return self.map("divide", x, self.map("sqrt", self.map("clip", squares, eps**2, math.inf)))

    def vector_norm(self, step: Traced, x: View, *, axes: Ints, **_: float) -> View:
        sizes = self.sum(self.map("absolute", x, tracked=False), axes)
        is_zero, bound = self.map("equal", sizes, 0.0), SAFE_SQUARE[self.dtype.itemsize]
        squares = self.map("select", is_zero, 1.0, self.sum(self.map("multiply", x, x), axes))
        norms = self.map("sqrt", self.map("in_range", squares, 1 / bound, bound))
        return self.map("select", is_zero, 0.0, norms)

    def attention(
        self, step: Traced, q: View, k: View, v: View, _: float, *masks: View, **options: Any
    ) -> View:
        if heads := options.get("heads"):
            q, k, v = [
                self._views(x, lambda x: x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2))[0]
                for x in (q, k, v)
            ]
        scores = self.product(self.map("multiply", q, float(options["scale"])), k.mT)
        for mask, value in zip(masks, step.inputs[3:], strict=True):
            if value.dtype.kind != "b":
                scores = self.map("add", scores, mask)
            elif options["true_ignores"]:
                scores = self.map("select", mask, -math.inf, scores)
            else:
                scores = self.map("select", mask, scores, -math.inf)
        out = self.product(self._along("softmax", scores, len(scores.shape) - 1), v)
        # The op's own rule takes care of a query that sees nothing, and of a NaN in padding.
        largest = float(np.finfo(self.dtype.name).max)
        out = self.map("in_range", out, -largest, largest)
        if heads:
            out = out.permuted((0, 2, 1, 3))
            return self._views(out, lambda x: x.reshape(step.results[0].shape))[0]
        return out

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
        places = _through_numpy(out, lambda array: array[index])
        assert places is not None
        self.store(places[0], "replace", values)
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


RULES: dict[Op, Callable[..., View | list[View]]] = {
    **dict.fromkeys(_FORMULAS, Lowering.elementwise),
    **dict.fromkeys(activation.activations.values(), Lowering.activation),
    **dict.fromkeys((*TESTS, *LOGIC, logic.invert), Lowering.test),
    **dict.fromkeys((shapes.reshape, shapes.flatten), Lowering.copied_view),
    **dict.fromkeys((unary.full, unary.full_like), Lowering.full),
    **dict.fromkeys((arithmetic.power, unary.square, unary.cube, unary.reciprocal), Lowering.power),
    **dict.fromkeys((reductions.sum, reductions.mean, reductions.var), Lowering.total),
    **dict.fromkeys((shapes.stack, shapes.concatenate), Lowering.join),
    **dict.fromkeys((attention.attention, attention.multi_head_attention), Lowering.attention),
    activation.softmax: Lowering.softmax,
    arithmetic.clip: Lowering.clip,
    arithmetic.where: Lowering.where,
    dropout.dropout: Lowering.dropout,
    embedding.embedding: Lowering.embedding,
    indexing.setitem: Lowering.setitem,
    layer_norm.layer_norm: Lowering.layer_norm,
    layer_norm.normalize: Lowering.normalize,
    linalg.vector_norm: Lowering.vector_norm,
    linear.linear: Lowering.linear,
    matmul.matmul: Lowering.matmul,
    recurrent.recurrent_cell: Lowering.cell,
    searching.argmax: Lowering.argmax,
    unary.clone: Lowering.clone,
    unary.detach: Lowering.detach,
}
