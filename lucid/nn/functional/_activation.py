"""Activation functions. Each keeps the shape and the memory layout of its input."""

import numpy as np

from lucid._base.axes import check_axis
from lucid._base.checks import check_choice, check_number, check_optional_flag
from lucid._base.dtypes import compute_dtype, floating
from lucid._base.generator import Generator
from lucid._functions.creation import zeros_like
from lucid._functions.elementwise import where
from lucid._ops import activation as rules
from lucid._ops.arithmetic import maximum
from lucid._tensor import Tensor, apply, check_tensor
from lucid.random import rand

__all__ = [
    "elu",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardsigmoid",
    "hardswish",
    "leaky_relu",
    "log_softmax",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]


SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
GELU_FORMS = ("none", "tanh")


def _activate(name: str, input_: Tensor, a: float = 0.0, b: float = 0.0) -> Tensor:
    return apply(rules.activations[name], check_tensor("input_", input_), a=a, b=b)


def relu(input_: Tensor) -> Tensor:
    """Return `max(x, 0)`. Integers stay integers."""
    input_ = check_tensor("input_", input_)
    if input_.data.dtype.kind in "iu":
        return apply(maximum, input_, 0)
    return apply(rules.activations["relu"], input_)


def relu6(input_: Tensor) -> Tensor:
    """Return `min(max(x, 0), 6)`."""
    return _activate("relu6", input_)


def leaky_relu(input_: Tensor, negative_slope: float = 0.01) -> Tensor:
    """Return `x` where it is positive, and `negative_slope * x` elsewhere."""
    return _activate("leaky_relu", input_, check_number("negative_slope", negative_slope))


def prelu(input_: Tensor, weight: Tensor) -> Tensor:
    """Return `leaky_relu` with the slopes `weight`: one for each channel of (N, C, ...), or one."""
    input_, weight = check_tensor("input_", input_), check_tensor("weight", weight)
    channels = input_.shape[1] if input_.ndim > 1 else 1
    if weight.shape not in ((), (1,), (channels,)):
        raise ValueError(
            f"prelu: weight must hold 1 or {channels} slopes for input_ of shape {input_.shape}, "
            f"got shape {weight.shape}"
        )
    slopes = weight.reshape((channels, *[1] * (input_.ndim - 2)) if weight.size != 1 else ())
    input_ = input_ if input_.dtype == weight.dtype else input_.astype(weight.data.dtype)
    return input_ * where(input_ > 0, 1, slopes)


def glu(input_: Tensor, axis: int = -1) -> Tensor:
    """Return the first half along `axis` times the sigmoid of the second."""
    input_ = check_tensor("input_", input_)
    axis = check_axis(axis, input_.ndim)
    half, is_odd = divmod(input_.shape[axis], 2)
    if is_odd:
        raise ValueError(f"glu: axis {axis} of input_ must have an even size, got {input_.shape}")
    values, gates = input_.split([half, half], axis)
    return values * gates.sigmoid()


def hardsigmoid(input_: Tensor) -> Tensor:
    """Return `relu6(x + 3) / 6`."""
    return _activate("hardsigmoid", input_)


def hardswish(input_: Tensor) -> Tensor:
    """Return `x * hardsigmoid(x)`."""
    return _activate("hardswish", input_)


def elu(input_: Tensor, alpha: float = 1.0) -> Tensor:
    """Return `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _activate("elu", input_, check_number("alpha", alpha), 1.0)


def selu(input_: Tensor) -> Tensor:
    """Return `1.0507 * elu(x, 1.6733)`, which keeps a mean of zero and a variance of one."""
    return _activate("elu", input_, SELU_ALPHA, SELU_SCALE)


def gelu(input_: Tensor, approximate: str = "none") -> Tensor:
    """Return `x` times the normal distribution function, or with "tanh" its approximation."""
    exact = check_choice("approximate", approximate, GELU_FORMS) == "none"
    return _activate("gelu" if exact else "gelu_tanh", input_)


def check_softplus(beta: float, threshold: float) -> tuple[float, float]:
    """The parameters of `softplus` as floats."""
    if check_number("beta", beta) == 0:
        raise ValueError(f"beta must not be zero, got {beta}")
    return float(beta), check_number("threshold", threshold)


def softplus(input_: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, or just `x` where `beta * x` exceeds `threshold`."""
    return _activate("softplus", input_, *check_softplus(beta, threshold))


def sigmoid(input_: Tensor) -> Tensor:
    """Return `1 / (1 + exp(-x))`."""
    return check_tensor("input_", input_).sigmoid()


def tanh(input_: Tensor) -> Tensor:
    """Return the hyperbolic tangent."""
    return check_tensor("input_", input_).tanh()


def silu(input_: Tensor) -> Tensor:
    """Return `x * sigmoid(x)`, also known as swish."""
    return _activate("silu", input_)


def mish(input_: Tensor) -> Tensor:
    """Return `x * tanh(softplus(x))`."""
    return _activate("mish", input_)


def _softmax(input_: Tensor, axis: int, logarithm: bool) -> Tensor:
    input_ = check_tensor("input_", input_)
    return apply(
        rules.softmax, input_, axis=check_axis(axis, input_.ndim or 1), logarithm=logarithm
    )


def softmax(input_: Tensor, axis: int = -1) -> Tensor:
    """Return `exp(x)` divided by its sum along `axis`. Large values do not overflow."""
    return _softmax(input_, axis, False)


def log_softmax(input_: Tensor, axis: int = -1) -> Tensor:
    """Return `log(softmax(x, axis))`, which stays accurate where the softmax underflows."""
    return _softmax(input_, axis, True)


def gumbel_softmax(
    logits: Tensor,
    tau: float = 1.0,
    hard: bool = False,
    *,
    axis: int = -1,
    generator: Generator | None = None,
) -> Tensor:
    """Return `softmax((logits + noise) / tau)`: a differentiable draw from `softmax(logits)`.

    With `hard` the result is the draw's one-hot vector, and has the gradient of the soft one.
    """
    logits, tau = check_tensor("logits", logits), check_number("tau", tau, 0, open_low=True)
    axis, hard = check_axis(axis, logits.ndim or 1), check_optional_flag("hard", hard)
    stored = floating(logits.data.dtype)
    dtype = compute_dtype(stored)
    # In float32 the noise would end at 16.6, and so never choose a class that lies further behind.
    uniform = rand(logits.shape, dtype=np.float64, generator=generator)
    noisy = logits.astype(dtype) - (-uniform.clip(1e-300).log()).log().astype(dtype).to(
        logits.device
    )
    soft = softmax(noisy / tau, axis).astype(stored)
    if not hard or not soft.size:
        return soft
    return zeros_like(soft).scatter(axis, noisy.argmax(axis, True), 1) + (soft - soft.detach())
