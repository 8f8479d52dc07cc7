"""Layers that normalize each sample by its own statistics."""

from collections.abc import Sequence

from lucid._base.checks import check_number, check_optional_flag
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import new_parameter
from lucid.nn.functional._layer_norm import check_normalized_shape

__all__ = ["LayerNorm", "RMSNorm"]


class LayerNorm(Module):
    """`(x - mean) / sqrt(variance + eps) * weight + bias` over the last axes.

    Those axes, `weight` and `bias` have the shape `normalized_shape`. `weight` starts at one and
    `bias` at zero; without `elementwise_affine` there is neither.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.normalized_shape = check_normalized_shape(normalized_shape)
        self.eps = check_number("eps", eps, 0)
        self.elementwise_affine = check_optional_flag("elementwise_affine", elementwise_affine)
        self.weight = new_parameter(*self.normalized_shape) if elementwise_affine else None
        bias = check_optional_flag("bias", bias) and self.elementwise_affine
        self.bias = new_parameter(*self.normalized_shape) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.constant(self.weight, 1.0)
        if self.bias is not None:
            init.constant(self.bias, 0.0)

    def forward(self, input_: Tensor) -> Tensor:
        return F.layer_norm(input_, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, "
            f"elementwise_affine={self.elementwise_affine}, bias={self.bias is not None}"
        )


class RMSNorm(Module):
    """`x / sqrt(mean(x**2) + eps) * weight` over the last axes, of shape `normalized_shape`.

    `weight` starts at one. `eps` defaults to the machine epsilon.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
    ) -> None:
        super().__init__()
        self.normalized_shape = check_normalized_shape(normalized_shape)
        self.eps = None if eps is None else check_number("eps", eps, 0)
        self.elementwise_affine = check_optional_flag("elementwise_affine", elementwise_affine)
        self.weight = new_parameter(*self.normalized_shape) if elementwise_affine else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.constant(self.weight, 1.0)

    def forward(self, input_: Tensor) -> Tensor:
        return F.rms_norm(input_, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"
        )
