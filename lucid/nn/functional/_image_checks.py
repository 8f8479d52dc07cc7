"""Argument checks for the functions that work on the spatial axes of (N, C, ...)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lucid._base.checks import check_int
from lucid._tensor import Tensor, check_tensor

__all__: list[str] = []

# One number for all spatial axes, or one for each.
Sizes = int | Sequence[int]


def listed(value: Any) -> list[Any] | None:
    """The items of a sequence, array or tensor; None for a single value."""
    if isinstance(value, Tensor):
        value = value._inspected()
    if isinstance(value, np.ndarray):
        return value.tolist() if value.ndim else None
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else None


def per_axis(name: str, value: Any, rank: int) -> list[Any]:
    """One value for each of `rank` axes, from one for all or a sequence."""
    values = listed(value)
    if values is not None and len(values) != rank:
        raise ValueError(f"{name} must be one number or {rank} of them, got {value!r}")
    return [value] * rank if values is None else values


def ints_per_axis(name: str, value: Any, rank: int, minimum: int) -> tuple[int, ...]:
    """Like `per_axis`, for integers of at least `minimum`."""
    return tuple(check_int(name, item, minimum) for item in per_axis(name, value, rank))


def check_real(function: str, name: str, value: Any) -> Tensor:
    """Return an argument as a tensor that is not complex."""
    tensor = check_tensor(name, value)
    if tensor.data.dtype.kind == "c":
        raise TypeError(f"{function}: {name} must be real, got {tensor.data.dtype}")
    return tensor


def check_images(function: str, value: Any, ranks: Sequence[int] = (1, 2, 3)) -> Tensor:
    """Return `input_` as a real tensor (N, C, ...) with one of `ranks` spatial axes, none empty."""
    images = check_real(function, "input_", value)
    if images.ndim - 2 not in ranks or 0 in images.data.shape[2:]:
        layouts = " or ".join(f"(N, C, {', '.join('DHW'[-rank:])})" for rank in ranks)
        raise ValueError(
            f"{function}: input_ must have shape {layouts} with no empty spatial axis, "
            f"got {images.shape}"
        )
    return images
