"""In-place ops, `out=`, and tensors that share memory but not a graph."""

import functools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

import numpy as np

from lucid import Tensor
from lucid._base.arrays import Array
from lucid._base.devices import DeviceArray, placed
from lucid._base.modes import grad_enabled, modes
from lucid._engine import apply, attached, outside_ops, wrap
from lucid._ops import aliasing, unary
from lucid._tensor.moving import moved
from lucid.torch._errors import unsupported
from lucid.torch._ties import ANCHORED, FOLLOWERS, GIVEN_LAYOUT, TIES, has_given_layout, untie

__all__ = [
    "address_of",
    "anchored",
    "as_gradient_of",
    "assign",
    "begin_write",
    "borrowed",
    "can_cast",
    "converted",
    "detached",
    "fit_leaf",
    "in_memory_of",
    "in_place",
    "overwrite",
    "read_only",
    "replace_data",
    "untracked",
    "write_out",
]

_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_NUMBERS = (int, float, complex)


# Like `FOLLOWERS` and `ANCHORED`, these attributes of a base name what else is in its memory.
_GRAD_OF, _PART_OF = "_is_gradient_of", "_is_part_of"


class _Weak(list[ref[Any]]):
    """Tensors that are neither kept alive nor copied with their holder."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Weak, ()


def address_of(array: Array) -> int:
    """That of the first element."""
    if isinstance(array, DeviceArray):
        unsupported("the memory of a tensor on 'mps'")
    return array.ctypes.data


def converted(x: Tensor, dtype: np.dtype[Any], device: str | None) -> Tensor:
    """`x` in a dtype on a device. The GPU never holds a dtype that is not asked for."""
    return moved(x, device).astype(dtype) if device == "cpu" else moved(x.astype(dtype), device)


def anchored(x: Tensor) -> Tensor:
    """Make recorded writes to `x` reach its present memory, which something else reads."""
    vars(x._holder)[ANCHORED] = True
    return x


def borrowed(x: Tensor) -> Tensor:
    """`anchored`, for memory that comes from outside, whose layout PyTorch would keep too."""
    vars(x._holder)[GIVEN_LAYOUT] = True
    return anchored(x)


def _following(x: Tensor, twin: Tensor) -> Tensor:
    """Tie a tensor in the memory of `x` to it. A view would keep the whole graph alive."""
    vars(twin)[ANCHORED] = True
    if twin.ndim > 2 and has_given_layout(x):
        vars(twin)[GIVEN_LAYOUT] = True
    holder = x._holder
    if not holder.is_leaf:
        followers = vars(holder).setdefault(FOLLOWERS, _Weak())
        if (count := len(followers)) > 3 and not count & (count - 1):
            followers[:] = [each for each in followers if each() is not None]
        followers.append(ref(twin))
    return twin


def detached(x: Tensor) -> Tensor:
    """The same memory, outside the graph. Backward notices a write to it."""
    x._pinned()
    return _following(x, apply(unary.result, x, view=True))


def untracked(x: Tensor) -> Tensor:
    """Like `detached`, under another owner, so that backward does not notice a write."""
    outside_ops("takes a tensor's .data; use detach() or no_grad")
    if any(each.follows_all_writes for each in modes.watchers) or not x.size or x.is_gpu():
        return detached(x)
    return _following(x, wrap(np.asarray(x._pinned().data)))


def in_memory_of(
    x: Tensor, view_of: Callable[[Array], Array], computed: Callable[[], Tensor]
) -> Tensor:
    """A view of `x` that lucid's own cannot express, with the graph of the copy `computed()`."""
    if modes.watchers or x.is_gpu():
        return computed()
    view = view_of(anchored(x)._pinned())
    out = computed() if x.requires_grad and grad_enabled() else wrap(view)
    out.data = view
    vars(out)[_PART_OF] = _Weak([ref(x._holder)])
    return out


def read_only(copy: Tensor) -> Tensor:
    """Refuse writes to a copy that stands for a view, since they would be lost."""
    copy.data.flags.writeable = False
    return copy


def as_gradient_of(owner: Tensor, grad: Tensor) -> Tensor:
    """Make `grad` the `.grad` of `owner`, now and when it gets other data."""
    owner.grad = grad._pinned()
    vars(grad)[_GRAD_OF] = _Weak([ref(owner)])
    return anchored(grad)


def begin_write(x: Tensor, value: object) -> bool:
    """Refuse a write that cannot be made, and return whether it is recorded."""
    records = x._check_write(value)
    if TIES:
        untie(x)
    return records


