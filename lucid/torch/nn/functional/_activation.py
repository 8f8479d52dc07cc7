"""Activations."""

import warnings
from collections.abc import Callable
from typing import Any

import lucid
from lucid import Tensor, random, where
from lucid.nn import functional as L
from lucid.torch._bridge import translated
from lucid.torch._ops.creation import cast
from lucid.torch._types import dtype as DType
from lucid.torch._writes import overwrite

__all__ = [
    "celu",
    "celu_",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "threshold_",
]


def stored(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    """The result, which with `inplace` is written to the input."""
    return overwrite(input, result) if inplace else result


def _writing(function: Callable[..., Any]) -> Callable[..., Any]:
    def write(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs, inplace=True)

    write.__name__ = write.__qualname__ = f"{function.__name__}_"
    write.__doc__ = f"`{function.__name__}`, in place."
    return write


@translated
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return overwrite(input, L.relu(input)) if inplace else L.relu(input)


@translated
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return stored(input, L.relu6(input).astype(input.data.dtype), inplace)


@translated
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return stored(input, L.leaky_relu(input, float(negative_slope)), inplace)


@translated
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    if lower > upper:
        raise RuntimeError(f"lower must not exceed upper, got {lower} and {upper}")
    share = random.rand(input.shape, dtype=input.dtype) if training else 0.5
    return stored(
        input, where(input > 0, input, input * (lower + share * (upper - lower))), inplace
    )


@translated
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    return L.prelu(input, weight)


@translated
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return stored(input, L.elu(input, alpha), inplace)


@translated
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    if not alpha:
        raise RuntimeError("celu: alpha must not be 0")
    return stored(
        input, where(input > 0, input, (input.minimum(1e-30) / alpha).expm1() * alpha), inplace
    )


@translated
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    return stored(input, L.selu(input), inplace)


@translated
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return stored(input, L.silu(input), inplace)


@translated
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return stored(input, L.mish(input), inplace)


@translated
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return stored(input, L.hardsigmoid(input), inplace)


@translated
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return stored(input, L.hardswish(input), inplace)


@translated
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    if min_val > max_val:
        raise ValueError(f"min_val must not exceed max_val, got {min_val} and {max_val}")
    if (min_val, max_val) == (0, 6) and input.data.dtype.kind == "f":
        return stored(input, L.relu6(input), inplace)
    # Unlike `clip`, this passes no gradient at the bounds themselves.
    clipped = input.masked_fill(input <= min_val, min_val).masked_fill(input >= max_val, max_val)
    return stored(input, clipped, inplace)


@translated
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    return stored(input, input.masked_fill(input <= threshold, value), inplace)


@translated
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    return input.masked_fill(input.abs() <= lambd, 0)


@translated
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    if lambd < 0:
        raise RuntimeError(f"lambd must not be negative, got {lambd}")
    return (input - input.sign() * lambd).masked_fill(input.abs() <= lambd, 0)


@translated
def tanhshrink(input: Tensor) -> Tensor:
    return input - input.tanh()


@translated
def softsign(input: Tensor) -> Tensor:
    return input / (input.abs() + 1)


@translated
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return L.softplus(input, beta, threshold)


@translated
def logsigmoid(input: Tensor) -> Tensor:
    return L.softplus(input, -1.0, 40.0)


@translated
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    return L.gelu(input, approximate)


@translated
def glu(input: Tensor, dim: int = -1) -> Tensor:
    return L.glu(input, dim)


@translated
def sigmoid(input: Tensor) -> Tensor:
    return input.sigmoid()


@translated
def tanh(input: Tensor) -> Tensor:
    return input.tanh()


def _softmax_axis(input: Tensor, dim: int | None) -> int:
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
        warnings.warn(f"softmax was given no dim, and takes dim={dim}", stacklevel=4)
    return dim


@translated
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    return L.softmax(cast(input, dtype), _softmax_axis(input, dim))


@translated
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    return L.softmax(cast(-input, dtype), _softmax_axis(input, dim))


@translated
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    return L.log_softmax(cast(input, dtype), _softmax_axis(input, dim))


@translated
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    uniform = random.rand(logits.shape, dtype=lucid.Float64).clip(1e-300)
    soft = L.softmax((logits - (-uniform.log()).log().astype(logits.dtype)) / tau, dim)
    if not hard:
        return soft
    choice = lucid.zeros_like(soft).scatter(dim, soft.argmax(dim, keepdims=True), 1.0)
    return choice + (soft - soft.detach())


relu_, leaky_relu_, rrelu_ = _writing(relu), _writing(leaky_relu), _writing(rrelu)
elu_, celu_, selu_ = _writing(elu), _writing(celu), _writing(selu)
hardtanh_, threshold_ = _writing(hardtanh), _writing(threshold)
