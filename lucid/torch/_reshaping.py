"""Methods that give a tensor another shape or other memory, and the memory as an object."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

import lucid
from lucid._base.axes import Sizes
from lucid._base.devices import DeviceArray
from lucid._engine import wrap as around
from lucid.torch._bridge import TensorBase, wrap
from lucid.torch._errors import refuse
from lucid.torch._operators import Operators
from lucid.torch._ops.creation import shape_from
from lucid.torch._types import CONSTANTS
from lucid.torch._writes import anchored, replace_data
from lucid.torch.storage import TypedStorage, UntypedStorage

__all__ = ["Reshaping"]

_CONTIGUOUS = CONSTANTS["contiguous_format"]


def _becoming(name: str) -> Callable[..., Any]:
    def become(self: Reshaping, *args: Any, **options: Any) -> Reshaping:
        return self._become(getattr(self, name)(*args, **options))

    become.__name__, become.__doc__ = f"{name}_", f"Become the result of `{name}`."
    return become


class Reshaping(Operators):
    """In-place changes of shape."""

    __slots__ = ()

    squeeze_, unsqueeze_, t_ = _becoming("squeeze"), _becoming("unsqueeze"), _becoming("t")
    transpose_, swapdims_ = _becoming("transpose"), _becoming("swapdims")
    swapaxes_ = _becoming("swapaxes")

    def _become(self, view: TensorBase) -> Self:
        own, new = self._lucid, view._lucid
        if own.is_leaf and lucid.grad_enabled():
            raise RuntimeError("a leaf that requires grad can change shape only under no_grad")
        if own.requires_grad and not lucid.grad_enabled():
            reshapes = not own.is_leaf and new.shape != own.shape
            refuse("an in-place change of shape under no_grad", input=reshapes)
            replace_data(own, new._pinned())
        else:
            self._lucid = new
        return self

    def resize_(self, *sizes: Sizes, size: Sizes | None = None, memory_format: Any = None) -> Self:
        """Take a new shape. The first elements in memory stay, and any further ones are zeros."""
        shape, own = shape_from(sizes, size), self._lucid
        if shape == own.shape:
            return self
        if own.requires_grad:
            raise RuntimeError("a tensor that requires grad cannot be resized")
        refuse("resize_", memory_format=memory_format not in (None, _CONTIGUOUS))
        refuse("resize_", input=not own.data.flags.c_contiguous)
        line, count = own.ravel(), math.prod(shape)
        line = line[:count] if count <= line.size else line.pad([(0, count - line.size)])
        return self._become(wrap(line.reshape(shape)))

    def resize_as_(self, the_template: TensorBase, memory_format: Any = None) -> Self:
        """`resize_` to another tensor's shape."""
        return self.resize_(the_template._lucid.shape, memory_format=memory_format)

    def set_(self, source: object = None, *layout: object, **options: object) -> Self:
        """Take another tensor's memory and shape, or none."""
        is_storage = source is not None and not isinstance(source, TensorBase)
        refuse("set_", source=is_storage, storage_offset=layout or options)
        own = self._lucid.data
        array = (
            source._lucid._pinned() if isinstance(source, TensorBase) else np.empty(0, own.dtype)
        )
        if array.dtype != own.dtype:
            raise RuntimeError(f"source must hold {own.dtype}, got {array.dtype}")
        return self._become(wrap(anchored(around(array))))

    def is_set_to(self, tensor: TensorBase) -> bool:
        """Return whether both tensors are the same view of the same memory."""
        a, b = self._lucid.data, tensor._lucid.data
        if isinstance(a, DeviceArray) and isinstance(b, DeviceArray):
            return a.identity() == b.identity()
        if isinstance(a, DeviceArray) or isinstance(b, DeviceArray):
            return False
        return (a.ctypes.data, a.shape, a.strides) == (b.ctypes.data, b.shape, b.strides)

    def untyped_storage(self) -> UntypedStorage:
        """Return the memory that this tensor lies in."""
        return UntypedStorage._under(self._lucid.data)

    def storage(self) -> UntypedStorage:
        """Like `untyped_storage`, with its size in elements."""
        return TypedStorage._under(self._lucid.data)

    def apply_(self, callable: Callable[[Any], Any]) -> Self:
        """Replace each element by what `callable` returns for it."""
        own = self._lucid
        if own.requires_grad:
            raise RuntimeError("apply_ needs a tensor that does not require grad")
        values = np.array([callable(x) for x in own.ravel().tolist()], own.data.dtype)
        return self.copy_(wrap(around(values.reshape(own.shape))))
