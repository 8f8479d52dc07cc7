"""The layers of which torchvision's models, and many others, are built."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import lucid.torch as torch
from lucid.torch import nn
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F

__all__ = [
    "MLP",
    "Conv2dNormActivation",
    "Conv3dNormActivation",
    "FrozenBatchNorm2d",
    "Permute",
    "SqueezeExcitation",
    "StochasticDepth",
    "sigmoid_focal_loss",
    "stochastic_depth",
]

_Layer = Callable[..., nn.Module]
_Sizes = int | Sequence[int]
_OF_THE_CLASS: Any = object()


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """Zero each "row" or the whole "batch" with probability `p`, and scale up what stays."""
    if not 0 <= p <= 1:
        raise ValueError(f"p must be between 0 and 1, got {p}")
    if mode not in ("batch", "row"):
        raise ValueError(f"mode must be 'batch' or 'row', got {mode!r}")
    if not training or not p:
        return input
    rows = len(input) if mode == "row" else 1
    return input * F.dropout(input.new_ones(rows, *[1] * (input.ndim - 1)), p)


class StochasticDepth(nn.Module):
    """`stochastic_depth` as a layer."""

    def __init__(self, p: float, mode: str) -> None:
        super().__init__()
        self.p, self.mode = p, mode

    def forward(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)


class Permute(nn.Module):
    """Reorders the axes."""

    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.dims)


class FrozenBatchNorm2d(nn.Module):
    """Batch normalisation whose statistics, weight and bias are all fixed buffers."""

    def __init__(self, num_features: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        for name, value in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            self.register_buffer(name, torch.full((num_features,), float(value)))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        state_dict.pop(f"{prefix}num_batches_tracked", None)  # An ordinary batch norm's file fits.
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def forward(self, x: Tensor) -> Tensor:
        statistics = self.running_mean, self.running_var
        return F.batch_norm(x, *statistics, self.weight, self.bias, eps=self.eps)


class SqueezeExcitation(nn.Module):
    """Scales each channel by a gate, computed from the means of all channels."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: _Layer = nn.ReLU,
        scale_activation: _Layer = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc1 = nn.Conv2d(input_channels, squeeze_channels, 1)
        self.fc2 = nn.Conv2d(squeeze_channels, input_channels, 1)
        self.activation, self.scale_activation = activation(), scale_activation()

    def forward(self, input: Tensor) -> Tensor:
        squeezed = self.activation(self.fc1(self.avgpool(input)))
        return input * self.scale_activation(self.fc2(squeezed))


def _activation(layer: _Layer, inplace: bool | None) -> nn.Module:
    return layer() if inplace is None else layer(inplace=inplace)


class _ConvNormActivation(nn.Sequential):
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes = 3,
        stride: _Sizes = 1,
        padding: _Sizes | str | None = None,
        groups: int = 1,
        norm_layer: _Layer | None = _OF_THE_CLASS,
        activation_layer: _Layer | None = nn.ReLU,
        dilation: _Sizes = 1,
        inplace: bool | None = True,
        bias: bool | None = None,
    ) -> None:
        if norm_layer is _OF_THE_CLASS:
            norm_layer = getattr(nn, f"BatchNorm{self._axes}d")
        if padding is None:
            each = [[n] * self._axes if isinstance(n, int) else n for n in (kernel_size, dilation)]
            padding = [(size - 1) // 2 * gap for size, gap in zip(*each, strict=True)]
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        has_bias = norm_layer is None if bias is None else bias
        super().__init__(getattr(nn, f"Conv{self._axes}d")(*sizes, has_bias))
        if norm_layer is not None:
            self.append(norm_layer(out_channels))
        if activation_layer is not None:
            self.append(_activation(activation_layer, inplace))
        self.out_channels = out_channels


class Conv2dNormActivation(_ConvNormActivation):
    """A convolution that by default keeps the size, then a norm and an activation."""

    _axes = 2


class Conv3dNormActivation(_ConvNormActivation):
    """`Conv2dNormActivation` for volumes."""

    _axes = 3


class MLP(nn.Sequential):
    """Linear layers with dropout, and a norm and an activation after all but the last."""

    def __init__(
        self,
        in_channels: int,
        hidden_channels: Sequence[int],
        norm_layer: _Layer | None = None,
        activation_layer: _Layer = nn.ReLU,
        inplace: bool | None = None,
        bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        widths = [in_channels, *hidden_channels]
        for depth, width in enumerate(hidden_channels, 1):
            self.append(nn.Linear(widths[depth - 1], width, bias))
            if depth < len(hidden_channels):
                self.extend([] if norm_layer is None else [norm_layer(width)])
                self.append(_activation(activation_layer, inplace))
            self.append(nn.Dropout(dropout, bool(inplace)))


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """Binary cross-entropy of logits, times the error to the power `gamma` (Lin et al., 2017).

    Positives weigh `alpha` and negatives `1 - alpha`, unless it is -1.
    """
    if not (0 <= alpha <= 1 or alpha == -1):
        raise ValueError(f"alpha must be between 0 and 1, or -1, got {alpha}")
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    error = inputs.sigmoid() * (1 - 2 * targets) + targets
    loss = F.binary_cross_entropy_with_logits(inputs, targets, reduction="none") * error**gamma
    if alpha >= 0:
        loss = loss * (1 - alpha + (2 * alpha - 1) * targets)
    return loss if reduction == "none" else getattr(loss, reduction)()


__getattr__ = missing_from("torchvision.ops.misc")
