"""Functions that reduce or accumulate along axes."""

from lucid._base.axes import AxisLike
from lucid._tensor import Tensor, as_tensor


def sum(a: Tensor, /, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Sum over the given axes, or all. Integers and booleans give int64."""
    return as_tensor("a", a).sum(axis, keepdims)


def mean(a: Tensor, /, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Average over the given axes, or all. Integers give the default float."""
    return as_tensor("a", a).mean(axis, keepdims)


def prod(a: Tensor, /, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Multiply over the given axes, or all."""
    return as_tensor("a", a).prod(axis, keepdims)


def max(a: Tensor, /, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Return the largest values over the given axes, or all. Ties share the gradient."""
    return as_tensor("a", a).max(axis, keepdims)


def min(a: Tensor, /, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Return the smallest values over the given axes, or all. Ties share the gradient."""
    return as_tensor("a", a).min(axis, keepdims)


def logsumexp(a: Tensor, /, axis: AxisLike = None, keepdims: bool = False) -> Tensor:
    """Return `log(sum(exp(x)))` over the given axes, or all, without overflow."""
    return as_tensor("a", a).logsumexp(axis, keepdims)


def var(
    a: Tensor, /, axis: AxisLike = None, keepdims: bool = False, *, correction: float = 0
) -> Tensor:
    """Return the sum of squared deviations over `n - correction`; by default over `n`."""
    return as_tensor("a", a).var(axis, keepdims, correction=correction)


def std(
    a: Tensor, /, axis: AxisLike = None, keepdims: bool = False, *, correction: float = 1
) -> Tensor:
    """Return the root of `var(correction=correction)`. The default divides by `n - 1`."""
    return as_tensor("a", a).std(axis, keepdims, correction=correction)


def argmax(a: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Return the index of the first largest value along an axis, or in the flattened tensor."""
    return as_tensor("a", a).argmax(axis, keepdims)


def argmin(a: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Return the index of the first smallest value along an axis, or in the flattened tensor."""
    return as_tensor("a", a).argmin(axis, keepdims)


def cumsum(a: Tensor, axis: int = -1) -> Tensor:
    """Return the running sums along an axis."""
    return as_tensor("a", a).cumsum(axis)


def cumprod(a: Tensor, axis: int = -1) -> Tensor:
    """Return the running products along an axis."""
    return as_tensor("a", a).cumprod(axis)


def logcumsumexp(a: Tensor, /, axis: int = -1) -> Tensor:
    """Return `log(cumsum(exp(a)))` along an axis, without overflow."""
    return as_tensor("a", a).logcumsumexp(axis)
