"""Global response normalization."""

from lucid._base.checks import check_number
from lucid._ops import response_norm as rules
from lucid._tensor import Tensor, apply
from lucid.nn.functional._image_checks import check_images, check_real

__all__ = ["global_response_norm"]


def global_response_norm(input_: Tensor, gamma: Tensor, beta: Tensor, eps: float = 1e-6) -> Tensor:
    """Return `gamma * input_ * g / (mean(g) + eps) + beta + input_`, in the dtype of `gamma`.

    `g` is each channel's L2 norm over the spatial axes of (N, C, ...), and its mean runs over the
    channels of one image. `gamma` and `beta` have shape (1, C, 1, 1) or (C,).
    """
    function = "global_response_norm"
    input_ = check_images(function, input_)
    gamma, beta = check_real(function, "gamma", gamma), check_real(function, "beta", beta)
    channels = input_.shape[1]
    for name, weight in (("gamma", gamma), ("beta", beta)):
        if weight.data.size != channels or channels not in weight.shape:
            raise ValueError(
                f"{function}: {name} must have shape (1, {channels}, 1, 1) for input_ of shape "
                f"{input_.shape}, got {weight.shape}"
            )
    return apply(rules.global_response_norm, input_, gamma, beta, eps=check_number("eps", eps, 0))
