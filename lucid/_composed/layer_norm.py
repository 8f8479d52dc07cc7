"""Normalization of each sample by its own statistics."""

import math

from lucid._composed.precision import narrowed, widened
from lucid._composed.reductions import centred, unit_of
from lucid._composed.table import composition
from lucid._functions.elementwise import where
from lucid._ops import layer_norm as ops
from lucid._ops.linalg import vector_norm
from lucid._tensor import Tensor, apply


@composition(ops.layer_norm)
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, axes: int, eps: float, centered: bool
) -> Tensor:
    model, last = x if weight is None else weight, tuple(range(x.ndim - axes, x.ndim))
    values = centred(widened(x, model), last) if centered else widened(x, model)
    unit = unit_of(values, last).clip(math.sqrt(eps), None)
    values = values / unit
    out = values * (values.square().mean(last, True) + eps / unit / unit) ** -0.5
    out = out if weight is None else out * widened(weight)
    return narrowed(out if bias is None else out + widened(bias, model), model)


@composition(ops.normalize)
def _normalize(x: Tensor, *, order: float, axes: tuple[int, ...], eps: float) -> Tensor:
    unit = unit_of(widened(x), axes)
    values = x / unit
    if order == math.inf and x.size:
        norms = abs(values).max(axes, True)
    else:
        norms = apply(vector_norm, values, axes=axes, order=2 if order == math.inf else order)
    return narrowed(values / where(norms * unit < eps, eps / unit, norms), x)
