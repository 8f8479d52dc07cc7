"""Views, and functions that cut, join and repeat."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lucid
from lucid import Tensor
from lucid._base.axes import (
    Sizes,
    broadcast_axes,
    check_axes,
    check_axis,
    check_ints,
    check_shape,
    unpacked,
)
from lucid._base.dtypes import result_dtype
from lucid._base.modes import modes
from lucid._engine import apply, wrap
from lucid._kernels import owner_of
from lucid._ops import aliasing, shapes
from lucid.torch import _types as types
from lucid.torch._errors import refuse, unsupported
from lucid.torch._ops.creation import clone, contiguous, in_usual_order, number, shape_from
from lucid.torch._ops.table import Dims, axis_of, both, function, method
from lucid.torch._ties import has_aliases
from lucid.torch._writes import address_of, anchored, in_memory_of, read_only

Tensors = Sequence[Tensor]
_SEQUENCES = (list, tuple)
_STRIDES_ARE_KNOWN = "_strides_are_known"


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that applies `index` to one axis."""
    return (*[slice(None)] * axis, index)


@both()
def reshape(input: Tensor, *sizes: Sizes, shape: Sizes | None = None) -> Tensor:
    return input.reshape(*sizes) if shape is None else input.reshape(shape)


@method()
def view(input: Tensor, *sizes: Any, size: Sizes | None = None, dtype: Any = None) -> Tensor:
    if dtype is not None or (sizes and type(sizes[0]) is types.dtype):
        return anchored(wrap(input._lent().view(types.to_numpy_dtype(dtype or sizes[0]))))
    out, array = reshape(input, *sizes, shape=size), input.data
    if array.flags.c_contiguous or out._holder is input._holder or modes.watchers:
        return out
    # lucid picks its own layout for images and sequences, where PyTorch's would allow the view.
    base = input._holder
    if base.ndim <= 2 and base.data.flags.c_contiguous:
        raise RuntimeError(f"strides {stride(input)} allow no view as {out.shape}; use reshape")
    if not input.is_gpu() and has_aliases(input):
        return out
    if not input._is_shared and array.flags.writeable and not input.is_leaf:
        input.data = out.data.reshape(array.shape)
        return input.reshape(out.shape)
    return read_only(out)


@method()
def view_as(input: Tensor, other: Tensor) -> Tensor:
    return view(input, other.shape)


@method()
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    return input.reshape(other.shape)


@both()
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    start, end = axis_of(input, start_dim), axis_of(input, end_dim)
    if start > end:
        raise RuntimeError(f"start_dim must not follow end_dim, got {start_dim} and {end_dim}")
    if start == end and input.ndim:
        return input
    return apply(shapes.flatten, input, start=start, stop=end + 1)


@both()
def ravel(input: Tensor) -> Tensor:
    return contiguous(input).ravel()


