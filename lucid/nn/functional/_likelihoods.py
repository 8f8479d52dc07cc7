"""Negative log-likelihoods of predicted distributions."""

import math
from numbers import Real

from lucid._base.checks import check_number, check_optional_flag
from lucid._base.dtypes import compute_dtype
from lucid._functions.creation import full_like
from lucid._functions.elementwise import where
from lucid._tensor import Tensor, check_tensor
from lucid.nn.functional._stepwise import reduced, widened

__all__ = ["gaussian_nll_loss", "poisson_nll_loss"]


def gaussian_nll_loss(
    input_: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str | None = "mean",
) -> Tensor:
    """Return `(log(var) + (input_ - target)**2 / var) / 2`, reduced; `full` adds `log(2π) / 2`.

    `var` is a number, or broadcasts to `input_`, or lacks its last axis. It counts as at least
    `eps`, and gets the gradient of that value.
    """
    input_, eps = check_tensor("input_", input_), check_number("eps", eps, 0)
    if isinstance(var, Real):
        var = full_like(input_, check_number("var", var, 0), dtype=compute_dtype(input_.data.dtype))
    var = check_tensor("var", var)
    if input_.ndim and var.shape == input_.shape[:-1]:
        var = var.unsqueeze(-1)
    dtype, (mean, target, var) = widened("gaussian_nll_loss", input_=input_, target=target, var=var)
    if (
        any(
            size not in (1, own)
            for size, own in zip(var.shape[::-1], mean.shape[::-1], strict=False)
        )
        or var.ndim > mean.ndim
    ):
        raise ValueError(
            f"gaussian_nll_loss: var must broadcast to the shape of input_, {mean.shape}, "
            f"got {var.shape}"
        )
    if (var < 0).any():
        raise ValueError(f"gaussian_nll_loss: var must not be negative, got {var.min().item()}")
    var = where(var < eps, var - var.detach() + eps, var)
    errors = mean - target
    losses = (var.log() + errors * (errors / var)) / 2  # The square alone might overflow.
    if check_optional_flag("full", full):
        losses = losses + math.log(2 * math.pi) / 2
    return reduced(losses, reduction, dtype)


def poisson_nll_loss(
    input_: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str | None = "mean",
) -> Tensor:
    """Return `rate - target * log(rate)`, reduced, where the rate is `exp(input_)`.

    Without `log_input` it is `input_` itself, plus `eps` in the logarithm. `full` adds Stirling's
    approximation of `log(target!)` where the target is above 1.
    """
    dtype, (x, target) = widened("poisson_nll_loss", input_=input_, target=target)
    eps = check_number("eps", eps, 0)
    if check_optional_flag("log_input", log_input):
        losses = x.exp() - target * x
    else:
        losses = x - target * (x + eps).log()
    if check_optional_flag("full", full):
        counts = target.clip(1)
        stirling = counts * counts.log() - counts + (2 * math.pi * counts).log() / 2
        losses = losses + where(target > 1, stirling, 0)
    return reduced(losses, reduction, dtype)
