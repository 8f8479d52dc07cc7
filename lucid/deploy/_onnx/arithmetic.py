"""Elementwise ops, reductions and searches."""

import math
from collections.abc import Sequence

import numpy as np

from lucid._base.dtypes import result_dtype
from lucid._capture.sizes import Number, Size
from lucid._functions.elementwise import where
from lucid._ops import arithmetic, cumulative, linalg, logic, reductions, searching, unary
from lucid._ops.record import Op
from lucid._tensor import Tensor
from lucid.deploy._onnx.graph import BOOL, INT64, DType, Graph, Wire, floor_quotient, remainder
from lucid.deploy._onnx.table import lowering, translation

__all__ = ["one_node", "selected", "top_places", "working"]

Operand = Wire | Number

_LOGIC = {"Add": "Or", "Max": "Or", "Mul": "And", "Min": "And", "BitwiseNot": "Not"}
_LOGIC |= {f"Bitwise{kind}": kind for kind in ("And", "Or", "Xor")}


def working(dtype: DType) -> DType:
    """The dtype to compute in. Runtimes lack most kernels for booleans and short integers."""
    if dtype.kind == "f" or dtype.itemsize == 8 or dtype == np.int32:
        return dtype
    return INT64 if dtype.itemsize == 4 else np.dtype(np.int32)


def one_node(op: Op, kind: str, **attributes: object) -> None:
    """Enter an op that is one node on operands of its result's dtype."""

    @translation(op)
    def translate(g: Graph, *operands: Operand, **_: object) -> Wire:
        if g.dtype == BOOL and kind in _LOGIC:
            return g.node(_LOGIC[kind], *[g.cast(x, BOOL) for x in operands])
        return g.node(kind, *[g.cast(x, working(g.dtype)) for x in operands], **attributes)


for _op, _kind in {
    **{arithmetic.add: "Add", arithmetic.sub: "Sub", arithmetic.multiply: "Mul"},
    **{arithmetic.div: "Div", arithmetic.power: "Pow"},
    **{arithmetic.maximum: "Max", arithmetic.minimum: "Min"},
    **{logic.bitwise_and: "BitwiseAnd", logic.bitwise_or: "BitwiseOr"},
    **{logic.bitwise_xor: "BitwiseXor", logic.invert: "BitwiseNot"},
    **{unary.absolute: "Abs", unary.neg: "Neg", unary.sign: "Sign", unary.sqrt: "Sqrt"},
    **{unary.reciprocal: "Reciprocal", unary.exp: "Exp", unary.log: "Log", unary.erf: "Erf"},
    **{unary.sin: "Sin", unary.cos: "Cos", unary.tan: "Tan", unary.sigmoid: "Sigmoid"},
    **{unary.arcsin: "Asin", unary.arccos: "Acos", unary.arctan: "Atan"},
    **{unary.sinh: "Sinh", unary.cosh: "Cosh", unary.tanh: "Tanh"},
}.items():
    one_node(_op, _kind)


@translation(unary.astype, unary.clone, unary.detach, unary.tied, unary.result, unary.conjugate)
def _unchanged(g: Graph, x: Wire, *_: object, **options: object) -> Wire:
    return x


@translation(unary.floor)
def _floor(g: Graph, x: Wire) -> Wire:
    return x.op("Floor") if x.dtype.kind == "f" else x


@translation(unary.round)
def _round(g: Graph, x: Wire, *, decimals: int) -> Wire:
    if not decimals or (x.dtype.kind != "f" and decimals > 0):
        return x.op("Round") if x.dtype.kind == "f" else x
    x, scale = x if x.dtype.kind == "f" else x.to(float), 10.0 ** abs(decimals)
    if decimals < 0:
        return x.op("Div", scale).op("Round") * scale
    return (x * scale).op("Round").op("Div", scale)


@translation(arithmetic.floor_divide)
def _floor_divide(g: Graph, a: Operand, b: Operand) -> Wire:
    return floor_quotient(g.cast(a, working(g.dtype)), g.cast(b, working(g.dtype)))


@translation(arithmetic.remainder)
def _remainder(g: Graph, a: Operand, b: Operand) -> Wire:
    return remainder(g.cast(a, working(g.dtype)), g.cast(b, working(g.dtype)))


@translation(arithmetic.clip)
def _clip(g: Graph, x: Wire, low: Operand | None, high: Operand | None) -> Wire:
    x = x.to(working(g.dtype))
    bounds = [None if bound is None else x.like(bound) for bound in (low, high)]
    if not any(isinstance(bound, Wire) and bound.ndim for bound in (low, high)):
        return x.op("Clip", *bounds)
    for kind, bound in zip(("Max", "Min"), bounds, strict=True):
        x = x if bound is None else x.op(kind, bound)
    return x


def selected(condition: Wire, a: Operand, b: Operand, dtype: DType) -> Wire:
    g = condition.graph
    choices = [g.cast(x, working(dtype)) for x in (a, b)]
    return condition.to(BOOL).op("Where", *choices).to(dtype)


