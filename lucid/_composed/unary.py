"""Elementwise ops of one operand."""

import math
from collections.abc import Callable

from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.creation import zeros_like
from lucid._functions.elementwise import where
from lucid._ops import unary as ops
from lucid._ops.record import Needs, Op
from lucid._tensor import Tensor, apply

_Slope = Callable[[Tensor, Tensor], Tensor]


def conjugate(x: Tensor) -> Tensor:
    """The complex conjugate, or a real tensor itself."""
    return apply(ops.conjugate, x)[0] if x.data.dtype.kind == "c" else x


def _direction(x: Tensor) -> Tensor:
    return x / where(x == 0, 1, abs(x)) if x.data.dtype.kind == "c" else x.sign()


def _cosine_of_arcsine(x: Tensor) -> Tensor:
    return ((1 - x) * (1 + x)).sqrt()


# From the result's gradient and the operand, or the result if the record reads that.
_GRADIENTS: dict[Op, _Slope] = {
    ops.neg: lambda g, x: -g,
    ops.absolute: lambda g, x: g * _direction(x),
    ops.sqrt: lambda g, y: g / y * 0.5,
    ops.rsqrt: lambda g, y: g * y * -0.5 * y * y,
    ops.reciprocal: lambda g, y: -g * y * y,
    ops.exp: lambda g, y: g * y,
    ops.expm1: lambda g, x: g * x.exp(),
    ops.log: lambda g, x: g / x,
    ops.log1p: lambda g, x: g / (x + 1),
    ops.sin: lambda g, x: g * x.cos(),
    ops.cos: lambda g, x: -g * x.sin(),
    ops.tan: lambda g, y: g * (y.square() + 1),
    ops.arcsin: lambda g, x: g / _cosine_of_arcsine(x),
    ops.arccos: lambda g, x: -g / _cosine_of_arcsine(x),
    ops.arctan: lambda g, x: g / (x.square() + 1),
    ops.sinh: lambda g, x: g * x.cosh(),
    ops.cosh: lambda g, x: g * x.sinh(),
    ops.tanh: lambda g, y: apply(ops.tanh_grad, g, y),
    ops.sigmoid: lambda g, y: apply(ops.sigmoid_grad, g, y),
    ops.erf: lambda g, x: g * (-x.square()).exp() * (2 / math.sqrt(math.pi)),
    ops.square: lambda g, x: g * x * 2,
    **dict.fromkeys((ops.sign, ops.floor, ops.ceil, ops.round), lambda g, x: zeros_like(g)),
    **dict.fromkeys((ops.astype, ops.clone), lambda g, x: g),
}


def _enter(op: Op, slope: _Slope) -> None:
    @gradient(op)
    def _(needs: Needs, grad: Tensor, result: Tensor | None, x: Tensor, **_: object) -> Gradients:
        return (slope(grad, x if result is None else result),)


for _op, _slope in _GRADIENTS.items():
    _enter(_op, _slope)

composition(ops.square)(lambda x: x * x)
composition(ops.cube)(lambda x: x * x * x)
composition(ops.reciprocal)(lambda x: 1 / x)
composition(ops.rsqrt)(lambda x: 1 / x.sqrt())
composition(ops.log2)(lambda x: x.log() / math.log(2))
composition(ops.tan)(lambda x: x.sin() / x.cos())
composition(ops.ceil)(lambda x: -(-x).floor())
composition(ops.tanh_grad)(lambda grad, y: grad * (1 - y * y))
composition(ops.sigmoid_grad)(lambda grad, y: grad * (1 - y) * y)


@gradient(ops.tanh_grad)
def _tanh_grad(needs: Needs, outer: Tensor, result: None, grad: Tensor, y: Tensor) -> Gradients:
    return apply(ops.tanh_grad, outer, y) if needs[0] else None, outer * grad * y * -2


@gradient(ops.conjugate)
def _conjugate(needs: Needs, grads: list[Tensor], result: None, x: Tensor) -> Gradients:
    return (conjugate(grads[0]),)


@gradient(ops.tied)
def _tied(needs: Needs, grad: Tensor, result: None, x: Tensor, other: Tensor) -> Gradients:
    return grad, zeros_like(other) if needs[1] else None
