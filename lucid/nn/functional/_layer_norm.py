"""Normalization of each sample by its own statistics."""

from collections.abc import Sequence

import numpy as np

from lucid._base.axes import check_axes, check_shape
from lucid._base.checks import check_number
from lucid._base.dtypes import compute_dtype
from lucid._ops import layer_norm as rules
from lucid._tensor import Tensor, apply, check_tensor

__all__ = ["layer_norm", "normalize", "rms_norm"]


def check_normalized_shape(normalized_shape: int | Sequence[int]) -> tuple[int, ...]:
    """The shape as a tuple of at least one size."""
    match normalized_shape:
        case (int(size),) if size > 1:  # The usual case, without the general check's microseconds.
            return (size,)
    sizes = check_shape(normalized_shape, "normalized_shape")
    if not sizes:
        raise ValueError(f"normalized_shape must have at least one size, got {normalized_shape!r}")
    return sizes


def _normalize_tail(
    layer: str,
    input_: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    input_, tail = check_tensor("input_", input_), check_normalized_shape(normalized_shape)
    if input_.data.shape[-len(tail) :] != tail:
        raise ValueError(f"{layer}: the shape of input_ must end in {tail}, got {input_.shape}")
    for name, value in ("weight", weight), ("bias", bias):
        if value is not None and check_tensor(name, value).data.shape != tail:
            raise ValueError(f"{layer}: {name} must have shape {tail}, got {value.shape}")
    eps, centered = check_number("eps", eps, 0), layer == "layer_norm"
    return apply(rules.layer_norm, input_, weight, bias, axes=len(tail), eps=eps, centered=centered)


def layer_norm(
    input_: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Return `(x - mean) / sqrt(variance + eps) * weight + bias`.

    The statistics are taken over the last axes, whose shape is `normalized_shape`, as is that of
    `weight` and `bias`.
    """
    return _normalize_tail("layer_norm", input_, normalized_shape, weight, bias, eps)


def rms_norm(
    input_: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Return `x / sqrt(mean(x**2) + eps) * weight`, with axes and shapes as in `layer_norm`.

    `eps` defaults to the machine epsilon of the precision in which this is computed.
    """
    if eps is None:
        model = check_tensor("input_", input_) if weight is None else check_tensor("weight", weight)
        eps = float(np.finfo(compute_dtype(model.data.dtype)).eps)
    return _normalize_tail("rms_norm", input_, normalized_shape, weight, None, eps)


def normalize(
    input_: Tensor, ord: float = 2, axis: int | Sequence[int] = 1, eps: float = 1e-12
) -> Tensor:
    """Return `x / max(norm, eps)`, with the vector norm of positive order `ord` along `axis`."""
    input_ = check_tensor("input_", input_)
    if not input_.ndim:
        return normalize(input_.reshape(1), ord, axis, eps).reshape(())
    axes, order = check_axes(axis, input_.ndim), check_number("ord", ord, 0, open_low=True)
    return apply(rules.normalize, input_, order=order, axes=axes, eps=check_number("eps", eps, 0))