@translation(arithmetic.where)
def _where(g: Graph, a: Operand, b: Operand, condition: Operand) -> Wire:
    return selected(g.cast(condition, BOOL), a, b, g.dtype)


def _comparison(op: Op, kind: str) -> None:
    @translation(op)
    def translate(g: Graph, a: Wire, b: Operand) -> Wire:
        if not isinstance(b, Wire):
            is_real = b.is_real if isinstance(b, Size) else isinstance(b, float)
            dtype = a.dtype if a.dtype.kind == "f" else np.dtype(float if is_real else np.int64)
        elif a.dtype.kind == b.dtype.kind == "f":
            dtype = result_dtype([np.zeros((1,) * x.ndim, x.dtype) for x in (a, b)])
        else:
            dtype = working(np.result_type(a.dtype, b.dtype))
        out = a.to(dtype).op(kind, g.cast(b, dtype))
        return out.op("Not") if op is logic.not_equal else out


for _op, _kind in {
    **{logic.equal: "Equal", logic.less: "Less", logic.less_equal: "LessOrEqual"},
    **{logic.not_equal: "Equal", logic.greater: "Greater", logic.greater_equal: "GreaterOrEqual"},
}.items():
    _comparison(_op, _kind)


def _as_float(x: Wire) -> Wire:
    return x if x.dtype.kind == "f" else x.to(np.float32)


translation(logic.isnan)(lambda g, x: _as_float(x).op("IsNaN"))
translation(logic.isinf)(lambda g, x: _as_float(x).op("IsInf"))
lowering(logic.isfinite)(lambda x: ~(x.isnan() | x.isinf()))


@lowering(unary.log1p)
def _log1p(x: Tensor) -> Tensor:
    """Kahan's form, in which the rounding error of the sum cancels."""
    u = x + 1.0
    return where((u == 1) | (u == math.inf), x, u.log() * (x / (u - 1)))


@lowering(unary.expm1)
def _expm1(x: Tensor) -> Tensor:
    u = x.exp()
    return where(u == 1, x, where(abs(x) < 1, (u - 1) * x / u.log(), u - 1))


def _reduction(op: Op, kind: str) -> None:
    @translation(op)
    def translate(g: Graph, x: Wire, *, axes: Sequence[int], keepdims: bool) -> Wire:
        x = x.to(g.dtype).to(working(g.dtype))
        # Counting is right for no elements too.
        x = x.op("Equal", 0).to(x.dtype) if op is logic.all_true else x
        out = x.op(kind, axes, keepdims=int(keepdims)) if axes else x
        return out.op("Equal", 0) if op is logic.all_true else out


for _op, _kind in {
    **{reductions.sum: "ReduceSum", reductions.mean: "ReduceMean", reductions.prod: "ReduceProd"},
    **{reductions.amax: "ReduceMax", reductions.amin: "ReduceMin"},
    **{logic.any_true: "ReduceSum", logic.all_true: "ReduceSum"},
}.items():
    _reduction(_op, _kind)


@translation(linalg.vector_norm, when=lambda x, axes, order: axes and order in (1, 2))
def _vector_norm(g: Graph, x: Wire, *, axes: Sequence[int], order: float) -> Wire:
    return x.to(g.dtype).op(f"ReduceL{int(order)}", axes, keepdims=1)


@translation(cumulative.cumsum)
def _cumsum(g: Graph, x: Wire, *, axis: int) -> Wire:
    return x.to(working(g.dtype)).op("CumSum", g.cast(axis, INT64))


def _extreme_place(op: Op, kind: str) -> None:
    @translation(op)
    def translate(g: Graph, x: Wire, *, axis: int | None, keepdims: bool) -> Wire:
        x = x.to(working(x.dtype))
        if axis is not None:
            return x.op(kind, axis=axis, keepdims=int(keepdims))
        return x.op("Reshape", [-1]).op(kind, keepdims=0).unsqueezed(*range(x.ndim * keepdims))


_extreme_place(searching.argmax, "ArgMax")
_extreme_place(searching.argmin, "ArgMin")


@translation(searching.argtopk)
def top_places(g: Graph, x: Wire, *, k: Operand, axis: int, largest: bool) -> Wire:
    """Ties keep their order, in ONNX as in lucid."""
    if k == 0:  # ONNX wants at least one.
        return x.op("Slice", [0], [0], [axis]).to(INT64)
    inputs = [x.to(working(x.dtype)), g.ints([k])]
    return Wire(g, g.nodes_of("TopK", inputs, 2, axis=axis, largest=int(largest))[1].name, INT64)


@translation(searching.argsort)
def _argsort(g: Graph, x: Wire, *, axis: int, descending: bool) -> Wire:
    return top_places(g, x, k=x.shape[axis], axis=axis, largest=descending)


@translation(searching.nonzero)
def _nonzero(g: Graph, x: Wire) -> Wire:
    if not x.ndim:
        raise NotImplementedError("runtimes differ on a tensor without axes")
    return x.to(BOOL).op("NonZero").transposed(1, 0)
