"""Elementwise ops of several operands."""

from lucid._composed.table import Gradients, Operand, composition, gradient
from lucid._functions.creation import zeros_like
from lucid._functions.elementwise import where
from lucid._ops import arithmetic as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


@gradient(ops.add)
def _add(needs: Needs, grad: Tensor, result: None, a: Operand, b: Operand) -> Gradients:
    return grad, grad


@gradient(ops.sub)
def _sub(needs: Needs, grad: Tensor, result: None, a: Operand, b: Operand) -> Gradients:
    return grad, -grad if needs[1] else None


@gradient(ops.multiply)
def _multiply(needs: Needs, grad: Tensor, result: None, a: Operand, b: Operand) -> Gradients:
    return grad * b if needs[0] else None, grad * a if needs[1] else None


@gradient(ops.div)
def _div(needs: Needs, grad: Tensor, result: None, a: Operand, b: Operand) -> Gradients:
    grad_a = grad / b
    return grad_a, -grad_a * apply(ops.div, a, b) if needs[1] else None


@gradient(ops.floor_divide)
def _floor_divide(needs: Needs, grad: Tensor, result: None, a: Operand, b: Operand) -> Gradients:
    return (zeros_like(grad),) * 2


@composition(ops.remainder)
def _remainder(a: Operand, b: Operand) -> Tensor:
    return a - apply(ops.floor_divide, a, b) * b


@gradient(ops.power)
def _power(needs: Needs, grad: Tensor, result: None, a: Operand, b: Operand) -> Gradients:
    grad_a = grad_b = None
    if needs[0] and isinstance(b, Tensor):
        # x**0 is constant, even at x = 0.
        grad_a = grad * b * a ** where((b == 0) & (a == 0), 0, b.astype(grad.dtype) - 1)
    elif needs[0]:
        grad_a = grad * b * (a if b == 2 else a ** (b - 1)) if b else zeros_like(grad)
    if needs[1] and isinstance(b, Tensor):
        # 0**y is constant for y >= 0.
        is_flat = (a == 0) & (b.astype(float) >= 0)
        grad_b = grad * a**b * where(is_flat, 1, zeros_like(grad) + a).log()
    return grad_a, grad_b


def _share_of_larger(grad: Tensor, a: Operand, b: Operand) -> Tensor:
    return where(a == b, grad * 0.5, where(a < b, 0, grad))  # type: ignore[operator]


@gradient(ops.maximum)
def _maximum(needs: Needs, grad: Tensor, result: None, a: Operand, b: Operand) -> Gradients:
    return _share_of_larger(grad, a, b), _share_of_larger(grad, b, a) if needs[1] else None


@gradient(ops.minimum)
def _minimum(needs: Needs, grad: Tensor, result: None, a: Operand, b: Operand) -> Gradients:
    return _share_of_larger(grad, b, a), _share_of_larger(grad, a, b) if needs[1] else None


@composition(ops.clip)
def _clip(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    raised = x.clone() if low is None else where(x < low, low, x)
    return raised if high is None else where(raised > high, high, raised)


@gradient(ops.where)
def _where(
    needs: Needs, grad: Tensor, result: None, a: Operand, b: Operand, condition: Tensor
) -> Gradients:
    return (
        where(condition, grad, 0) if needs[0] else None,
        where(condition, 0, grad) if needs[1] else None,
    )
