"""Ops that reduce along axes."""

import math

import numpy as np

from lucid._composed.precision import narrowed, widened, widest
from lucid._composed.table import Gradients, composition, gradient
from lucid._composed.unary import conjugate
from lucid._functions.elementwise import where
from lucid._functions.joining import concatenate
from lucid._ops import linalg, logic
from lucid._ops import reductions as ops
from lucid._ops.record import Needs
from lucid._ops.reductions import Axes
from lucid._tensor import Tensor, apply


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


def _dropped(kept: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return kept if keepdims else kept.squeeze(axes)


def _peak(x: Tensor, axes: Axes) -> Tensor:
    """The largest values as a constant, with the axes kept; zero where there are none."""
    return x.detach().max(axes, True) if _count(x, axes) else x.detach().sum(axes, True)


def unit_of(x: Tensor, axes: Axes) -> Tensor:
    """A constant to divide by, so that powers stay within range: the largest size, or one."""
    largest = _peak(abs(x.detach()), axes)
    return where((largest > 0) & (largest < math.inf), largest, 1)


def centred(x: Tensor, axes: Axes) -> Tensor:
    """`x` less its mean. The second round takes off the rounding error of the first."""
    x = x - x.detach().mean(axes, True)
    return x - x.mean(axes, True)


@composition(ops.var)
def _var(x: Tensor, *, axes: Axes, keepdims: bool, correction: float, root: bool) -> Tensor:
    freedom, gaps = max(_count(x, axes) - correction, 0), centred(widened(x), axes)
    real = np.finfo(gaps.data.dtype).dtype
    if root:
        sizes = gaps if real == gaps.data.dtype else abs(gaps)
        kept = apply(linalg.vector_norm, sizes, axes=axes, order=2) / math.sqrt(freedom)
    else:
        kept = (gaps * conjugate(gaps)).astype(real).sum(axes, True) / freedom
    return _dropped(kept if x.data.dtype.kind == "c" else narrowed(kept, x), axes, keepdims)


@gradient(ops.amax, ops.amin)
def _extreme(
    needs: Needs, grad: Tensor, result: Tensor, x: Tensor, *, axes: Axes, keepdims: bool
) -> Gradients:
    chosen = (x == _kept(result, x, axes)) | apply(logic.isnan, x)
    return (where(chosen, widened(_kept(grad, x, axes)) / chosen.sum(axes, True), 0),)


def _exponentials(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor, Tensor]:
    """`exp(x - peak)`, its sum or one in place of zero, and the peak."""
    peak = _peak(x, axes)
    is_infinite = apply(logic.isinf, x)
    terms = where(is_infinite, (x > 0).astype(x.dtype), where(is_infinite, 0, x - peak).exp())
    total = terms.sum(axes, True)
    return terms, where(total == 0, 1, total), where(total == 0, -math.inf, peak)


@composition(ops.logsumexp)
def _logsumexp(x: Tensor, *, axes: Axes, keepdims: bool) -> Tensor:
    _, total, peak = _exponentials(widened(x), axes)
    return _dropped(narrowed(total.log() + peak, x), axes, keepdims)


@gradient(ops.logsumexp)
def _logsumexp_grad(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *, axes: Axes, keepdims: bool
) -> Gradients:
    grad = _kept(grad, x, axes)
    terms, total, _ = _exponentials(where((grad == 0) & (x != x), 0, widened(x)), axes)
    return (terms * (grad / total),)


@composition(ops.prod)
def _prod(x: Tensor, *, axes: Axes, keepdims: bool) -> Tensor:
    # It only multiplies, so that all its derivatives hold at zeros.
    others = [axis for axis in range(x.ndim) if axis not in axes]
    lines = widest(x).transpose([*axes, *others])
    lines = lines.reshape(_count(x, axes), *lines.shape[len(axes) :])
    while (count := len(lines)) > 1:
        pairs = lines[: count - 1 : 2] * lines[1::2]
        lines = concatenate([pairs, lines[-1:]]) if count % 2 else pairs
    product = lines.sum(0) + (count == 0)
    product = product.astype(x.dtype) if x.data.dtype.kind in "fc" else product
    return _kept(product, x, axes) if keepdims else product