def _recorded(x: Tensor, write: Callable[[], None]) -> None:
    """Make a recorded write, and keep together what shared the memory."""
    holder: Any = x._holder
    notes, old = vars(holder), holder.data
    if _PART_OF in notes and any(each() is not None for each in notes[_PART_OF]):
        unsupported("a write with a gradient through real, imag, view_as_real or view_as_complex")
    others = [twin for each in notes.get(FOLLOWERS, ()) if (twin := each()) is not None]
    if not others and ANCHORED not in notes:
        return write()
    holder[...]  # Once it has had a view, a tensor keeps its strides.
    holder._pinned()
    write()
    if ANCHORED in notes:
        apply(aliasing.write, wrap(old), attached(holder.data, None))
        return holder._become(attached(old, holder._node), False)
    if isinstance(old, DeviceArray):
        for twin in others:
            if getattr(twin.data, "root", None) is old.root:
                twin.data = old.window_to(twin.data).view_of(holder._pinned())
        return None
    low, high = np.lib.array_utils.byte_bounds(old)
    for twin in others:
        start, stop = np.lib.array_utils.byte_bounds(twin.data)
        if twin.size and low <= start and stop <= high and twin.data.dtype == old.dtype:
            twin.data = aliasing.Window.between(old, twin.data).view_of(holder._pinned())


def can_cast(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    """Whether a result may be stored in a dtype: its kind must rank no higher."""
    return _RANKS[source.kind] <= _RANKS[target.kind]


def overwrite(x: Tensor, result: Tensor) -> Tensor:
    """Give `x` and its views the values and the history of a new tensor, and return `x`."""
    if result is x:
        return x
    old, new = x.data, result.data
    if new.shape != old.shape:
        raise RuntimeError(f"an in-place result must have shape {old.shape}, got {new.shape}")
    if new.dtype != old.dtype:
        if not can_cast(new.dtype, old.dtype):
            raise RuntimeError(f"an in-place result must fit dtype {old.dtype}, got {new.dtype}")
        result = result.astype(old.dtype)
    if begin_write(x, result):
        _recorded(x, lambda: x._record(result, is_private=False))
    else:
        apply(aliasing.write, x, result)
    return x


def assign(x: Tensor, index: Any, value: Tensor | complex) -> Tensor:
    """`x[index] = value`, with the value cast as PyTorch casts it. Returns `x`."""
    dtype = x.data.dtype
    if isinstance(value, Tensor):
        is_beside = type(value.data) is type(x.data)
        value = value.astype(dtype) if is_beside else converted(value, dtype, x.device)
        fits = value.data.shape == x.data.shape and not modes.watchers
    elif not isinstance(value, _NUMBERS):
        raise TypeError(f"a tensor can be given a tensor or a number, got {type(value).__name__}")
    else:
        fits = dtype.kind == "f" and not isinstance(value, complex)
        value = int(value.real) if dtype.kind in "iu" else value
    if begin_write(x, value):
        _recorded(x, lambda: x.__setitem__(index, value))
    elif fits and index is ...:
        apply(aliasing.write, x, value)
    else:
        x[index] = value
    return x


def in_place(rule: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of a function that stores its result in its first argument."""

    @functools.wraps(rule)
    def write(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # The gradient may read the old values, which an anchored tensor is about to lose.
        source = input.clone() if grad_enabled() and ANCHORED in vars(input._holder) else input
        return overwrite(input, rule(source, *args, **kwargs))

    return write


def fit_leaf(x: Tensor) -> None:
    """Give a leaf a new node, with the same hooks, if its shape, dtype or device has changed."""
    node, array = x._node, x.data
    layout = array.shape, array.dtype, x.is_gpu()
    if node is not None and (node.shape, node.dtype, node.on_device) != layout:
        fresh = wrap(array).requires_grad_()
        fresh._node.hooks, fresh._node.listeners = node.hooks, node.listeners
        x._become(fresh, False)


def replace_data(x: Tensor, array: Array) -> None:
    """`x.data = array`, for any shape and dtype."""
    old, x.data = x.data, array
    notes = vars(x)
    notes.pop(FOLLOWERS, None)
    for each in notes.get(_GRAD_OF, ()):
        if (owner := each()) is not None and owner.grad is old:
            owner.grad = array
    fit_leaf(x)


def write_out(out: Tensor | Sequence[Tensor], result: Tensor | Sequence[Tensor]) -> None:
    """Store results in the tensors given as `out`, which take their shapes if need be."""
    if not isinstance(out, Tensor) or not isinstance(result, Tensor):
        if isinstance(out, Tensor) or isinstance(result, Tensor) or len(out) != len(result):
            raise TypeError("out must hold one tensor for each result")
        for each, part in zip(out, result, strict=True):
            write_out(each, part)
        return
    if grad_enabled() and (out.requires_grad or result.requires_grad):
        raise RuntimeError("out= has no gradient, but an argument requires one")
    if not can_cast(result.data.dtype, out.data.dtype):
        raise RuntimeError(f"the result must fit out's {out.data.dtype}, got {result.data.dtype}")
    if out.shape != result.shape:
        replace_data(out, placed(np.empty(result.shape, out.data.dtype), out.device))
    overwrite(out, result)
