"""Global response normalization."""

from lucid._base.checks import check_int, check_number
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._parameter import new_parameter

__all__ = ["GlobalResponseNorm"]


class GlobalResponseNorm(Module):
    """ConvNeXt V2's layer, which sets the channels of (N, C, H, W) in competition.

    See `F.global_response_norm`. `gamma` and `beta` (1, channels, 1, 1) start at zero, so a new
    layer passes its input on.
    """

    def __init__(self, channels: int, eps: float = 1e-6) -> None:
        super().__init__()
        self.channels = check_int("channels", channels, 1)
        self.eps = check_number("eps", eps, 0)
        self.gamma = new_parameter(1, self.channels, 1, 1)
        self.beta = new_parameter(1, self.channels, 1, 1)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.constant(self.gamma, 0.0)
        init.constant(self.beta, 0.0)

    def forward(self, input_: Tensor) -> Tensor:
        return F.global_response_norm(input_, self.gamma, self.beta, self.eps)

    def extra_repr(self) -> str:
        return f"{self.channels}, eps={self.eps}"
