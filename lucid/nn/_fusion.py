"""Runs a convolution, a batch norm, a residual and ReLU in as few passes over memory as possible.

Layers are fused only if nothing could tell: see `is_stock`.
"""

from collections.abc import Sequence
from typing import Any

from lucid._ops import conv as rules
from lucid._tensor import Tensor, apply
from lucid.nn import functional as F
from lucid.nn._hooks import has_hooks
from lucid.nn._layers.activation import ReLU
from lucid.nn._layers.conv import Conv1d, Conv2d, Conv3d
from lucid.nn._layers.dropout import Dropout
from lucid.nn._layers.image_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from lucid.nn._layers.linear import Linear
from lucid.nn._module import Module
from lucid.nn.functional._conv import conv_windows

__all__ = ["conv_norm", "is_stock", "run_in_turn"]

# The values count the axes of a batch of images.
_CONVS = {Conv1d: 3, Conv2d: 4, Conv3d: 5}
_NORMS = {BatchNorm1d: 3, BatchNorm2d: 4, BatchNorm3d: 5}

_FUSED: tuple[type[Module], ...] = (*_CONVS, *_NORMS, ReLU, Linear, Dropout)
# As they were defined, since a user may patch a class as well as an instance.
_FORWARDS = {kind: kind.forward for kind in _FUSED}
_CALL = Module.__call__


def is_stock(module: Any, *kinds: type) -> bool:
    """Whether the module is exactly one of `kinds`, with no hooks and the library's `forward`."""
    kind = type(module)
    return (
        kind in kinds
        and getattr(module.forward, "__func__", None) is _FORWARDS[kind]
        and kind.__call__ is _CALL
        and not has_hooks(module)
    )


def _can_fold(conv: Any, norm: Any, input_: Any) -> bool:
    """Whether the norm is a fixed scale and shift for each filter of the convolution."""
    return (
        isinstance(input_, Tensor)
        and _CONVS.get(type(conv)) == _NORMS.get(type(norm)) == input_.data.ndim
        and not norm.training
        and conv.padding_mode == "zeros"
        and is_stock(conv, *_CONVS)
        and is_stock(norm, *_NORMS)
        and norm.running_mean is not None
        and norm.running_var is not None
        and norm.num_features == len(conv.weight.data)
        and (norm.weight is None or norm.weight.data.dtype == conv.weight.data.dtype)
        and input_.data.size > 0
    )


def _can_add(residual: Tensor | None, shape: tuple[int, ...], model: Tensor) -> bool:
    """Whether adding the residual neither broadcasts nor changes the dtype from the model's."""
    return residual is None or (residual.shape, residual.data.dtype) == (shape, model.data.dtype)


def _finish(out: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    total = out if residual is None else out + residual
    return F.relu(total) if relu else total


def _folded(conv: Any, norm: Any, input_: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    weight, bias, groups = conv.weight, conv.bias, conv.groups
    windows = conv_windows(input_, weight, bias, conv.stride, conv.padding, conv.dilation, groups)
    shape = (input_.shape[0], weight.shape[0], *[axis.output for axis in windows])
    if not _can_add(residual, shape, weight):
        return _finish(_folded(conv, norm, input_, None, False), residual, relu)
    return apply(
        rules.conv_batch_norm,
        *(input_, weight, bias, norm.weight, norm.bias, residual),
        windows=windows,
        groups=groups,
        mean=norm.running_mean.data,
        variance=norm.running_var.data,
        eps=norm.eps,
        relu=relu,
    )


def _normalized(norm: Any, input_: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    if is_stock(norm, *_NORMS) and (
        residual is None
        or _can_add(residual, input_.shape, input_ if norm.weight is None else norm.weight)
    ):
        return norm._fused_forward(input_, residual, relu)
    return _finish(norm(input_), residual, relu)


def conv_norm(
    conv: Module, norm: Module, input_: Tensor, residual: Tensor | None = None, *, relu: bool = True
) -> Tensor:
    """Return `relu(norm(conv(input_)) + residual)`, where the last two steps are optional.

    With a batch norm this is one kernel in eval mode and two in training. Any other modules are
    simply called. Gradients flow in every case.
    """
    if _can_fold(conv, norm, input_):
        return _folded(conv, norm, input_, residual, relu)
    return _normalized(norm, conv(input_), residual, relu)


def run_in_turn(layers: Sequence[Any], input_: Any) -> Any:
    """Call each layer on the result of the one before, fusing batch norms with their neighbours."""
    position, count = 0, len(layers)
    while position < count:
        layer = layers[position]
        position += 1
        folds = position < count and _can_fold(layer, layers[position], input_)
        if not folds and type(layer) not in _NORMS:
            input_ = layer(input_)
            continue
        after = position + folds
        relu = after < count and is_stock(layers[after], ReLU)
        if folds:
            input_ = _folded(layer, layers[position], input_, None, relu)
        else:
            input_ = _normalized(layer, input_, None, relu)
        position = after + relu
    return input_
