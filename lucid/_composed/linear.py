"""The maps of linear layers."""

from lucid._composed.matmul import as_rows
from lucid._composed.precision import widened
from lucid._composed.table import Gradients, composition, gradient
from lucid._ops import linear as ops
from lucid._ops.activation import activations
from lucid._ops.dropout import dropout, keep_scale
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


@composition(ops.linear)
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    out = x.astype(weight.dtype) @ weight.T
    return out if bias is None else out + bias.astype(weight.dtype)


@gradient(ops.linear)
def _linear_grad(
    needs: Needs, grad: Tensor, result: None, x: Tensor, weight: Tensor, bias: Tensor | None
) -> Gradients:
    grad_weight = as_rows(grad).T @ as_rows(x) if needs[1] else None
    return grad @ weight if needs[0] else None, grad_weight, grad


@composition(ops.bilinear)
def _bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    pairs = widened(x1, weight).unsqueeze(-1) * widened(x2, weight).unsqueeze(-2)
    return apply(ops.linear, pairs.flatten(-2), weight.flatten(1), bias)


@composition(ops.feed_forward)
def _feed_forward(
    x: Tensor,
    w1: Tensor,
    b1: Tensor | None,
    w2: Tensor,
    b2: Tensor | None,
    key: Tensor | int,
    *,
    p: float,
) -> Tensor:
    hidden = apply(activations["relu"], apply(ops.linear, x, w1, b1))
    if p:
        hidden = apply(dropout, hidden, key, p=p, scale=keep_scale(p))
    return apply(ops.linear, hidden, w2, b2)
