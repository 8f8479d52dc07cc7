"""Runs neighbouring layers as one op, where no hook, subclass or patch could tell."""

from collections.abc import Sequence
from typing import Any

import lucid
from lucid._ops import conv as conv_rules
from lucid._ops import linear as linear_rules
from lucid._tensor import apply
from lucid.nn.functional._conv import conv_options
from lucid.nn.functional._dropout import new_key
from lucid.torch._bridge import PLAIN_TENSORS, translated
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.functional._normalization import batch_norm_relu
from lucid.torch.nn.modules._hooks import has_call_hooks
from lucid.torch.nn.modules.activation import ReLU
from lucid.torch.nn.modules.batchnorm import BatchNorm1d, BatchNorm2d, BatchNorm3d, start_batch
from lucid.torch.nn.modules.conv import Conv1d, Conv2d, Conv3d
from lucid.torch.nn.modules.dropout import Dropout
from lucid.torch.nn.modules.linear import Linear
from lucid.torch.nn.modules.module import Module

__all__ = ["feed_forward", "run_in_turn"]

_NORM_AFTER = {Conv1d: BatchNorm1d, Conv2d: BatchNorm2d, Conv3d: BatchNorm3d}
_NORMS = frozenset(_NORM_AFTER.values())
# As they were defined, since a user may patch a class as well as an instance.
_KINDS: tuple[Any, ...] = (*_NORM_AFTER, *_NORMS, ReLU, Linear, Dropout)
_FORWARDS = {kind: kind.forward for kind in _KINDS}
_CALL = Module.__call__


def _is_stock(module: Any, kind: Any) -> bool:
    return (
        type(module) is kind
        and getattr(module.forward, "__func__", None) is _FORWARDS[kind]
        and kind.__call__ is _CALL
        and not has_call_hooks(module)
    )


def _can_fold(conv: Any, norm: Any, input: Tensor) -> bool:
    """Whether the norm is a fixed scale and shift for each filter of the convolution."""
    return (
        _is_stock(norm, _NORM_AFTER[type(conv)])
        and not norm.training
        and _is_stock(conv, type(conv))
        and type(input) in PLAIN_TENSORS
        and input.ndim == conv.weight.ndim
        and input.numel() > 0
        and conv.padding_mode == "zeros"
        and norm.running_mean is not None
        and norm.running_mean.shape == conv.weight.shape[:1]
        and norm.running_mean.dtype == conv.weight.dtype == input.dtype
    )


@translated
def _folded(
    operands: tuple[lucid.Tensor, ...], window: tuple[Any, ...], eps: float, relu: bool
) -> lucid.Tensor:
    op = conv_rules.conv_batch_norm_relu if relu else conv_rules.conv_batch_norm
    return apply(op, *operands, eps=eps, relu=relu, **conv_options(operands[0].ndim - 2, *window))


def run_in_turn(layers: Sequence[Any], input: Any) -> Any:
    """Call each layer on the result of the one before, fusing batch norms with their neighbours."""
    position, last = 0, len(layers) - 1
    while position <= last:
        layer = layers[position]
        kind = type(layer)
        if (
            kind in _NORM_AFTER
            and position < last
            and _can_fold(layer, layers[position + 1], input)
        ):
            norm = layers[position + 1]
            relu = position + 1 < last and _is_stock(layers[position + 2], ReLU)
            weights = layer.weight, layer.bias, norm.weight, norm.bias
            operands = input, *weights, None, norm.running_mean, norm.running_var
            window = layer.stride, layer.padding, layer.dilation, layer.groups
            input = _folded(operands, window, norm.eps, relu)
            position += 2 + relu
        elif (
            kind in _NORMS
            and position < last
            and _is_stock(layers[position + 1], ReLU)
            and _is_stock(layer, kind)
            and type(input) in PLAIN_TENSORS
        ):
            input = batch_norm_relu(input, *start_batch(layer, input))
            position += 2
        else:
            input = layer(input)
            position += 1
    return input


@translated
def _fused_feed_forward(
    x: lucid.Tensor, *parameters: lucid.Tensor | None, p: float
) -> lucid.Tensor:
    return apply(linear_rules.feed_forward, x, *parameters, new_key() if p else 0, p=p)


def feed_forward(x: Tensor, first: Any, activation: Any, dropout: Any, second: Any) -> Tensor:
    """`second(dropout(activation(first(x))))`."""
    if (
        (activation is F.relu or _is_stock(activation, ReLU))
        and _is_stock(first, Linear)
        and _is_stock(dropout, Dropout)
        and _is_stock(second, Linear)
        and type(x) in PLAIN_TENSORS
        and x.dtype.itemsize >= 4
        and x.dtype.is_floating_point
        and x.dtype == (w1 := first.weight).dtype == (w2 := second.weight).dtype
        and (w2.shape[1], x.shape[-1]) == w1.shape
    ):
        p = float(dropout.p) if dropout.training else 0.0
        return _fused_feed_forward(x, w1, first.bias, w2, second.bias, p=p)
    return second(dropout(activation(first(x))))
