"""Activation functions. Results and gradients have the memory layout of the input."""

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Op, Result, op
from lucid._ops.staging import computable, memory_order, permuted, restored, stored_as

__all__ = ["activations", "softmax", "straight_grad"]

# Their slope can be read off their result, which the next layer keeps anyway, so the input can go.
_SLOPE_FROM_RESULT = ("relu", "relu6")


def _activation(name: str) -> Op:
    def rule(needs: Needs, x: Array, *, a: float = 0.0, b: float = 0.0) -> Result:
        if name == "relu" and x.dtype.char == "e":  # The maps widen float16 piece by piece.
            half = maps.maximum(x, 0.0)
            return half, lambda grad: (maps.select(half, grad, 0.0),), (half,)
        order = memory_order(x)
        values = permuted(computable(x), order)
        out = _kernels.activate(name, values, None, a, b)
        point = out if name in _SLOPE_FROM_RESULT else values

        def vjp(grad: Array) -> Grads:
            return (restored(_kernels.activate(name, point, permuted(grad, order), a, b), order),)

        return stored_as(restored(out, order), x.dtype), vjp, (point,)

    if name in _SLOPE_FROM_RESULT:
        return Op(name, rule, ignores=(0,), reads_result=True)
    return Op(name, rule)


# The functions in csrc/kernels/activation.h.
activations = {
    name: _activation(name)
    for name in (
        *("relu", "relu6", "leaky_relu", "hardsigmoid", "hardswish", "elu", "softplus"),
        *("silu", "gelu", "gelu_tanh", "mish"),
    )
}


@op(ignores=(0,))
def straight_grad(needs: Needs, grad: Array, x: Array, *, name: str, a: float) -> Result:
    """`grad` times the slope at `x` of an activation that is made of straight pieces."""
    order = memory_order(x)
    point = permuted(computable(x), order)

    def sloped(values: Array) -> Array:
        return restored(_kernels.activate(name, point, permuted(values, order), a, 0.0), order)

    return stored_as(sloped(grad), x.dtype), lambda outer: (sloped(outer), None), (point,)


@op(cost=lambda out, x, **options: 5 * out.size, ignores=(0,), reads_result=True)
def softmax(needs: Needs, x: Array, *, axis: int, logarithm: bool) -> Result:
    """The softmax along a non-negative axis, or its logarithm. A scalar counts as one value."""
    shape, order = x.shape, memory_order(x)
    position = axis if order is None else order.index(axis)
    values = permuted(computable(x), order) if shape else computable(x).reshape(1)
    out = _kernels.softmax(values, position, logarithm)

    def vjp(grad: Array) -> Grads:
        grad = permuted(grad, order).reshape(out.shape)
        return (restored(_kernels.softmax(out, position, logarithm, grad), order).reshape(shape),)

    return stored_as(restored(out, order).reshape(shape), x.dtype), vjp, (out,)
