"""Runs a convolution, a batch norm, a residual and ReLU in as few passes over memory as possible.

Layers are fused only if nothing could tell: see `is_stock`.
"""

from collections.abc import Sequence
from typing import Any, TypeGuard, TypeVar

from lucid._ops import conv as rules
from lucid._tensor import Tensor, apply
from lucid.nn import functional as F
from lucid.nn._layers.activation import ReLU
from lucid.nn._layers.conv import Conv1d, Conv2d, Conv3d, _Conv
from lucid.nn._layers.dropout import Dropout
from lucid.nn._layers.image_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d, _BatchNorm
from lucid.nn._layers.linear import Linear
from lucid.nn._module import Module
from lucid.nn.functional._conv import check_filters, conv_options

__all__ = ["conv_norm", "is_stock", "run_in_turn"]

_M = TypeVar("_M", bound=Module)

# The values count the axes of a batch of images.
_CONVS: dict[type[Module], int] = {Conv1d: 3, Conv2d: 4, Conv3d: 5}
_NORMS: dict[type[Module], int] = {BatchNorm1d: 3, BatchNorm2d: 4, BatchNorm3d: 5}

_FUSED: tuple[type[Module], ...] = (*_CONVS, *_NORMS, ReLU, Linear, Dropout)
# As they were defined, since a user may patch a class as well as an instance.
_FORWARDS = {kind: kind.forward for kind in _FUSED}
_CALL = Module.__call__


def _is_untouched(module: Module) -> bool:
    kind = type(module)
    return (
        getattr(module.forward, "__func__", None) is _FORWARDS[kind]
        and kind.__call__ is _CALL
        and not module._call_hooks
    )


def is_stock(module: Module, *kinds: type[_M]) -> TypeGuard[_M]:
    """Whether the module is exactly one of `kinds`, with no hooks and the library's `forward`."""
    return type(module) in kinds and _is_untouched(module)


def _foldable(conv: Module, norm: Module, input_: object) -> tuple[_Conv, _BatchNorm] | None:
    """Both layers, if the norm is a fixed scale and shift for each filter of the convolution."""
    if (
        isinstance(conv, _Conv)
        and isinstance(norm, _BatchNorm)
        and not norm.training
        and isinstance(input_, Tensor)
        and _CONVS.get(type(conv)) == _NORMS.get(type(norm)) == input_.ndim
        and conv.padding_mode == "zeros"
        and _is_untouched(conv)
        and _is_untouched(norm)
        and norm.running_mean is not None
        and norm.running_var is not None
        and norm.num_features == len(filters := conv.weight.data)
        and (norm.weight is None or norm.weight.data.dtype == filters.dtype)
        and input_.data.size > 0
    ):
        return conv, norm
    return None


def _can_add(residual: Tensor | None, shape: tuple[int, ...], model: Tensor) -> bool:
    """Whether adding the residual neither broadcasts nor changes the dtype from the model's."""
    return residual is None or (residual.data.shape, residual.data.dtype) == (
        shape,
        model.data.dtype,
    )


def _finish(out: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    total = out if residual is None else out + residual
    return F.relu(total) if relu else total


def _folded(
    conv: _Conv, norm: _BatchNorm, input_: Tensor, residual: Tensor | None, relu: bool
) -> Tensor:
    weight, bias = check_filters(conv.weight, conv.bias)
    options = conv_options(conv._dims, conv.stride, conv.padding, conv.dilation, conv.groups)
    if residual is not None:
        windows = rules.windows_for(input_.data, weight.data, None, options)
        shape = (len(input_.data), len(weight.data), *[axis.output for axis in windows])
        if not _can_add(residual, shape, weight):
            return _finish(_folded(conv, norm, input_, None, False), residual, relu)
    return apply(
        rules.conv_batch_norm_relu if relu else rules.conv_batch_norm,
        *(input_, weight, bias, norm.weight, norm.bias, residual),
        *(norm.running_mean, norm.running_var),
        eps=norm.eps,
        relu=relu,
        **options,
    )


def _normalized(norm: Module, input_: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    if is_stock(norm, BatchNorm1d, BatchNorm2d, BatchNorm3d) and (
        residual is None
        or _can_add(residual, input_.data.shape, input_ if norm.weight is None else norm.weight)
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
    if pair := _foldable(conv, norm, input_):
        return _folded(*pair, input_, residual, relu)
    return _normalized(norm, conv(input_), residual, relu)


def run_in_turn(layers: Sequence[Module], input_: Any) -> Any:
    """Call each layer on the result of the one before, fusing batch norms with their neighbours."""
    position, count = 0, len(layers)
    while position < count:
        layer = layers[position]
        position += 1
        kind = type(layer)
        may_fold = kind in _CONVS and position < count
        pair = _foldable(layer, layers[position], input_) if may_fold else None
        if pair:
            position += 1
        elif kind not in _NORMS:
            input_ = layer(input_)
            continue
        relu = position < count and is_stock(layers[position], ReLU)
        if pair:
            input_ = _folded(*pair, input_, None, relu)
        else:
            input_ = _normalized(layer, input_, None, relu)
        position += relu
    return input_
