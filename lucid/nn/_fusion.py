"""A convolution with its batch norm, residual and ReLU, as one kernel where that is possible."""

from typing import Any

from lucid._ops import conv as rules
from lucid._tensor import Tensor, apply
from lucid.nn import functional as F
from lucid.nn._layers.conv import Conv1d, Conv2d, Conv3d
from lucid.nn._layers.image_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from lucid.nn._module import Module
from lucid.nn.functional._conv import conv_windows

__all__ = ["conv_norm"]

# Exact types, since a subclass may compute something else. The values count the input's axes.
_FUSABLE = {(Conv1d, BatchNorm1d): 3, (Conv2d, BatchNorm2d): 4, (Conv3d, BatchNorm3d): 5}


def is_plain(module: Module) -> bool:
    """Whether calling the module does nothing but run its class's `forward`."""
    return not module._call_hooks and "forward" not in module.__dict__


def _fused(
    conv: Any, norm: Any, input_: Tensor, residual: Tensor | None, relu: bool
) -> Tensor | None:
    """The result of one kernel, or None if the separate layers might give another."""
    if (
        norm.training
        or not isinstance(input_, Tensor)
        or _FUSABLE.get((type(conv), type(norm))) != input_.ndim
        or not (is_plain(conv) and is_plain(norm))
        or norm.running_mean is None
        or norm.running_mean.shape != conv.weight.shape[:1]
        or 0 in input_.shape
    ):
        return None
    weight, bias = conv.weight, conv.bias
    windows = conv_windows(
        input_, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups
    )
    for other in (norm.weight, residual):
        if other is not None and other.data.dtype != weight.data.dtype:
            return None
    if residual is not None and residual.shape != (
        input_.shape[0],
        weight.shape[0],
        *[axis.output for axis in windows],
    ):
        return None
    return apply(
        rules.conv_batch_norm,
        *(input_, weight, bias, norm.weight, norm.bias, residual),
        windows=windows,
        groups=conv.groups,
        mean=norm.running_mean.data,
        variance=norm.running_var.data,
        eps=norm.eps,
        relu=relu,
    )


def conv_norm(
    conv: Module, norm: Module, input_: Tensor, residual: Tensor | None = None, *, relu: bool = True
) -> Tensor:
    """Return `relu(norm(conv(input_)) + residual)`, where the last two steps are optional.

    A convolution and a batch norm in eval mode, neither with hooks, run as one kernel. Any other
    modules are called in turn. Gradients flow either way.
    """
    if (out := _fused(conv, norm, input_, residual, relu)) is not None:
        return out
    normalized = norm(conv(input_))
    total = normalized if residual is None else normalized + residual
    return F.relu(total) if relu else total
