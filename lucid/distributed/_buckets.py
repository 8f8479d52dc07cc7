"""Laying many tensors out in a few flat arrays, since each transfer has a fixed cost."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lucid._base.arrays import Array, copy_into
from lucid._engine import stamp
from lucid._kernels import empty
from lucid._tensor import Tensor

__all__ = ["Bucket", "fill_buckets"]


class Bucket:
    """Tensors of one dtype that travel together, one after another in C order."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors = tensors
        self.dtype: np.dtype[Any] = tensors[0].data.dtype
        self.size = sum(tensor.size for tensor in tensors)

    def _parts(self, flat: Array) -> Iterator[tuple[Tensor, Array]]:
        start = 0
        for tensor in self.tensors:
            yield tensor, flat[start : start + tensor.size].reshape(tensor.shape)
            start += tensor.size

    def pack_values(self) -> Array:
        """A flat copy of the tensors."""
        flat = empty((self.size,), self.dtype)
        for tensor, part in self._parts(flat):
            copy_into(part, tensor.data)
        return flat

    def unpack_values(self, flat: Array) -> None:
        """Overwrite the tensors. One that already has the values stays valid in retained graphs."""
        for tensor, part in self._parts(flat):
            if not np.array_equal(tensor.data, part):
                if tensor.data.flags.writeable:
                    copy_into(tensor.data, part)
                    stamp((tensor.data,))
                else:
                    tensor.data = part.copy()

    def pack_grads(self, scale: float) -> Array:
        """The gradients times `scale`, in float32 at least. A missing one counts as zeros."""
        flat = empty((self.size,), np.promote_types(self.dtype, np.float32))
        with np.errstate(all="ignore"):
            for tensor, part in self._parts(flat):
                if tensor.grad is None:
                    part.fill(0)
                else:
                    np.multiply(tensor.grad, scale, part, dtype=flat.dtype)
        return flat

    def unpack_grads(self, flat: Array, used: Iterator[bool]) -> None:
        """Give each tensor its part of `flat` as the gradient, if the next of `used` says so."""
        for tensor, part in self._parts(flat):
            if next(used):
                tensor.grad = part.astype(self.dtype, copy=False)


def fill_buckets(tensors: Sequence[Tensor], capacity: float) -> list[Bucket]:
    """Group the tensors by dtype, in order. A bucket is closed once it has `capacity` bytes.

    The buckets come in the order of their last tensors, which is when they are complete.
    """
    groups: list[list[int]] = []
    filling: dict[Any, tuple[list[int], int]] = {}
    for position, tensor in enumerate(tensors):
        group, held = filling.pop(tensor.data.dtype, ([], 0))
        if not group:
            groups.append(group)
        group.append(position)
        if (held := held + tensor.data.nbytes) < capacity:
            filling[tensor.data.dtype] = group, held
    return [Bucket([tensors[i] for i in group]) for group in sorted(groups, key=max)]
