"""Activation functions.

A function that is smooth at zero is written without `abs` or `maximum`, whose kinks would spoil its
higher derivatives there.
"""

import math
from collections.abc import Callable

from lucid._composed.precision import cancelled_by, narrowed, widened
from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.elementwise import where
from lucid._ops import activation as ops
from lucid._ops import unary
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply

# Of the input and the parameters `a` and `b`.
_Formula = Callable[[Tensor, float, float], Tensor]

# From here on every gate is 0 or 1, and must not meet an infinity.
_SATURATED = 1e4


def log_one_plus_exp(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`, which neither overflows nor loses small results."""
    is_positive = x > 0
    return where(is_positive, x, 0) + where(is_positive, -x, x).exp().log1p()


def _between(x: Tensor, low: float, high: float) -> Tensor:
    """`clip`, with no gradient at the bounds."""
    return where(x <= low, low, where(x >= high, high, x))


def _normal_distribution(x: Tensor) -> Tensor:
    return (apply(unary.erf, x * math.sqrt(0.5)) + 1) * 0.5


def _gated(gate: Callable[[Tensor], Tensor]) -> _Formula:
    def formula(x: Tensor, a: float, b: float) -> Tensor:
        tamed = x.clip(-_SATURATED, _SATURATED)
        return where(x > _SATURATED, x, tamed * gate(tamed))

    return formula


def _silu_slope(x: Tensor, a: float, b: float) -> Tensor:
    gate = x.sigmoid()
    return gate + apply(unary.sigmoid_grad, x.clip(-_SATURATED, _SATURATED), gate)


def _gelu_slope(x: Tensor, a: float, b: float) -> Tensor:
    x = x.clip(-_SATURATED, _SATURATED)
    return _normal_distribution(x) + x * (x.square() * -0.5).exp() / math.sqrt(2 * math.pi)


_VALUES: dict[str, _Formula] = {
    "relu": lambda x, a, b: where(x <= 0, 0, x),
    "relu6": lambda x, a, b: _between(x, 0, 6),
    "leaky_relu": lambda x, a, b: where(x > 0, x, x * a),
    "hardsigmoid": lambda x, a, b: _between(x + 3, 0, 6) / 6,
    "hardswish": _gated(lambda x: _between(x + 3, 0, 6) / 6),
    "elu": lambda x, a, b: where(x > 0, x, a * x.clip(None, 0).expm1()) * b,
    "softplus": lambda x, a, b: where(x * a > b, x, log_one_plus_exp(x * a) / a),
    "silu": _gated(Tensor.sigmoid),
    "gelu": _gated(_normal_distribution),
    "gelu_tanh": _gated(lambda x: (math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)).sigmoid()),
    "mish": _gated(lambda x: log_one_plus_exp(x).tanh()),
}

# These take fewer ops than a pass back through the values.
_SLOPES: dict[str, _Formula] = {
    "elu": lambda x, a, b: where(x > 0, b, x.clip(None, 0).exp() * (a * b)),
    "softplus": lambda x, a, b: where(x * a > b, 1, (x * a).sigmoid()),
    "silu": _silu_slope,
    "gelu": _gelu_slope,
}

# The gradient of the functions that are made of straight pieces, from its own and the input.
_STRAIGHT: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {
    "relu": lambda grad, x, a: where(x <= 0, 0, grad),
    "relu6": lambda grad, x, a: where((x <= 0) | (x >= 6), 0, grad),
    "leaky_relu": lambda grad, x, a: where(x > 0, grad, grad * a),
    "hardsigmoid": lambda grad, x, a: where(abs(x) < 3, grad / 6, 0),
}


def _enter(name: str) -> None:
    @composition(ops.activations[name])
    def value(x: Tensor, *, a: float = 0.0, b: float = 0.0) -> Tensor:
        return narrowed(_VALUES[name](widened(x), a, b), x)

    def slope(
        needs: Needs, grad: Tensor, result: Tensor | None, x: Tensor, a: float = 0.0, b: float = 0.0
    ) -> Gradients:
        if name in _SLOPES:
            return (grad * _SLOPES[name](widened(x), a, b),)
        return (apply(ops.straight_grad, grad, x if result is None else result, name=name, a=a),)

    if name in _SLOPES or name in _STRAIGHT:
        gradient(ops.activations[name])(slope)


for _name in ops.activations:
    _enter(_name)


@composition(ops.straight_grad)
def _straight_grad(grad: Tensor, x: Tensor, *, name: str, a: float) -> Tensor:
    return _STRAIGHT[name](grad, x, a)


@gradient(ops.straight_grad)
def _straight_grad_grad(
    needs: Needs, outer: Tensor, result: None, grad: Tensor, x: Tensor, *, name: str, a: float
) -> Gradients:
    return (apply(ops.straight_grad, outer, x, name=name, a=a),)


@composition(ops.softmax)
def _softmax(x: Tensor, *, axis: int, logarithm: bool) -> Tensor:
    if not math.prod(x.shape):
        return narrowed(x.clone(), x)
    wide, axes = widened(x), (axis,) if x.ndim else ()
    shifted = wide - wide.detach().max(axes, True)
    terms = shifted.exp()
    total = terms.sum(axes, True)
    return narrowed(shifted - total.log() if logarithm else terms / total, x)


@gradient(ops.softmax)
def _softmax_grad(
    needs: Needs, grad: Tensor, result: Tensor, x: Tensor, *, axis: int, logarithm: bool
) -> Gradients:
    grad, axes = widened(grad), (axis,) if x.ndim else ()
    # A line that was masked throughout is NaN, and passes nothing on if nothing used it.
    y = cancelled_by((grad == 0).all(axes, True) & (result != -math.inf), widened(result))
    if logarithm:
        return (grad - y.exp() * grad.sum(axes, True),)
    return (y * (grad - (grad * y).sum(axes, True)),)
