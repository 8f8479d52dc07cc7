"""Normalisation, and distances between vectors."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor, linalg
from lucid.nn import functional as L
from lucid.nn.functional._image_norm import tracking_norm
from lucid.torch._bridge import translated
from lucid.torch._ops.table import axes_of
from lucid.torch.nn.functional._linear import Sizes, check_same_dtype

__all__ = [
    "batch_norm",
    "cosine_similarity",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "normalize",
    "pairwise_distance",
    "pdist",
    "rms_norm",
]


def vector_norm(x: Tensor, p: float, dim: Sizes | None, keepdim: bool = False) -> Tensor:
    """The p-norm along `dim`, with no gradient where it is zero."""
    if not x.ndim:
        return vector_norm(x[None], p, dim)
    axes = axes_of(x, dim)
    norms = linalg._vector_norm(x, float(p), axes)
    return norms if keepdim else norms.squeeze(axes)


def check_several_values(shape: Sequence[int], per_sample: bool = False) -> None:
    """Refuse an input from which no variance can be estimated."""
    if math.prod(shape[2:]) * (1 if per_sample else shape[0]) == 1:
        raise ValueError(f"training needs more than 1 value per channel, got shape {tuple(shape)}")


def _keeping_dtype(position: int) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Plain lucid casts to the dtype of the weight, which is the argument at `position`."""

    def decorate(norm: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @functools.wraps(norm)
        def call(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            weight = args[position - 1] if len(args) >= position else kwargs.get("weight")
            dtype = input.data.dtype
            if weight is None or weight.data.dtype == dtype:
                return norm(input, *args, **kwargs)
            if (dtype.char, weight.data.dtype.char) != ("e", "f"):
                check_same_dtype(input, weight)
            return norm(input.float(), *args, **kwargs).astype(dtype)

        return call

    return decorate


@translated
@_keeping_dtype(3)
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training:
        check_several_values(input.shape)
    elif running_mean is None or running_var is None:
        raise RuntimeError("batch_norm needs running_mean and running_var unless it is training")
    if not input.size:
        return input.clone()
    return _tracked(
        L.batch_norm, input, running_mean, running_var, weight, bias, training, momentum, eps
    )


@translated
@_keeping_dtype(3)
def batch_norm_relu(input: Tensor, *arguments: Any) -> Tensor:
    """`relu(batch_norm(...))`, in the same passes over memory."""
    *_, training, momentum, _ = arguments
    if input.size and 0 <= momentum <= 1 and input.data.dtype.kind == "f":
        if training:
            check_several_values(input.shape)
        with_relu: list[Any] = [*arguments, None, True]
        return tracking_norm("batch_norm", input, *with_relu)
    return L.relu(batch_norm.__wrapped__(input, *arguments))  # type: ignore[attr-defined]


def _tracked(
    norm: Callable[..., Tensor],
    input: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    if not training or mean is None or variance is None or 0 <= momentum <= 1:
        return norm(
            input, mean, variance, weight, bias, bool(training), min(max(momentum, 0), 1), eps
        )
    # Plain lucid refuses to extrapolate.
    latest = lucid.zeros_like(mean), lucid.zeros_like(variance)
    out = norm(input, *latest, weight, bias, True, 1.0, eps)
    for running, new in zip((mean, variance), latest, strict=True):
        running.add_((new - running) * momentum)
    return out


@translated
@_keeping_dtype(3)
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if use_input_stats:
        check_several_values(input.shape, per_sample=True)
    elif running_mean is None or running_var is None:
        raise RuntimeError("instance_norm needs running_mean and running_var, or use_input_stats")
    statistics = running_mean, running_var
    return _tracked(
        L.instance_norm, input, *statistics, weight, bias, use_input_stats, momentum, eps
    )


def _standardized(x: Tensor, axes: int, eps: float, centered: bool = True) -> Tensor:
    """A norm of the last axes for a negative `eps`, which the kernels refuse."""
    last = tuple(range(-axes, 0))
    x = x - x.mean(last, True) if centered else x
    return x / (x.square().mean(last, True) + eps).sqrt()


def _scaled(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    return x * (1 if weight is None else weight) + (0 if bias is None else bias)


@translated
@_keeping_dtype(2)
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    if eps < 0:
        groups = _standardized(input.reshape(len(input), num_groups, -1), 1, eps)
        per_channel = [
            x if x is None else x.reshape(-1, *[1] * (input.ndim - 2)) for x in (weight, bias)
        ]
        return _scaled(groups.reshape(input.shape), *per_channel)
    return L.group_norm(input, num_groups, weight, bias, eps)


@translated
@_keeping_dtype(2)
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    if eps < 0:
        return _scaled(_standardized(input, len(normalized_shape), eps), weight, bias)
    return L.layer_norm(input, normalized_shape, weight, bias, eps)


@translated
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    if eps is not None and eps < 0:
        return _scaled(_standardized(input, len(normalized_shape), eps, False), weight, None)
    return L.rms_norm(input, normalized_shape, weight, eps)


@translated
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    if input.ndim < 3:
        raise ValueError(
            f"input must have shape (N, C, ...) with 3 or more axes, got {input.shape}"
        )
    if not input.size:
        return input
    squares = L.pad(input.square(), [0, 0] * (input.ndim - 2) + [size // 2, (size - 1) // 2])
    return input / (squares.unfold(1, size, 1).mean(-1) * alpha + k) ** beta


@translated
def normalize(input: Tensor, p: float = 2.0, dim: Sizes | None = 1, eps: float = 1e-12) -> Tensor:
    if p > 0 and dim is not None and input.data.dtype.kind == "f":
        return L.normalize(input, p, dim, eps)
    return input / vector_norm(input, p, dim, True).clip(eps)


@translated
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    return L.cosine_similarity(x1, x2, dim, eps)


@translated
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    return L.pairwise_distance(x1, x2, p, eps, bool(keepdim))


@translated
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    if input.ndim != 2:
        raise RuntimeError(f"pdist: input must be a matrix, got shape {input.shape}")
    return lucid.cdist(input, input, p)[np.triu_indices(input.shape[0], 1)]
