"""Reading and writing at an index."""

import math
from collections.abc import Callable, Sequence
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

import lucid
from lucid import Tensor
from lucid._base.axes import Sizes, check_shape
from lucid._base.modes import grad_enabled, modes
from lucid._engine import apply
from lucid._ops import indexing
from lucid._tensor.indexing import parsed_index
from lucid.torch._errors import refuse
from lucid.torch._ops.arithmetic import check_mask, flat_in, masked_fill
from lucid.torch._ops.creation import in_usual_order
from lucid.torch._ops.shapes import along, broadcast_tensors, expand, select
from lucid.torch._ops.table import Operand, axis_of, both, function, method
from lucid.torch._writes import assign, overwrite

# PyTorch reads a shorter list that holds more than numbers as a tuple.
_MAX_AXES = 32
_WHOLE = slice(None)


def _bound(value: Any) -> int | None:
    return value if value is None or isinstance(value, int) else value.__index__()


def _is_integer(part: object) -> bool:
    return isinstance(part, int) and not isinstance(part, bool)


def _part(part: Any) -> Any:
    """One part of an index, as a plain slice, an integer, a tensor, None or an ellipsis."""
    kind = type(part)
    if kind is slice:
        if part.step is not None and part.step <= 0:
            raise ValueError(f"a slice's step must be positive, got {part.step}")
        try:
            return slice(_bound(part.start), _bound(part.stop), _bound(part.step))
        except AttributeError:
            raise TypeError(f"a slice's bounds must be integers or None, got {part}") from None
    if kind is not Tensor and (part is None or part is ... or _is_integer(part)):
        return part
    if not isinstance(part, Tensor):
        if kind is str:
            raise TypeError(f"an index must hold integers, slices or tensors, got {part!r}")
        array = np.array(part)
        if array.dtype.kind not in "biuf" or (array.dtype.kind == "f" and not array.ndim):
            raise IndexError(f"an index must hold integers, slices or tensors, got {part!r}")
        part = Tensor(array.astype(np.int64) if array.dtype.kind == "f" else array)
    if part.data.dtype.char == "B":
        return part.bool()
    return part.item() if not part.ndim and part.data.dtype.kind in "iu" else part


def _axes_taken(part: Any) -> int:
    if isinstance(part, Tensor) and part.data.dtype.kind == "b":
        return part.ndim
    return int(part is not None and part is not ...)


def _resolved(x: Tensor, index: Any) -> tuple[Tensor, tuple[Any, ...]]:
    """A view and an index that mean in NumPy what `x[index]` means in PyTorch."""
    if type(index) is int or type(index) is Tensor:
        return x, (_part(index),)
    if type(index) is list and len(index) < _MAX_AXES:
        nested = (Tensor, list, tuple, slice, np.ndarray, NoneType, EllipsisType)
        index = tuple(index) if any(isinstance(part, nested) for part in index) else index
    parts = [_part(part) for part in (index if type(index) is tuple else (index,))]
    if not any(map(_is_integer, parts)) or not any(isinstance(part, Tensor) for part in parts):
        return x, tuple(parts)
    # PyTorch applies integers first, where NumPy would broadcast them with the tensors.
    first: list[Any] = []
    for part in parts:
        first += [part] if _is_integer(part) or part is ... else [_WHOLE] * _axes_taken(part)
    return x[tuple(first)], tuple([part for part in parts if not _is_integer(part)])


@method("__getitem__")
def getitem(input: Tensor, index: Any) -> Tensor:
    view, parts = _resolved(input, index)
    out = view[parts]
    # NumPy puts the indexed axes first in memory.
    return in_usual_order(out) if out._holder is out and input.data.flags.c_contiguous else out


def _passing(values: Tensor) -> Tensor:
    """Zeros with the gradient of `values`."""
    return lucid.where(values.isfinite(), values - values.detach(), 0)


def _add_at(x: Tensor, parts: tuple[Any, ...], values: Tensor) -> None:
    index, arrays = parsed_index(parts)
    total = apply(indexing.index_sum, values, *arrays, index=index, shape=x.shape)
    overwrite(x, x + total)


def _put(x: Tensor, parts: tuple[Any, ...], value: Operand) -> None:
    if isinstance(value, Tensor) and value.requires_grad and grad_enabled():
        index, operands = parsed_index(parts)
        arrays = tuple([each.data for each in operands])
        # In PyTorch a value that a later one replaces still gets a gradient.
        if not modes.watchers and not x.is_gpu() and not indexing.are_distinct(arrays):
            survives = indexing.surviving_writes(x.shape, index, arrays)
            if not survives.all():
                extra = (0,) * (value.ndim - survives.ndim)
                zeros = _passing(value[extra].astype(x.data.dtype)).broadcast_to(survives.shape)
                return _add_at(assign(x, parts, value.detach()), parts, zeros)
    assign(x, parts, value)


