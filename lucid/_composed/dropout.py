"""Dropout."""

from lucid._composed.precision import narrowed, widened
from lucid._composed.table import Gradients, composition, gradient, no_gradient
from lucid._functions.elementwise import where
from lucid._ops import dropout as ops
from lucid._ops.record import Needs
from lucid._ops.staging import Order
from lucid._tensor import Tensor, apply

no_gradient(ops.random_key, ops.dropout_mask, ops.slice_factors, ops.block_factors)


@composition(ops.dropout)
def _dropout(
    x: Tensor,
    key: Tensor | int,
    *,
    p: float,
    scale: float,
    order: Order = None,
    shift: float = 0.0,
    fill: float = 0.0,
) -> Tensor:
    is_kept = apply(ops.dropout_mask, x, key, p=p, order=order)
    return narrowed(where(is_kept, widened(x) * scale + shift, fill), x)


@gradient(ops.dropout)
def _dropout_grad(
    needs: Needs, grad: Tensor, result: None, x: Tensor, key: Tensor | int, **options: object
) -> Gradients:
    return (apply(ops.dropout, grad, key, **options | {"shift": 0.0, "fill": 0.0}),)


@composition(ops.apply_mask)
def _apply_mask(x: Tensor, factors: Tensor) -> Tensor:
    return narrowed(widened(x) * widened(factors, x), x)
