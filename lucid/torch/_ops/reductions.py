"""Reductions, and running results."""

import math
from collections.abc import Callable
from typing import Any

import lucid
from lucid import Tensor
from lucid._engine import apply
from lucid._ops import indexing, logic, reductions, shapes
from lucid.torch import _types as types
from lucid.torch._ops.creation import cast
from lucid.torch._ops.pointwise import floated
from lucid.torch._ops.table import Dims, axes_of, axis_of, both, function
from lucid.torch._types import named

MaybeDType = types.dtype | None


def check_inexact(name: str, x: Tensor) -> Tensor:
    """Return `x`, if it holds floats or complex numbers."""
    if x.data.dtype.kind not in "fc":
        raise RuntimeError(f"{name} needs a float or complex tensor, got {x.data.dtype}")
    return x


@both("sum")
def _sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: MaybeDType = None
) -> Tensor:
    x, axes = cast(input, dtype), axes_of(input, dim)
    return cast(apply(reductions.sum, x, axes=axes, keepdims=bool(keepdim)), dtype)


@both()
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: MaybeDType = None
) -> Tensor:
    x = check_inexact("mean", cast(input, dtype))
    return apply(reductions.mean, x, axes=axes_of(x, dim), keepdims=bool(keepdim))


@both()
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: MaybeDType = None
) -> Tensor:
    return cast(cast(input, dtype).prod(axes_of(input, dim), keepdim), dtype)


@both()
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: MaybeDType = None
) -> Tensor:
    return _sum(input.masked_fill(input.isnan(), 0), dim, keepdim, dtype=dtype)


@both()
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: MaybeDType = None
) -> Tensor:
    total = nansum(check_inexact("nanmean", input), dim, keepdim, dtype=dtype)
    return total / _sum(~input.isnan(), dim, keepdim)


@both()
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    return _sum(input != 0, dim)


@both()
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    return apply(reductions.amax, input, axes=filled_axes(input, dim), keepdims=bool(keepdim))


@both()
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    return apply(reductions.amin, input, axes=filled_axes(input, dim), keepdims=bool(keepdim))


def filled_axes(x: Tensor, dim: Dims) -> tuple[int, ...]:
    """The axes of a reduction that has no result for no values."""
    axes = axes_of(x, dim)
    if not x.size and any(not x.shape[axis] for axis in axes):
        error = RuntimeError if dim in (None, ()) else IndexError
        raise error(f"there are no values to pick from along {axes} of shape {x.shape}")
    return axes


@both()
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    return named("aminmax", min=amin(input, dim, keepdim), max=amax(input, dim, keepdim))


@both()
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return input.argmax(dim, keepdim)


@both()
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return input.argmin(dim, keepdim)


def picked(name: str, x: Tensor, dim: int, positions: Tensor, keepdim: bool) -> Any:
    """The named result for positions that still have the axis `dim`, counted from the front."""
    if not x.ndim:
        return named(name, values=x.clone(), indices=positions)
    values = apply(indexing.gather, x, positions, axis=dim, repeats=False)
    if not keepdim:
        values = apply(shapes.squeeze, values, axes=(dim,))
        positions = apply(shapes.squeeze, positions, axes=(dim,))
    return named(name, values=values, indices=positions)


def _extreme(name: str, whole: Any, find: Any, pairwise: Any) -> None:
    @both(name)
    def extreme(
        input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None
    ) -> Any:
        if other is not None or isinstance(dim, Tensor):
            return pairwise(input, dim if other is None else other)
        if dim is None:
            return whole(input)
        axis = axis_of(input, dim)
        filled_axes(input, axis)
        return picked(name, input, axis, find(input, axis, True), keepdim)


_extreme("max", amax, Tensor.argmax, Tensor.maximum)
_extreme("min", amin, Tensor.argmin, Tensor.minimum)


def _test(name: str, op: Any) -> None:
    @both(name)
    def test(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        axes = () if dim in ((), []) else axes_of(input, dim)
        out = apply(op, input, axes=axes, keepdims=bool(keepdim))
        return out.astype(input.data.dtype) if input.data.dtype.char == "B" else out


_test("any", logic.any_true)
_test("all", logic.all_true)


@both()
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    return floated(input).logsumexp(axes_of(input, dim), keepdim)


def _spread(name: str, rule: Callable[..., Tensor]) -> None:
    @both(name)
    def spread(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        if correction is None:
            correction = 1 if unbiased is None else int(unbiased)
        axes = axes_of(check_inexact(name, input), dim)
        if correction >= 0:
            return rule(input, axes, keepdim, correction=correction)
        count = math.prod([input.shape[axis] for axis in axes])
        share = (count / (count - correction)) ** (0.5 if name == "std" else 1)
        return rule(input, axes, keepdim, correction=0) * share

    @function(f"{name}_mean")
    def with_mean(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> tuple[Tensor, Tensor]:
        out = spread(input, dim, unbiased, keepdim, correction=correction)
        return out, mean(input, None if isinstance(dim, bool) else dim, keepdim)


_spread("var", Tensor.var)
_spread("std", Tensor.std)


@both(writes=True)
def cumsum(input: Tensor, dim: int, *, dtype: MaybeDType = None) -> Tensor:
    return cast(cast(input, dtype).cumsum(dim), dtype)


@both(writes=True)
def cumprod(input: Tensor, dim: int, *, dtype: MaybeDType = None) -> Tensor:
    return cast(cast(input, dtype).cumprod(dim), dtype)


@both()
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    return input.logcumsumexp(dim)


@both()
def cummax(input: Tensor, dim: int) -> Any:
    return named("cummax", **input.cummax(dim)._asdict())


@both()
def cummin(input: Tensor, dim: int) -> Any:
    return named("cummin", **input.cummin(dim)._asdict())


@both()
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    if n < 0 or not input.ndim:
        raise RuntimeError(f"diff needs n >= 0 and an axis, got {n} and shape {input.shape}")
    if not n:
        return input.clone()
    before = (slice(None),) * axis_of(input, dim)
    if prepend is not None or append is not None:
        input = lucid.concatenate([x for x in (prepend, input, append) if x is not None], dim)
    for _ in range(min(n, input.shape[dim] + 1)):
        later, earlier = input[(*before, slice(1, None))], input[(*before, slice(-1))]
        input = later != earlier if input.data.dtype.kind == "b" else later - earlier
    return input
