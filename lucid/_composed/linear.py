"""The maps of linear layers."""

from lucid._composed.matmul import as_rows
from lucid._composed.table import Gradients, composition, gradient
from lucid._ops import linear as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor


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