@method("__setitem__")
def setitem(input: Tensor, index: Any, value: Operand) -> None:
    _put(*_resolved(input, index), value)


def _in_range(rule: Callable[..., Tensor], *args: Any, **options: Any) -> Tensor:
    """In gathers and scatters, a position out of range is a RuntimeError."""
    try:
        return rule(*args, **options)
    except IndexError as error:
        if isinstance(error, np.exceptions.AxisError):
            raise
        raise RuntimeError(str(error)) from None


@both()
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    refuse("gather", sparse_grad=sparse_grad)
    if not index.size:
        return input.ravel()[:0].reshape(index.shape)
    if input.ndim == 1 and not index.ndim:
        return input.gather(dim, index.ravel()).reshape(())
    return _in_range(input.gather, dim, index)


@both()
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    if as_tuple:
        return (input if input.ndim else input.ravel()).nonzero().unbind(1)
    return input.nonzero()


@both()
def argwhere(input: Tensor) -> Tensor:
    return input.nonzero()


@both()
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    found = input.nonzero()[:size]
    return lucid.concatenate([found, lucid.full((size - len(found), input.ndim), fill_value)])


def _positions(index: Tensor) -> Tensor:
    """An index that is a number or a vector, as a vector."""
    if not isinstance(index, Tensor):
        raise TypeError(f"index must be a tensor, got {type(index).__name__}")
    if index.data.dtype.kind != "i":
        raise RuntimeError(f"index must hold int32 or int64, got {index.data.dtype}")
    if index.ndim > 1:
        raise IndexError(f"index must be a vector, got shape {index.shape}")
    return index if index.ndim else index.ravel()


def _with_an_axis(x: Tensor) -> Tensor:
    return x if x.ndim else x.ravel()


@both()
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    out = _with_an_axis(input)[along(axis_of(input, dim), _positions(index))]
    return in_usual_order(out) if input.ndim else out.reshape(())


@both()
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    values, chosen = broadcast_tensors(input, check_mask("mask", mask))
    return values[chosen]


@both()
def take(input: Tensor, index: Tensor) -> Tensor:
    return input.ravel()[_positions(index.ravel())].reshape(index.shape)


@both()
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return input.ravel()[indices.ravel()]
    if input.ndim != indices.ndim:
        raise RuntimeError(f"indices must have {input.ndim} axes, got shape {indices.shape}")
    axis = axis_of(input, dim)
    others = np.broadcast_shapes(
        *[(*x.shape[:axis], 1, *x.shape[axis + 1 :]) for x in (input, indices)]
    )
    sizes = [-1 if each == axis else size for each, size in enumerate(others)][: input.ndim]
    values, picks = expand(input, sizes), expand(indices, sizes)
    return values.gather(
        axis, lucid.where(picks < 0, picks + _with_an_axis(input).shape[axis], picks)
    )


def _source(input: Tensor, source: Operand) -> Any:
    """What is to be written: a tensor of the same dtype, or a number."""
    if not isinstance(source, Tensor):
        return int(source.real) if input.data.dtype.kind in "iu" else source
    if source.data.dtype != input.data.dtype:
        raise RuntimeError(f"the source must hold {input.data.dtype}, got {source.data.dtype}")
    return source


def _fitted(input: Tensor, index: Tensor, src: Operand) -> tuple[Tensor, Operand]:
    """An index and a source without axes count as having one, if the input has."""
    src = _source(input, src)
    if not index.size:
        index = lucid.zeros((0,) * (input.ndim or 1), dtype=np.int64)
        return index, src.ravel()[:0].reshape(index.shape) if isinstance(src, Tensor) else src
    return _with_an_axis(index), _with_an_axis(src) if isinstance(src, Tensor) else src


@both(writes=True)
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Operand | None = None,
    reduce: str | None = None,
) -> Tensor:
    if (given := value if src is None else src) is None:
        raise TypeError("scatter needs src or value")
    if isinstance(given, Tensor) and src is None:
        given = given.item()
    index, given = _fitted(input, index, given)
    if reduce is not None:
        if reduce not in ("add", "multiply"):
            raise RuntimeError(f'reduce must be "add" or "multiply", got {reduce!r}')
        return input.scatter_reduce(dim, index, given, "sum" if reduce == "add" else "prod")
    if isinstance(given, Tensor) and given.requires_grad and grad_enabled():
        # In PyTorch a value that a later one replaces still gets a gradient.
        out = _in_range(input.scatter, dim, index, given.detach())
        return out.scatter_add(dim, index, _passing(given))
    return _in_range(input.scatter, dim, index, given)


