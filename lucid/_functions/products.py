"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Sequence

from lucid._base.axes import Sizes, check_axes
from lucid._base.checks import check_int
from lucid._tensor import Tensor, as_tensor


def matmul(a: Tensor, b: Tensor, /) -> Tensor:
    """Return `a @ b`. Leading axes are stacks of matrices, and broadcast."""
    return as_tensor("a", a) @ b


def dot(a: Tensor, b: Tensor, /) -> Tensor:
    """Sum products over the last axis of `a` and the last but one of `b`, as `np.dot` does."""
    return as_tensor("a", a).dot(b)


def inner(a: Tensor, b: Tensor, /) -> Tensor:
    """Sum products over the last axis of both."""
    a, b = as_tensor("a", a), as_tensor("b", b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def outer(a: Tensor, b: Tensor, /) -> Tensor:
    """Return the matrix of all products of an element of `a` with one of `b`."""
    return as_tensor("a", a).ravel().unsqueeze(1) * as_tensor("b", b).ravel()


def tensordot(a: Tensor, b: Tensor, /, axes: int | Sequence[Sizes] = 2) -> Tensor:
    """Sum products over the last `axes` axes of `a` and the first of `b`, or over two lists."""
    a, b = as_tensor("a", a), as_tensor("b", b)
    if not isinstance(axes, tuple | list):
        count = check_int("axes", axes, 0, min(a.ndim, b.ndim))
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ValueError(f"axes must be a count, or the axes of a and those of b, got {axes}")
    of_a, of_b = check_axes(axes[0], a.ndim, "axes"), check_axes(axes[1], b.ndim, "axes")
    summed = [a.shape[axis] for axis in of_a]
    if summed != [b.shape[axis] for axis in of_b]:
        raise ValueError(f"axes must have equal sizes in {a.shape} and {b.shape}, got {axes}")
    a = a.transpose([axis for axis in range(a.ndim) if axis not in of_a] + list(of_a))
    b = b.transpose(list(of_b) + [axis for axis in range(b.ndim) if axis not in of_b])
    rows, columns, depth = a.shape[: a.ndim - len(of_a)], b.shape[len(of_b) :], math.prod(summed)
    product = a.reshape(math.prod(rows), depth) @ b.reshape(depth, math.prod(columns))
    return product.reshape(rows + columns)


def trace(a: Tensor, /) -> Tensor:
    """Sum the diagonal of the first two axes."""
    return as_tensor("a", a).diagonal().sum(-1)
