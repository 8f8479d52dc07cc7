"""Functions that combine values at the positions in an index."""

from lucid._tensor import Tensor, as_tensor
from lucid._tensor.fields import Operand


def scatter(a: Tensor, /, axis: int, index: Tensor, src: Operand) -> Tensor:
    """Return a copy with `src` written: for axis 1, `out[i, index[i, j]] = src[i, j]`."""
    return as_tensor("a", a).scatter(axis, index, src)


def scatter_add(a: Tensor, /, axis: int, index: Tensor, src: Operand) -> Tensor:
    """Return a copy with `src` added: for axis 1, `out[i, index[i, j]] += src[i, j]`."""
    return as_tensor("a", a).scatter_add(axis, index, src)


def scatter_reduce(
    a: Tensor, /, axis: int, index: Tensor, src: Operand, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Like `scatter`, with the "sum", "prod", "mean", "amax" or "amin" of an element's values.

    Its own value is one of them if `include_self`. A mean of integers is rounded down.
    """
    return as_tensor("a", a).scatter_reduce(axis, index, src, reduce, include_self=include_self)


def index_add(
    a: Tensor, /, axis: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """Return a copy with slices added: for axis 0, `out[index[i]] += alpha * source[i]`."""
    return as_tensor("a", a).index_add(axis, index, source, alpha=alpha)


def bincount(a: Tensor, /, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Count how often 0, 1, 2 ... occur in a vector of integers, or add up their `weights`."""
    return as_tensor("a", a).bincount(weights, minlength)
