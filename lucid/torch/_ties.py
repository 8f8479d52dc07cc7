"""Copies that stand where PyTorch has a view, because lucid keeps images channels-last.

A program may have asked for that layout, and then PyTorch copies too. The two cases look alike, so
a write is never passed on. The tensors that would miss it refuse to be read from then on, and if
not all of them can be found, the write is refused.
"""

import functools
import math
import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, NoReturn
from weakref import ref

import numpy as np

from lucid import Tensor
from lucid._base.arrays import Array
from lucid._kernels import owner_of
from lucid.torch._errors import unsupported

__all__ = [
    "ANCHORED",
    "FOLLOWERS",
    "GIVEN_LAYOUT",
    "TIES",
    "has_aliases",
    "has_given_layout",
    "is_tied",
    "is_view_in_pytorch",
    "tie",
    "untie",
]

# A recorded write gives a lucid tensor new memory, where PyTorch's keeps its own. These attributes
# of a base name what else is in that memory, outside its graph.
FOLLOWERS, ANCHORED = "_followers", "_is_anchored"
GIVEN_LAYOUT = "_has_given_layout"
_COPY = "a reshaped or contiguous copy of a permuted result, such as a convolution's,"
_DESCRIPTIONS = ("shape", "ndim", "dtype", "device", "requires_grad", "size", "dim", "numel")


class _Side(NamedTuple):
    """A tied tensor, which is not kept alive."""

    key: int
    memory: ref[Array]
    wrapper: ref[Any]
    holder: ref[Any]
    notes: dict[str, Any]


# By the id of an array that owns memory: the tensors that PyTorch would keep in one memory with it.
TIES: dict[int, list[_Side]] = {}


def _memory_of(array: Array) -> Array:
    """The array that owns the memory, also behind the `memoryview` in a tensor's `.data`."""
    owner = owner_of(array)
    lender = owner.base.obj if isinstance(owner.base, memoryview) else None
    return _memory_of(lender) if isinstance(lender, np.ndarray) else owner


def _is_aliased(notes: dict[str, Any]) -> bool:
    return ANCHORED in notes or any(each() is not None for each in notes.get(FOLLOWERS, ()))


def is_tied(array: Array) -> bool:
    """Whether a write to the array must `untie` first."""
    return id(_memory_of(array)) in TIES


def has_aliases(x: Tensor) -> bool:
    """Whether anything but its views must see a write to `x`."""
    return _is_aliased(vars(x._holder)) or is_tied(x.data)


def has_given_layout(x: Tensor) -> bool:
    """Whether the order of `x` in memory is surely the program's choice, and not lucid's."""
    holder = x._holder
    return holder.data.flags.c_contiguous or GIVEN_LAYOUT in vars(holder)


def is_view_in_pytorch(x: Tensor, shape: Collection[int] | None) -> bool:
    """Whether `x` could be viewed as `shape`, or for None be contiguous, if its base were so."""
    base, array = x._holder.data, x.data
    if base.ndim < 3 or has_given_layout(x):
        return False
    if array is base:
        return True
    axes = [axis for axis, size in enumerate(base.shape) if size > 1]
    steps = []
    for size, stride in zip(array.shape, array.strides, strict=True):
        if size > 1:
            within = [axis for axis in axes if 0 < base.strides[axis] <= stride]
            if not within:
                return False
            axis = max(within, key=base.strides.__getitem__)
            steps.append((size, stride // base.strides[axis] * math.prod(base.shape[axis + 1 :])))
    # Where one axis does not continue the next, the new shape must have a border too.
    borders = set() if shape is None else set(np.cumprod(list(shape)[::-1]).tolist())
    count, expected = 1, 1
    for size, step in reversed(steps):
        if step != expected and count not in borders and (count > 1 or shape is None):
            return False
        count, expected = count * size, step * size
    return True


def _side(wrapper: Any) -> _Side:
    holder = wrapper._lucid._holder
    memory = _memory_of(holder.data)
    key, forget = id(memory), TIES.pop
    watched = ref(memory, lambda _: forget(key, None))
    return _Side(key, watched, ref(wrapper), ref(holder), vars(holder))


def tie(original: Any, copy: Any) -> None:
    """Note that two of this layer's tensors would share their memory in PyTorch."""
    first, second = _side(original), _side(copy)
    if first.key == second.key:
        return
    group = TIES.setdefault(first.key, [])
    group[:] = [x for x in group if x.memory() is not None and x.wrapper() is not original]
    group += first, second
    TIES[second.key] = group


def _refuse_reading(*args: object, **kwargs: object) -> NoReturn:
    unsupported(f"writing to {_COPY} or to the original, and then using the other one")


@functools.cache
def _outdated(kind: type) -> type:
    """The class for a tensor that has missed a write. It still tells its shape and dtype."""

    def described(name: str) -> Callable[[Any], Any]:
        return lambda self: getattr(vars(self)["_former"], name)

    members: dict[str, Any] = {name: property(described(name)) for name in _DESCRIPTIONS}
    members |= {"_lucid": property(_refuse_reading), "__torch_function__": _refuse_reading}
    return type(kind.__name__, (kind,), {"__slots__": (), **members})


def _is_only_way_in(wrapper: Any) -> bool:
    """Whether no view and no other tensor leads to the values of this one."""
    own, probe = [wrapper._lucid], [object()]
    if own[0]._holder is not own[0]:
        own.append(own[0]._holder)
    once = sys.getrefcount(probe[0]) + 1
    return not own[-1].is_leaf and all(sys.getrefcount(own[i]) == once for i in range(len(own)))


def untie(x: Tensor) -> None:
    """Prepare for a write to `x`, which the tensors tied to it will miss."""
    array = x.data
    if not isinstance(array, np.ndarray) or (key := id(_memory_of(array))) not in TIES:
        return
    group = TIES[key]
    missing: dict[int, Any] = {}
    for side in group:
        if side.key == key or side.memory() is None:
            continue
        is_alive, wrapper = side.holder() is not None, side.wrapper()
        if _is_aliased(side.notes) or (
            is_alive and (wrapper is None or not _is_only_way_in(wrapper))
        ):
            unsupported(f"writing to {_COPY} or to the original, while the other one has a view,")
        if is_alive:
            missing[id(wrapper)] = wrapper
    for wrapper in missing.values():
        kind: type = type(wrapper)
        former: Any = object.__new__(kind)
        former._lucid = wrapper._lucid
        vars(wrapper)["_former"] = former
        wrapper.__class__ = _outdated(kind)
    for side in group:
        if TIES.get(side.key) is group:
            del TIES[side.key]
