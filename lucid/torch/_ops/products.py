"""Products of vectors and matrices."""

import functools
import re
import string
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any

import lucid
from lucid import Tensor, einops
from lucid._base.axes import broadcast_axes, check_axes
from lucid.torch._ops.arithmetic import alike
from lucid.torch._ops.creation import number
from lucid.torch._ops.pointwise import conj
from lucid.torch._ops.shapes import expand
from lucid.torch._ops.table import Operand, axis_of, both, function, linalg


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


@both()
def vdot(input: Tensor, other: Tensor) -> Tensor:
    return dot(conj(input), other)


def _plus(input: Tensor, product: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    """`beta * input + alpha * product`. With a `beta` of zero, not even a NaN in `input` counts."""
    is_plain = type(beta) is type(alpha) is int and beta == alpha == 1
    if is_plain and broadcast_axes(input.data.shape, product.data.shape) is not None:
        return input + product
    dtype, start = product.data.dtype, expand(input, product.shape)
    beta, alpha = [dtype.type(number(x)).item() for x in (beta, alpha)]
    if beta == 0:
        start = start.masked_fill(True, 0)
    return (start if beta in (0, 1) else start * beta) + (
        product if alpha == 1 else product * alpha
    )


def _adding(name: str, factors: str, multiply: Callable[[Tensor, Tensor], Tensor]) -> None:
    names = factors.split()

    @both(name, writes=True)
    def added(
        input: Any, *args: Any, beta: Operand = 1, alpha: Operand = 1, **named: Any
    ) -> Tensor:
        given = [input, *args, *[named.pop(key) for key in names if key in named]]
        if named or not 3 <= len(given) <= 5:
            raise TypeError(f"{name} takes input, {', '.join(names)}, beta and alpha")
        input, *scales, first, second = given
        # An older order has beta and alpha before the factors, and the function's has beta first.
        if scales and not isinstance(input, Tensor):
            input, scales[0] = scales[0], input
        beta, alpha = scales + [beta, alpha][len(scales) :]
        if name == "addr":
            input, first, second = alike(input, first, second)
        check_dtypes(input, first)
        return _plus(input, multiply(first, second), beta, alpha)


@both("outer ger")
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    if input.ndim != 1 or vec2.ndim != 1:
        raise RuntimeError(f"outer needs vectors, got shapes {input.shape} and {vec2.shape}")
    return input.unsqueeze(1) * vec2


_adding("addmm", "mat1 mat2", mm)
_adding("addmv", "mat vec", mv)
_adding("addr", "vec1 vec2", outer)
_adding("baddbmm", "batch1 batch2", bmm)
_adding("addbmm", "batch1 batch2", lambda a, b: bmm(a, b).sum(0).astype(a.data.dtype))


@both()
def inner(input: Tensor, other: Tensor) -> Tensor:
    return tensordot(input, other, ([-1], [-1])) if input.ndim and other.ndim else input * other


@function()
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    check_dtypes(a, b)
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.size == 1 else dims.tolist()
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"dims must be in [0, {min(a.ndim, b.ndim)}], got {dims}")
        dims = range(-dims, 0), range(dims)
    summed_a, summed_b = check_axes(dims[0], a.ndim, "dims"), check_axes(dims[1], b.ndim, "dims")
    left = [f"a{axis}" for axis in range(a.ndim)]
    right = [f"b{axis}" for axis in range(b.ndim)]
    for axis_a, axis_b in zip(summed_a, summed_b, strict=True):
        right[axis_b] = left[axis_a]
    kept = [name for name in left + right if (name in left) != (name in right)]
    return einops.einsum(f"{' '.join(left)} , {' '.join(right)} -> {' '.join(kept)}", a, b)


def _letters(subscripts: Sequence[int | EllipsisType]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    return "".join(["..." if each is ... else letters[each] for each in subscripts])


@functools.lru_cache(maxsize=256)
def _spaced(equation: str) -> str:
    """With spaces between the letters, which lucid could otherwise read as words."""
    return " ".join(re.findall(r"\.\.\.|->|\S", equation))


@function()
def einsum(equation: Any, *operands: Any) -> Tensor:
    if isinstance(equation, Tensor):
        # Each tensor is followed by a list of its subscripts, and the last list is the result's.
        given: list[Any] = [equation, *operands]
        result = f"->{_letters(given.pop())}" if len(given) % 2 else ""
        equation, operands = ",".join(map(_letters, given[1::2])) + result, tuple(given[::2])
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    return einops.einsum(_spaced(equation), *operands)


@both()
def kron(input: Tensor, other: Tensor) -> Tensor:
    ndim = max(input.ndim, other.ndim)
    first, second = [(1,) * (ndim - x.ndim) + x.shape for x in (input, other)]
    blocks = input.reshape([n for size in first for n in (size, 1)])
    within = other.reshape([n for size in second for n in (1, size)])
    return (blocks * within).reshape([m * n for m, n in zip(first, second, strict=True)])


@both()
def trace(input: Tensor) -> Tensor:
    if input.ndim != 2:
        raise RuntimeError(f"trace needs a matrix, got shape {input.shape}")
    return input.diagonal().sum()


@both()
def adjoint(input: Tensor) -> Tensor:
    return conj(input.mT if input.ndim else input.T)


@both()
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else 0
    if input.ndim != other.ndim or {x.shape[axis_of(x, dim)] for x in (input, other)} != {3}:
        raise RuntimeError(f"cross needs 3 values along {dim}, got {input.shape} and {other.shape}")
    return input.roll(-1, dim) * other.roll(1, dim) - input.roll(1, dim) * other.roll(-1, dim)


@linalg("cross")
def linalg_cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    return cross(input, other, dim)


linalg()(matmul)


@linalg()
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    check_dtypes(x, y)
    return (conj(x) * y).sum(dim)


@linalg()
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    if len(tensors) < 2 or any(x.ndim != 2 for x in tensors[1:-1]):
        raise RuntimeError("multi_dot needs at least two factors, all but the ends matrices")
    terms = [[f"i{at}", f"i{at + 1}"] for at in range(len(tensors))]
    terms[0], terms[-1] = terms[0][-tensors[0].ndim :], terms[-1][: tensors[-1].ndim]
    ends = " ".join(terms[0][:-1] + terms[-1][1:])
    return einops.einsum(f"{' , '.join(map(' '.join, terms))} -> {ends}", *tensors)


@function()
def chain_matmul(*matrices: Tensor) -> Tensor:
    return matrices[0].clone() if len(matrices) == 1 else multi_dot(matrices)


@function()
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    x, count = x.long() if x.data.dtype.kind in "biu" else x, x.shape[-1] if N is None else N
    factors = lucid.where(lucid.arange(count) > 0, x.unsqueeze(-1), 1)
    return factors.cumprod(-1) if increasing else factors.cumprod(-1).flip(-1)


@linalg("vander")
def linalg_vander(x: Tensor, *, N: int | None = None) -> Tensor:
    return vander(x if x.ndim else x.ravel(), N, True)
