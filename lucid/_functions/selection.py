"""Functions that pick and sort elements."""

from lucid._tensor import Tensor, as_tensor


def gather(a: Tensor, /, axis: int, index: Tensor) -> Tensor:
    """Pick along an axis: for axis 1, `out[i, j] = a[i, index[i, j]]`."""
    return as_tensor("a", a).gather(axis, index)


def nonzero(a: Tensor, /) -> Tensor:
    """Return the indices of the non-zero elements, one row for each."""
    return as_tensor("a", a).nonzero()


def sort(
    a: Tensor,
    /,
    axis: int = -1,
    descending: bool = False,
    kind: str | None = None,
    stable: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return the values sorted along an axis, and their indices. Ties keep their order."""
    return as_tensor("a", a).sort(axis, descending, kind, stable)


def argsort(
    a: Tensor,
    /,
    axis: int = -1,
    descending: bool = False,
    kind: str | None = None,
    stable: bool = False,
) -> Tensor:
    """Return the indices that sort along an axis. Ties keep their order."""
    return as_tensor("a", a).argsort(axis, descending, kind, stable)


def topk(
    a: Tensor, /, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """Return the `k` largest or smallest values along an axis, in order, and their indices."""
    return as_tensor("a", a).topk(k, axis, largest, sorted)


def unique(
    a: Tensor, /, sorted: bool = True, axis: int | None = None, return_inverse: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """Return the distinct elements or slices, and on request each one's index among them."""
    return as_tensor("a", a).unique(sorted, axis, return_inverse)
