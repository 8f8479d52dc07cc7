"""The gradients of convolutions, for those who write a backward pass of their own."""

from collections.abc import Callable, Sequence

from lucid import enable_grad, grad_enabled
from lucid.torch import _passes
from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.functional._linear import Sizes

__all__ = [
    "conv1d_input",
    "conv1d_weight",
    "conv2d_input",
    "conv2d_weight",
    "conv3d_input",
    "conv3d_weight",
]


def _transposed(
    linear: Callable[[Tensor], Tensor], shape: Sequence[int], other: Tensor, grad: Tensor
) -> Tensor:
    """The gradient of a linear map is the same everywhere, so it is taken at zero."""
    record = grad_enabled() and (grad.requires_grad or other.requires_grad)
    zero = grad.new_zeros(shape, requires_grad=True)
    with enable_grad():
        return _passes.grad(linear(zero), zero, grad, create_graph=record)[0]


def _gradients(conv: Callable[..., Tensor]) -> tuple[Callable[..., Tensor], ...]:
    def of_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Return the gradient of a convolution's input."""
        rest = None, stride, padding, dilation, groups
        return _transposed(lambda x: conv(x, weight, *rest), input_size, weight, grad_output)

    def of_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Return the gradient of a convolution's weight."""
        rest = None, stride, padding, dilation, groups
        return _transposed(lambda w: conv(input, w, *rest), weight_size, input, grad_output)

    return of_input, of_weight


conv1d_input, conv1d_weight = _gradients(F.conv1d)
conv2d_input, conv2d_weight = _gradients(F.conv2d)
conv3d_input, conv3d_weight = _gradients(F.conv3d)