@both(writes=True)
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _in_range(input.scatter_add, dim, *_fitted(input, index, src))


@both(writes=True)
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    return input.scatter_reduce(dim, *_fitted(input, index, src), reduce, include_self=include_self)


def _spread(input: Tensor, dim: int, index: Tensor, source: Tensor) -> tuple[int, Tensor, Tensor]:
    """An axis, an index and a source for slices, as `scatter` takes them."""
    axis, picks, shape = axis_of(input, dim), _positions(index), input.shape or (1,)
    needed = (*shape[:axis], picks.size, *shape[axis + 1 :])
    if (source.shape or (1,)) != needed:
        raise RuntimeError(f"source must have shape {needed}, got {source.shape}")
    column = picks.reshape(picks.size, *[1] * (len(shape) - 1 - axis))
    return axis, column.broadcast_to(needed), source.reshape(needed)


@both(writes=True)
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    scaled = source if alpha == 1 else (_source(input, source) * alpha).astype(source.data.dtype)
    axis, picks, values = _spread(input, dim, index, scaled)
    return input.scatter_add(axis, *_fitted(input, picks, values))


@both(writes=True)
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return scatter(input, *_spread(input, dim, index, source))


@both(writes=True)
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    spread = _spread(input, dim, index, source)
    return scatter_reduce(input, *spread, reduce, include_self=include_self)


@both(writes=True)
def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    axis, shape = axis_of(input, dim), input.shape or (1,)
    mask = assign(lucid.zeros(shape[axis], dtype=bool), _positions(index), True)
    column = mask.reshape(shape[axis], *[1] * (len(shape) - 1 - axis))
    return masked_fill(input, column if input.ndim else mask.reshape(()), value)


@both()
def index_put_(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    view, parts = _resolved(input, tuple([_WHOLE if x is None else x for x in indices]))
    if accumulate:
        _add_at(view, parts, _source(input, values).broadcast_to(view[parts].shape))
    else:
        _put(view, parts, _source(input, values))
    return input


@both()
def index_put(
    input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    return index_put_(input.clone(), indices, values, accumulate)


@both(writes=True)
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    if index.size != source.size:
        raise IndexError(f"source must have {index.size} elements, got {source.size}")
    picks = lucid.where(index < 0, index + input.size, index).ravel()
    write = scatter_add if accumulate else scatter
    return write(input.ravel(), 0, picks, source.ravel()).reshape(input.shape)


@both(writes=True)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    values, chosen = broadcast_tensors(input, check_mask("mask", mask))
    if (count := int(chosen.sum())) > source.size:
        raise RuntimeError(f"source must have at least {count} elements, got {source.size}")
    return assign(values.clone(), chosen, _source(input, source.ravel()[:count]))


def _with_part(input: Tensor, src: Tensor, part_of: Callable[[Tensor], Tensor]) -> Tensor:
    """A copy with `src` in the place of one of its views."""
    part = part_of(out := input.clone())
    if part.shape != src.shape:
        raise RuntimeError(f"src must have shape {part.shape}, got {src.shape}")
    if not part.size:
        return flat_in(out, src)
    assign(part, ..., src)
    return out


@both()
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    return _with_part(input, src, lambda x: select(x, dim, index))


@both()
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    index = along(axis_of(input, dim), slice(start, end, step))
    return _with_part(input, src, lambda x: getitem(x, index))


@both()
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    return _with_part(input, src, lambda x: x.diagonal(offset, dim1, dim2))


@method()
def fill_diagonal_(input: Tensor, fill_value: Operand, wrap: bool = False) -> Tensor:
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise RuntimeError(f"fill_diagonal_ needs a matrix or a cube, got shape {input.shape}")
    if wrap and input.ndim == 2:
        rows, width = np.arange(len(input)), input.shape[1]
        rows = rows[rows % (width + 1) < width]
        return assign(input, (rows, rows % (width + 1)), fill_value)
    return assign(input, (np.arange(min(input.shape)),) * input.ndim, fill_value)


@function()
def unravel_index(indices: Tensor, shape: Sizes) -> tuple[Tensor, ...]:
    sizes = check_shape(shape)
    return tuple([indices // math.prod(sizes[i + 1 :]) % n for i, n in enumerate(sizes)])