@both()
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    axis, parts = check_axis(dim, input.ndim, "dim"), check_ints("sizes", sizes, -1)
    if -1 in parts and (known := -math.prod(parts)) > 0:
        parts = tuple([input.shape[axis] // known if n < 0 else n for n in parts])
    if math.prod(parts) != input.shape[axis]:
        raise RuntimeError(f"sizes must multiply to {input.shape[axis]}, got {sizes}")
    return input.reshape(*input.shape[:axis], *parts, *input.shape[axis + 1 :])


@both()
def squeeze(input: Tensor, *dims: Any, dim: Dims = None) -> Tensor:
    axes = check_axes(unpacked(dims) if dims else dim, input.ndim or 1, "dim")
    return apply(shapes.squeeze, input, axes=axes[: input.ndim])


@both()
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    return apply(shapes.unsqueeze, input, axis=check_axis(dim, input.ndim + 1, "dim"))


@both("transpose swapdims")
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    order, first, second = list(range(input.ndim)), axis_of(input, dim0), axis_of(input, dim1)
    if order:
        order[first], order[second] = second, first
    return apply(shapes.transpose, input, axes=tuple(order))


@both()
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    return transpose(input, axis0, axis1)


@both()
def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t needs at most 2 axes, got shape {input.shape}")
    return input.T


@both()
def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    given = unpacked(order) if dims is None else dims
    if len(axes := check_axes(given, input.ndim, "dims")) != input.ndim:
        raise RuntimeError(f"dims must list all {input.ndim} axes, got {given}")
    return apply(shapes.transpose, input, axes=axes)


@both("movedim moveaxis")
def movedim(input: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    moved, places = [check_axes(x, input.ndim or 1, "dim") for x in (source, destination)]
    if len(moved) != len(places):
        raise RuntimeError(f"source and destination must match, got {source} and {destination}")
    order = [axis for axis in range(input.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return input.transpose(order[: input.ndim])


@method()
def expand(input: Tensor, *sizes: Sizes, size: Sizes | None = None) -> Tensor:
    wanted = check_ints("size", unpacked(sizes) if size is None else size, -1)
    own = (-1,) * (len(wanted) - input.ndim) + input.shape
    if len(own) != len(wanted):
        raise RuntimeError(f"size must have at least {input.ndim} entries, got {wanted}")
    out = input.broadcast_to([old if n == -1 else n for n, old in zip(wanted, own, strict=True)])
    is_same = type(out.size) is type(input.size) is int and out.size == input.size
    return input.reshape(out.shape) if is_same else out


@method()
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    return expand(input, other.shape)


@both()
def broadcast_to(input: Tensor, *sizes: Sizes, size: Sizes | None = None) -> Tensor:
    return expand(input, *sizes, size=size)


@function()
def broadcast_shapes(*shapes: Sizes) -> types.Size:
    return types.Size(np.broadcast_shapes(*shapes))


@function()
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    shape = np.broadcast_shapes(*[x.shape for x in tensors])
    return tuple([expand(x, shape) for x in tensors])


@method()
def sum_to_size(input: Tensor, *sizes: Sizes, size: Sizes | None = None) -> Tensor:
    shape = shape_from(sizes, size)
    if (axes := broadcast_axes(shape, input.shape)) is None:
        raise RuntimeError(f"size must broadcast to {input.shape}, got {shape}")
    return input if shape and shape == input.shape else input.sum(axes).reshape(shape)


@method()
def repeat(input: Tensor, *counts: Sizes, repeats: Sizes | None = None) -> Tensor:
    reps = shape_from(counts, repeats)
    if len(reps) < input.ndim:
        raise RuntimeError(f"repeats must have at least {input.ndim} entries, got {reps}")
    return tile(input, reps)


def unshared(out: Tensor, input: Tensor) -> Tensor:
    return out.clone() if input.is_gpu() or np.may_share_memory(out.data, input.data) else out


@both()
def tile(input: Tensor, *counts: Sizes, dims: Sizes | None = None) -> Tensor:
    return unshared(input.tile(shape_from(counts, dims)), input)


@both()
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    if repeats is None:
        input, repeats = lucid.arange(len(input)), input
    counts = repeats.tolist() if isinstance(repeats, Tensor) else repeats
    return unshared(input.repeat(counts, dim if input.ndim else None), input)


@both()
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    axis, start, length = check_axis(dim, input.ndim, "dim"), number(start), number(length)
    size = input.shape[axis]
    if not -size <= start <= size:
        raise IndexError(f"start must be in [{-size}, {size}], got {start}")
    start += size * (start < 0)
    if not 0 <= length <= size - start:
        raise RuntimeError(f"length must be in [0, {size - start}], got {length}")
    return input[along(axis, slice(start, start + length))]


@both()
def select(input: Tensor, dim: int, index: int) -> Tensor:
    return input[along(check_axis(dim, input.ndim, "dim"), number(index))]


@both()
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return input.diagonal(offset, dim1, dim2)


@method()
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    return input.unfold(dimension, size, step)


@method()
def stride(input: Tensor, dim: int | None = None) -> Any:
    array = input.data
    if array.flags.c_contiguous:
        steps = tuple(
            [math.prod([n or 1 for n in array.shape[i + 1 :]]) for i in range(array.ndim)]
        )
    else:
        steps = tuple([step // array.itemsize for step in array.strides])
        vars(input._holder)[_STRIDES_ARE_KNOWN] = True
    return steps if dim is None else steps[check_axis(dim, input.ndim, "dim")]


@method()
def storage_offset(input: Tensor) -> int:
    array = input.data
    return (address_of(array) - address_of(input._holder.data)) // array.itemsize


def _strided(size: Sequence[int], strides: Sequence[int], offset: int) -> Tensor:
    positions = lucid.full((), offset)
    for count, step in zip(size, strides, strict=True):
        positions = positions.unsqueeze(-1) + lucid.arange(count) * step
    return positions


def _may_overlap(size: Sequence[int], strides: Sequence[int]) -> bool:
    reach = 0
    for step, count in sorted(zip(strides, size, strict=True)):
        if count > 1 and step <= reach:
            return True
        reach += step * (count - 1)
    return False


@both()
def as_strided(
    input: Tensor, size: Sizes, stride: Sizes, storage_offset: int | None = None
) -> Tensor:
    """A view, which is read-only if its elements may overlap."""
    base: Any = input._holder
    start = address_of(base.data)
    shape, steps, array = check_shape(size, "size"), check_shape(stride, "stride"), input.data
    memory = base.transpose(np.argsort([-n for n in base.data.strides], stable=True).tolist())
    is_whole = memory.data.flags.c_contiguous and memory.size == owner_of(base.data).size
    reach = sum(step * (count - 1) for count, step in zip(shape, steps, strict=True))
    # lucid may have picked another layout than PyTorch, such as channels-last after a convolution.
    is_known = base.data.flags.c_contiguous or _STRIDES_ARE_KNOWN in vars(base)
    if not is_known and (reach or storage_offset is not None):
        unsupported("as_strided on permuted memory, without a call of stride() or contiguous(),")
    if not is_whole:
        # A detached part has lost its base. What lies densely from its start can still be read.
        memory = input if array.flags.c_contiguous else input[(slice(1),) * input.ndim]
        refuse("as_strided", input=reach >= memory.size or storage_offset is not None)
        storage_offset = 0
    elif storage_offset is None:
        storage_offset = (address_of(array) - start) // array.itemsize
    line, strides = memory.ravel(), [step * array.itemsize for step in steps]
    if not all(shape):
        return line[:0].reshape(shape)

    def copy() -> Tensor:
        return line[_strided(shape, steps, storage_offset).ravel()].reshape(shape)

    if input.is_gpu():
        return read_only(copy())
    view = np.ndarray(shape, array.dtype, line.data, storage_offset * array.itemsize, strides)
    if not _may_overlap(shape, steps):
        return apply(aliasing.read_view, line, window=aliasing.Window.between(line.data, view))
    view.flags.writeable = False
    return in_memory_of(line, lambda _: view, copy)


@both("split unsafe_split")
def split(tensor: Tensor, split_size_or_sections: Any = None, dim: int = 0, **size: Any) -> Tensors:
    sizes = size.pop("split_size", split_size_or_sections)
    if size:
        raise TypeError(f"split got an unexpected keyword argument {min(size)!r}")
    return tensor.split(sizes if sizes or tensor.size else [0], dim)


@both("split_with_sizes unsafe_split_with_sizes")
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> Tensors:
    return input.split(split_sizes, dim)


@both("chunk unsafe_chunk")
def chunk(input: Tensor, chunks: int, dim: int = 0) -> Tensors:
    return input.chunk(chunks, dim)


@both()
def unbind(input: Tensor, dim: int = 0) -> Tensors:
    return input.unbind(dim)


@both()
def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> Tensors:
    axis, cuts = check_axis(dim, input.ndim, "dim"), indices_or_sections
    cuts = cuts.tolist() if isinstance(cuts, Tensor) else cuts
    if isinstance(cuts, Sequence):
        return tuple(
            [input[along(axis, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None])]
        )
    size, extra = divmod(input.shape[axis], check_ints("sections", cuts, 1)[0])
    return input.split([size + (piece < extra) for piece in range(cuts)], axis)


def _even_split(name: str, dim: int, ndim: int) -> None:
    @both(name)
    def cut(input: Tensor, indices_or_sections: Sizes) -> Tensors:
        if input.ndim < ndim:
            raise RuntimeError(f"{name} needs at least {ndim} axes, got shape {input.shape}")
        axis = min(dim, input.ndim - 1)
        if isinstance(indices_or_sections, int) and input.shape[axis] % indices_or_sections:
            raise RuntimeError(f"sections must divide {input.shape[axis]} evenly")
        return tensor_split(input, indices_or_sections, axis)


_even_split("vsplit", 0, 2)
_even_split("hsplit", 1, 1)
_even_split("dsplit", 2, 3)


def _listed(tensors: Tensors) -> Tensors:
    if not isinstance(tensors, _SEQUENCES):
        raise TypeError(f"tensors must be a list or tuple of tensors, got {type(tensors).__name__}")
    for x in tensors:
        if not isinstance(x, Tensor):
            raise TypeError(f"tensors must hold tensors, got {type(x).__name__}")
    return tensors


@function("cat concat concatenate")
def cat(tensors: Tensors, dim: int = 0) -> Tensor:
    # An empty vector may be joined to anything.
    kept = [x for x in _listed(tensors) if x.shape != (0,)]
    if not tensors:
        raise ValueError("tensors must hold at least one tensor")
    if len(kept) == len(tensors):
        axis = check_axis(dim, tensors[0].ndim, "dim")
        return in_usual_order(apply(shapes.concatenate, *tensors, axis=axis))
    dtype = result_dtype([x.data for x in tensors])
    return (lucid.concatenate(kept, dim) if kept else lucid.concatenate(tensors)).astype(dtype)


@function()
def stack(tensors: Tensors, dim: int = 0) -> Tensor:
    return in_usual_order(lucid.stack(_listed(tensors), dim))


def _raised(x: Tensor, ndim: int) -> Tensor:
    if x.ndim >= ndim:
        return x
    matrix = (1,) * (min(ndim, 2) - x.ndim) + x.shape
    return x.reshape(matrix + (1,) * (ndim == 3))


def _at_least(ndim: int) -> None:
    @function(f"atleast_{ndim}d")
    def widen(*tensors: Any) -> Tensor | Tensors:
        given = unpacked(tensors)
        if isinstance(given, Tensor):
            return _raised(given, ndim)
        return tuple([_raised(x, ndim) for x in given])


for _ndim in (1, 2, 3):
    _at_least(_ndim)


@function()
def hstack(tensors: Tensors) -> Tensor:
    return cat([_raised(x, 1) for x in tensors], int(bool(tensors) and tensors[0].ndim > 1))


@function("vstack row_stack")
def vstack(tensors: Tensors) -> Tensor:
    return cat([_raised(x, 2) for x in tensors])


@function()
def dstack(tensors: Tensors) -> Tensor:
    return cat([_raised(x, 3) for x in tensors], 2)


@function()
def column_stack(tensors: Tensors) -> Tensor:
    return cat([x if x.ndim > 1 else x.reshape(x.size, 1) for x in tensors], 1)


@function()
def block_diag(*tensors: Tensor) -> Tensor:
    blocks, rows, start = [_raised(x, 2) for x in tensors], [], 0
    width = sum(block.shape[1] for block in blocks)
    for block in blocks:
        rows.append(block.pad([(0, 0), (start, width - start - block.shape[1])]))
        start += block.shape[1]
    return cat(rows) if rows else lucid.zeros(1, 0)


@function()
def meshgrid(*tensors: Any, indexing: str | None = None) -> Tensors:
    lines = tensors[0] if isinstance(tensors[0], list | tuple) else tensors
    if indexing not in (None, "ij", "xy") or any(x.ndim > 1 for x in lines):
        raise RuntimeError(f'meshgrid needs vectors and indexing "ij" or "xy", got {indexing!r}')
    places = list(range(len(lines)))
    if indexing == "xy":
        places[:2] = places[1::-1]
    pairs = zip(lines, places, strict=True)
    return broadcast_tensors(
        *[x.reshape([x.size if i == at else 1 for i in range(len(lines))]) for x, at in pairs]
    )


@function()
def cartesian_prod(*tensors: Tensor) -> Tensor:
    return tensors[0] if len(tensors) == 1 else stack([x.ravel() for x in meshgrid(*tensors)], 1)


@function()
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    if input.ndim != 1:
        raise RuntimeError(f"combinations needs a vector, got shape {input.shape}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    picks = np.array(list(choose(range(input.size), r)), np.int64)
    return input[picks.reshape(-1, r)] if r else lucid.empty(0, dtype=input.data.dtype)


@both()
def flip(input: Tensor, *axes: Sizes, dims: Sizes | None = None) -> Tensor:
    return input.flip(unpacked(axes) if dims is None else dims)


def _flipping(name: str, axis: int) -> None:
    @both(name)
    def flipped(input: Tensor) -> Tensor:
        if input.ndim <= axis:
            raise RuntimeError(f"{name} needs more than {axis} axes, got shape {input.shape}")
        return input.flip(axis)


_flipping("flipud", 0)
_flipping("fliplr", 1)


@both()
def roll(input: Tensor, shifts: Sizes, dims: Dims = None) -> Tensor:
    return input.roll(shifts, None if dims in ((), []) or not input.ndim else dims)


@both()
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    if len(dims) != 2:
        raise RuntimeError(f"dims must name two axes, got {dims}")
    first, second = check_axes(dims, input.ndim, "dims")
    turned = input.flip([(), (second,), (first, second), (first,)][k % 4])
    return turned.swapaxes(first, second) if k % 2 else turned


@both(writes=True)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return input.tril(diagonal)


@both(writes=True)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return input.triu(diagonal)


@both()
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    return lucid.diag(input, diagonal)


@both()
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    return lucid.diag(input.ravel(), offset)


@both()
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    steps, size = lucid.arange(input.shape[-1]), input.shape[-1] + abs(offset)
    out = lucid.zeros((*input.shape[:-1], size, size), dtype=input.data.dtype)
    out[..., steps + max(-offset, 0), steps + max(offset, 0)] = input
    return movedim(out, (-2, -1), (dim1, dim2))


@function()
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise RuntimeError(f"pad must hold at most {input.ndim} pairs, got {pad}")
    pairs = [(0, 0)] * (input.ndim - len(pad) // 2) + [*zip(pad[-2::-2], pad[::-2], strict=True)]
    widths = [(max(before, 0), max(after, 0)) for before, after in pairs]
    out = input.pad(widths) if widths else input.clone()
    if value and widths:
        out = out.masked_fill(~lucid.ones(input.shape, dtype=bool).pad(widths), value)
    for axis, (before, after) in enumerate(pairs):
        if min(before, after) < 0:
            size = input.shape[axis] + before + after
            out = narrow(out, axis, max(-before, 0), size)
    return out


def _copying(rule: Callable[..., Any]) -> Callable[..., Any]:
    def copy(*args: Any, **kwargs: Any) -> Tensor | Tensors:
        out = rule(*args, **kwargs)
        if isinstance(out, Tensor):
            return clone(out, memory_format=types.CONSTANTS["contiguous_format"])
        return tuple([x.clone() for x in out])

    return copy


_VIEWS: list[Any] = [as_strided, diagonal, expand, permute, select, split, split_with_sizes]
for _rule in [*_VIEWS, squeeze, t, transpose, unbind, unfold, unsqueeze]:
    function(f"{_rule.__name__}_copy")(_copying(_rule))
both("narrow_copy")(_copying(narrow))
function("view_copy")(_copying(reshape))
function("alias_copy")(clone)
