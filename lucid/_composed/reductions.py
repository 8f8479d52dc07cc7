"""Ops that reduce or accumulate along axes."""

import math

from lucid._composed.table import Gradients, composition, gradient
from lucid._ops import reductions as ops
from lucid._ops.record import Needs
from lucid._ops.reductions import Axes
from lucid._tensor import Tensor


def _kept(reduced: Tensor, x: Tensor, axes: Axes) -> Tensor:
    """The result of a reduction of `x`, with the reduced axes back at size one."""
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])


def _count(x: Tensor, axes: Axes) -> int:
    return math.prod([x.shape[axis] for axis in axes])


@gradient(ops.sum)
def _sum(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *, axes: Axes, keepdims: bool
) -> Gradients:
    return (_kept(grad, x, axes).broadcast_to(x.shape),)


@composition(ops.mean)
def _mean(x: Tensor, *, axes: Axes, keepdims: bool) -> Tensor:
    return x.sum(axes, keepdims) / _count(x, axes)


@gradient(ops.mean)
def _mean_grad(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *, axes: Axes, keepdims: bool
) -> Gradients:
    return ((_kept(grad, x, axes) / _count(x, axes)).broadcast_to(x.shape),)
