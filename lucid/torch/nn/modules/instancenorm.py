"""Instance normalisation."""

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.modules.batchnorm import _LazyNormBase, _NormBase

__all__ = [
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
]


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        is_single = (input.ndim,) == self._input_axes[:1]
        batch = input.unsqueeze(0) if is_single else input
        if self.affine and batch.shape[1] != self.num_features:
            raise ValueError(
                f"input must have {self.num_features} channels, got shape {tuple(input.shape)}"
            )
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        uses_input = self.training or not self.track_running_stats
        out = F.instance_norm(batch, *tensors, uses_input, self.momentum or 0.0, self.eps)
        return out.squeeze(0) if is_single else out


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each of a batch of sequences."""

    _input_axes = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each of a batch of images."""

    _input_axes = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each of a batch of volumes."""

    _input_axes = (4, 5)


class LazyInstanceNorm1d(_LazyNormBase, _InstanceNorm):
    """An `InstanceNorm1d` that takes `num_features` from its first input."""

    cls_to_become, _input_axes = InstanceNorm1d, (2, 3)


class LazyInstanceNorm2d(_LazyNormBase, _InstanceNorm):
    """An `InstanceNorm2d` that takes `num_features` from its first input."""

    cls_to_become, _input_axes = InstanceNorm2d, (3, 4)


class LazyInstanceNorm3d(_LazyNormBase, _InstanceNorm):
    """An `InstanceNorm3d` that takes `num_features` from its first input."""

    cls_to_become, _input_axes = InstanceNorm3d, (4, 5)
