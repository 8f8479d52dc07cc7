"""Batch, instance and group normalisation layers."""

from typing import ClassVar

import numpy as np

from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._base.dtypes import default_float
from lucid._base.modes import modes
from lucid._ops.image_norm import count_batch
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import Buffer, new_parameter
from lucid.nn.functional._image_norm import tracking_norm

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "GroupNorm",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
]


class _ImageNorm(Module):
    """A norm that may end in a learned scale and shift for each channel."""

    def __init__(self, channels: int, eps: float, affine: bool) -> None:
        super().__init__()
        self.eps = check_number("eps", eps, 0)
        self.affine = check_optional_flag("affine", affine)
        self.weight = new_parameter(channels) if affine else None
        self.bias = new_parameter(channels) if affine else None

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.constant(self.weight, 1)
        if self.bias is not None:
            init.constant(self.bias, 0)


_COUNT = "num_batches_tracked"


def _make_count_optional(norm: Module, state: dict[str, object], strict: bool) -> None:
    """A state may come from a norm with the other kind of momentum, or from lucid-dl."""
    if _COUNT in norm._buffers:
        state.setdefault(_COUNT, norm._buffers[_COUNT])
    else:
        state.pop(_COUNT, None)


class _TrackingNorm(_ImageNorm):
    """A norm that can keep running statistics while it trains, for use in eval mode."""

    _dims: ClassVar[int]
    running_mean: Tensor | None
    running_var: Tensor | None
    _count: Tensor

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        num_features = check_int("num_features", num_features, 1)
        super().__init__(num_features, eps, affine)
        self.num_features = num_features
        self.track_running_stats = check_optional_flag("track_running_stats", track_running_stats)
        for name in ("running_mean", "running_var"):
            values = np.empty(num_features, default_float()) if track_running_stats else None
            self.register_buffer(name, values)
        self.setattr_raw("_count", Buffer(np.zeros((), np.int64)))
        self.momentum = momentum
        self.register_load_state_dict_pre_hook(_make_count_optional)
        self.reset_parameters()

    @property
    def momentum(self) -> float | None:
        """How far a batch moves the running statistics; None averages all batches equally."""
        return self._momentum

    @momentum.setter
    def momentum(self, value: float | None) -> None:
        self._momentum = None if value is None else check_number("momentum", value, 0, 1)
        # Only the plain average depends on the count, so other norms keep lucid-dl's keys.
        if value is None and self.running_mean is not None:
            self._buffers[_COUNT] = self._count
        else:
            self._buffers.pop(_COUNT, None)

    @property
    def num_batches_tracked(self) -> int:
        """The batches in the running statistics. With `momentum=None` it is in the state dict."""
        return int(self._count.data)

    @num_batches_tracked.setter
    def num_batches_tracked(self, count: int) -> None:
        self._count.data[()] = check_int(_COUNT, count, 0, 2**63 - 1)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        self.num_batches_tracked = 0
        if self.running_mean is not None and self.running_var is not None:
            init.constant(self.running_mean, 0)
            init.constant(self.running_var, 1)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()

    def _check_input(
        self, input_: Tensor, allowed_axes: tuple[int, ...], channel_axis: int
    ) -> None:
        shape = input_.shape
        if len(shape) not in allowed_axes or shape[channel_axis] != self.num_features:
            raise ValueError(
                f"{type(self).__name__}: input_ must have {' or '.join(map(str, allowed_axes))} "
                f"axes and {self.num_features} channels, got shape {shape}"
            )

    def _normalize(
        self, layer: str, input_: Tensor, residual: Tensor | None = None, relu: bool = False
    ) -> Tensor:
        frozen = self.training and not self.track_running_stats
        mean, variance = (None, None) if frozen else (self.running_mean, self.running_var)
        batches = self._count if self._momentum is None else None
        settings = self.training, self._momentum or 0.0, self.eps, residual, relu, batches
        out = tracking_norm(layer, input_, mean, variance, self.weight, self.bias, *settings)
        if self.training and mean is not None and not modes.recomputing:
            apply(count_batch, self._count, input_)
        return out

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"affine={self.affine}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_TrackingNorm):
    def forward(self, input_: Tensor) -> Tensor:
        return self._fused_forward(input_, None, False)

    def _fused_forward(self, input_: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
        input_ = check_tensor("input_", input_)
        self._check_input(input_, (2, 3) if self._dims == 1 else (self._dims + 2,), 1)
        return self._normalize("batch_norm", input_, residual, relu)


class _InstanceNorm(_TrackingNorm):
    def forward(self, input_: Tensor) -> Tensor:
        input_ = check_tensor("input_", input_)
        self._check_input(input_, (self._dims + 1, self._dims + 2), -self._dims - 1)
        if input_.ndim == self._dims + 1:
            return self._normalize("instance_norm", input_[None])[0]
        return self._normalize("instance_norm", input_)


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of (N, C) or (N, C, L) over the batch; see `F.batch_norm`.

    With `momentum=None` the running statistics are the plain average over all batches.
    """

    _dims = 1


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of (N, C, H, W) over the batch; see `F.batch_norm`.

    With `momentum=None` the running statistics are the plain average over all batches.
    """

    _dims = 2


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of (N, C, D, H, W) over the batch; see `F.batch_norm`.

    With `momentum=None` the running statistics are the plain average over all batches.
    """

    _dims = 3


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample of ([N,] C, L); see `F.instance_norm`.

    By default it is affine, and uses running statistics in eval mode.
    """

    _dims = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each sample of ([N,] C, H, W); see `F.instance_norm`.

    By default it is affine, and uses running statistics in eval mode.
    """

    _dims = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each sample of ([N,] C, D, H, W); see `F.instance_norm`.

    By default it is affine, and uses running statistics in eval mode.
    """

    _dims = 3


class GroupNorm(_ImageNorm):
    """Normalises each of `num_groups` groups of channels in each sample of (N, C, ...)."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        num_groups = check_int("num_groups", num_groups, 1)
        num_channels = check_int("num_channels", num_channels, 1)
        if num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: num_groups must divide num_channels={num_channels}, got {num_groups}"
            )
        super().__init__(num_channels, eps, affine)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.reset_parameters()

    def forward(self, input_: Tensor) -> Tensor:
        shape = check_tensor("input_", input_).shape
        if shape[1:2] != (self.num_channels,):
            raise ValueError(
                f"GroupNorm: input_ must have shape (N, {self.num_channels}, ...), got {shape}"
            )
        return F.group_norm(input_, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}"
