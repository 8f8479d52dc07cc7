"""Products of vectors and matrices."""

from lucid import Tensor
from lucid.torch._ops.table import both


def check_dtypes(first: Tensor, *others: Tensor) -> None:
    """Products do not promote."""
    for other in others:
        if not isinstance(other, Tensor):
            raise TypeError(f"a factor must be a tensor, got {type(other).__name__}")
        if other.data.dtype != first.data.dtype:
            raise RuntimeError(
                f"factors must have one dtype, got {first.data.dtype} and {other.data.dtype}"
            )


@both()
def matmul(input: Tensor, other: Tensor) -> Tensor:
    check_dtypes(input, other)
    return input @ other


def _product(name: str, ndims: tuple[int, int], first: Tensor, second: Tensor) -> Tensor:
    check_dtypes(first, second)
    if (first.ndim, second.ndim) != ndims or first.shape[:-2] != second.shape[:-2]:
        raise RuntimeError(
            f"{name} needs factors of {ndims[0]} and {ndims[1]} axes that do not broadcast, "
            f"got shapes {first.shape} and {second.shape}"
        )
    return first @ second


@both()
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    return _product("mm", (2, 2), input, mat2)


@both()
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    return _product("bmm", (3, 3), input, mat2)


@both()
def mv(input: Tensor, vec: Tensor) -> Tensor:
    return _product("mv", (2, 1), input, vec)


@both()
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    return _product("dot", (1, 1), input, tensor)
