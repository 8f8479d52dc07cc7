"""Products, activations, norms and attention."""

import functools
import math
import operator
from typing import Any

import numpy as np

from lucid._base.dtypes import compute_dtype
from lucid._capture.sizes import Size
from lucid._composed.attention import for_each_head, hidden_by
from lucid._composed.precision import narrowed, widened
from lucid._functions.creation import arange
from lucid._functions.elementwise import where
from lucid._ops import attention, embedding, image_norm, layer_norm, linalg, linear
from lucid._ops.activation import activations, softmax
from lucid._ops.matmul import matmul
from lucid._tensor import Tensor, apply
from lucid.deploy._onnx.arithmetic import one_node
from lucid.deploy._onnx.graph import Graph, Shape, Wire
from lucid.deploy._onnx.table import lowering, translation

one_node(matmul, "MatMul")
one_node(activations["relu"], "Relu")
one_node(activations["hardsigmoid"], "HardSigmoid", alpha=1 / 6, beta=0.5)
one_node(activations["hardswish"], "HardSwish")
one_node(activations["gelu"], "Gelu")
one_node(activations["gelu_tanh"], "Gelu", approximate="tanh")
one_node(activations["mish"], "Mish")

for _name, _nodes in {
    "relu6": lambda x, a, b: x.op("Clip", 0, 6),
    "leaky_relu": lambda x, a, b: x.op("LeakyRelu", alpha=float(a)),
    "elu": lambda x, a, b: x.op("Selu", alpha=float(a), gamma=float(b)),
    "silu": lambda x, a, b: x * x.op("Sigmoid"),
    "softplus": lambda x, a, b: (
        (x * a).op("Greater", b).op("Where", x, (x * a).op("Softplus").op("Div", a))
    ),
}.items():
    translation(activations[_name])(
        lambda g, x, a=0.0, b=0.0, nodes=_nodes: nodes(x.to(g.dtype), a, b)
    )


@translation(softmax, when=lambda x, **_: x.ndim)
def _softmax(g: Graph, x: Wire, *, axis: int, logarithm: bool) -> Wire:
    return x.to(g.dtype).op("LogSoftmax" if logarithm else "Softmax", axis=axis)


@translation(linear.linear, when=lambda x, weight, bias: weight.ndim == 2)
def _linear(g: Graph, x: Wire, weight: Wire, bias: Wire | None) -> Wire:
    x, weight, bias = x.to(g.dtype), weight.to(g.dtype), bias and bias.to(g.dtype)
    if x.ndim == 2 and bias is not None:
        return x.op("Gemm", weight, bias, transB=1)
    out = x.op("MatMul", weight.transposed(1, 0))
    return out if bias is None else out + bias


translation(embedding.embedding)(lambda g, table, indices, padding_idx: table.at(indices))


@translation(layer_norm.layer_norm, when=lambda *_, axes, eps, centered: centered and axes)
def _layer_norm(
    g: Graph, x: Wire, weight: Wire | None, bias: Wire | None, *, axes: int, eps: float, **_: bool
) -> Wire:
    weight = g.full(x.shape[-axes:], 1, g.dtype) if weight is None else weight.to(g.dtype)
    affine = [weight] if bias is None else [weight, bias.to(g.dtype)]
    return x.to(g.dtype).op("LayerNormalization", *affine, axis=-axes, epsilon=float(eps))


@lowering(layer_norm.layer_norm, when=lambda *_, axes, eps, centered: not centered)
def _rms_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, axes: int, eps: float, **_: bool
) -> Tensor:
    model = x if weight is None else weight
    x = widened(x, model)
    out = x / ((x**2).mean(range(x.ndim - axes, x.ndim), True) + eps).sqrt()
    out = out if weight is None else out * weight
    return narrowed(out if bias is None else out + bias, model)


@lowering(layer_norm.normalize, when=lambda x, order, **_: order in (1, 2))
def _normalize(x: Tensor, *, order: float, axes: Shape, eps: float) -> Tensor:
    norms = apply(linalg.vector_norm, widened(x), axes=axes, order=order)
    return narrowed(x / norms.clip(eps, None), x)


@translation(
    image_norm.image_norm,
    image_norm.image_norm_of_sum,
    when=lambda *operands, per_sample, **_: per_sample or operands[4] is not None,
)
def _image_norm(
    g: Graph, x: Wire, *others: Wire | None, groups: int | None, eps: float, relu: bool, **_: bool
) -> list[Wire]:
    dtype, channels = compute_dtype(g.dtype), x.shape[1]
    x = x.to(dtype)
    weight, bias, residual, mean, variance = (each and each.to(dtype) for each in others)
    weight, bias = weight or g.full([channels], 1, dtype), bias or g.full([channels], 0, dtype)
    if mean is not None:
        outputs = [x.op("BatchNormalization", weight, bias, mean, variance, epsilon=float(eps))]
    else:
        count: int | Size = groups or channels
        grouped = x.op("Reshape", [0, count, -1])
        plain = g.full([count], 1, dtype), g.full([count], 0, dtype)
        out = grouped.op("InstanceNormalization", *plain, epsilon=float(eps))
        spatial = range(1, x.ndim - 1)
        out = out.op("Reshape", x.shape) * weight.unsqueezed(*spatial) + bias.unsqueezed(*spatial)
        means = grouped.op("ReduceMean", [2])
        variances = ((grouped - means) * (grouped - means)).op("ReduceMean", [2])
        outputs = [out, means.op("Concat", variances, axis=2).transposed(2, 0, 1)]
    out = outputs[0] if residual is None else outputs[0] + residual
    return [out.op("Relu") if relu else out, *outputs[1:]]


@lowering(attention.attention, when=lambda *_, dropout, **options: not dropout)
def _attention(
    q: Tensor, k: Tensor, v: Tensor, key: int, *masks: Tensor, stack: Shape, **options: Any
) -> Tensor:
    """All masks become one term, which is far smaller than the scores where heads share it."""
    k, v = (for_each_head(widened(x, q), stack) for x in (k, v))
    scores = (widened(q) * options["scale"]) @ k.mT
    hiding = [hidden_by(mask, options["true_ignores"]) for mask in masks]
    if options["causal"]:
        hiding.append(arange(k.shape[-2]) > arange(q.shape[-2]).unsqueeze(1))
    sees = None
    if hiding:
        hidden, dtype = functools.reduce(operator.or_, hiding), scores.data.dtype
        added = [mask.astype(dtype) for mask in masks if mask.data.dtype.kind != "b"]
        # A query that sees no key gives zeros.
        sees = ~hidden.all(-1, True) if masks else None
        lowest = np.array(-math.inf, dtype) if sees is None else where(sees, -math.inf, 0.0)
        term = functools.reduce(operator.add, added) if added else np.zeros((), dtype)
        scores = scores + where(hidden, lowest, term).astype(dtype)
    out = apply(softmax, scores, axis=scores.ndim - 1, logarithm=False) @ v
    return narrowed(out if sees is None else out * sees, q)
