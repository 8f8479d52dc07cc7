"""Batch normalisation."""

from typing import Any

from lucid._base.modes import modes
from lucid._ops.image_norm import count_batch
from lucid._tensor import apply
from lucid.torch._bridge import unwrap
from lucid.torch._errors import refuse
from lucid.torch._tensor import Tensor
from lucid.torch._types import DTYPES
from lucid.torch.nn import functional as F
from lucid.torch.nn import init
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.modules._layer import listed
from lucid.torch.nn.modules._state import State
from lucid.torch.nn.modules.lazy import LazyModuleMixin, materialize
from lucid.torch.nn.modules.module import Module
from lucid.torch.nn.modules.normalization import Scaled
from lucid.torch.nn.parameter import UninitializedBuffer, UninitializedParameter, new_tensor

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]

_COUNT = "num_batches_tracked"


class _NormBase(Scaled):
    _version = 2
    _input_axes: tuple[int, ...] = ()

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        self._start_with(num_features=num_features, eps=eps, momentum=momentum, affine=affine)
        self.track_running_stats = tracks = track_running_stats
        self._make_scale_and_shift(num_features, affine, bias, device, dtype)
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, new_tensor(num_features, device, dtype) if tracks else None)
        self.register_buffer(_COUNT, new_tensor((), device, DTYPES["int64"]) if tracks else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            init._no_grad_fill_(self.running_mean, 0)
            init._no_grad_fill_(self.running_var, 1)
            init._no_grad_fill_(self.num_batches_tracked, 0)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if self._input_axes and input.ndim not in self._input_axes:
            expected = " or ".join(map(str, self._input_axes))
            raise ValueError(f"input must have {expected} axes, got shape {tuple(input.shape)}")

    def _load_from_state_dict(
        self, state_dict: State, prefix: str, local_metadata: State, *args: Any, **kwargs: Any
    ) -> None:
        # States of the first version have no count.
        if local_metadata.get("version", 1) < 2 and self._buffers.get(_COUNT) is not None:
            state_dict.setdefault(prefix + _COUNT, self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def extra_repr(self) -> str:
        own = listed(self, "=num_features", "eps", "momentum", "affine")
        return f"{own}, bias={self.bias is not None}, {listed(self, 'track_running_stats')}"


def start_batch(norm: _NormBase, input: Tensor) -> tuple[Any, ...]:
    """Check and count a batch, and return the arguments of `F.batch_norm` that follow it."""
    norm._check_input_dim(input)
    training, momentum = norm.training, norm.momentum
    mean = variance = None
    if norm.track_running_stats or not training:
        mean, variance = norm.running_mean, norm.running_var
    if training and mean is not None and (count := norm.num_batches_tracked) is not None:
        if not modes.recomputing:
            apply(count_batch, unwrap(count), unwrap(count))  # An empty batch counts too.
        momentum = 1 / int(count) if momentum is None else momentum
    return (
        mean,
        variance,
        norm.weight,
        norm.bias,
        training or mean is None,
        momentum or 0.0,
        norm.eps,
    )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        return F.batch_norm(input, *start_batch(self, input))


class _LazyNormBase(LazyModuleMixin, _NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name, _ in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(dtype=dtype))
        if track_running_stats:
            self.running_mean = UninitializedBuffer(dtype=dtype)
            self.running_var = UninitializedBuffer(dtype=dtype)

    def initialize_parameters(self, input: Tensor) -> None:
        self.num_features = input.shape[1]
        names = ("weight", "bias", "running_mean", "running_var")
        materialize(self, **dict.fromkeys(names, (self.num_features,)))


class BatchNorm1d(_BatchNorm):
    """Normalises each channel over a batch of sequences."""

    _input_axes = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel over a batch of images."""

    _input_axes = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalises each channel over a batch of volumes."""

    _input_axes = (5,)


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    cls_to_become, _input_axes = BatchNorm1d, (2, 3)


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    cls_to_become, _input_axes = BatchNorm2d, (4,)


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

    cls_to_become, _input_axes = BatchNorm3d, (5,)


class SyncBatchNorm(_BatchNorm):
    """A batch norm for any number of axes. There is one process, so nothing to synchronise."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: object = None,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        refuse("SyncBatchNorm", process_group=process_group is not None)
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = None

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: object = None) -> Module:
        """Return the module, whose batch norms compute the same already."""
        refuse("convert_sync_batchnorm", process_group=process_group is not None)
        return module
