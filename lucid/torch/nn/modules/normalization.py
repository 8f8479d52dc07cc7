"""Norms that treat each sample by itself."""

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn import init
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.functional._linear import Sizes
from lucid.torch.nn.modules._layer import Layer
from lucid.torch.nn.modules.utils import _single
from lucid.torch.nn.parameter import new_parameter

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class Scaled(Layer):
    """A norm that may end in a learned scale and shift."""

    def _make_scale_and_shift(
        self, shape: Sizes, affine: bool, bias: bool, device: Device, dtype: DType
    ) -> None:
        for name, is_wanted in ("weight", affine), ("bias", affine and bias):
            self.register_parameter(
                name, new_parameter(shape, device, dtype) if is_wanted else None
            )

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class LayerNorm(Scaled):
    """Gives the last axes a mean of zero and a variance of one."""

    _repr_fields = ("=normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        shape = _single(normalized_shape)
        self._start_with(normalized_shape=shape, eps=eps, elementwise_affine=elementwise_affine)
        self._make_scale_and_shift(shape, elementwise_affine, bias, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Layer):
    """Divides the last axes by their root mean square."""

    _repr_fields = LayerNorm._repr_fields

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        shape = _single(normalized_shape)
        self._start_with(normalized_shape=shape, eps=eps, elementwise_affine=elementwise_affine)
        weight = new_parameter(shape, device, dtype) if elementwise_affine else None
        self.register_parameter("weight", weight)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Scaled):
    """Normalises each group of neighbouring channels."""

    _repr_fields = ("=num_groups", "=num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_channels % num_groups:
            raise ValueError(
                f"num_groups must divide the {num_channels} channels, got {num_groups}"
            )
        self._start_with(num_groups=num_groups, num_channels=num_channels, eps=eps, affine=affine)
        self._make_scale_and_shift(num_channels, affine, bias, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LocalResponseNorm(Layer):
    """Divides each channel by a power of the mean square of its `size` neighbours."""

    _repr_fields = ("=size", "alpha", "beta", "k")

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        self._start_with(size=size, alpha=alpha, beta=beta, k=k)

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
