"""The memory under tensors, through which packages find shared weights and map files."""

import os
from typing import Any, Self

import numpy as np

from lucid._base.arrays import Array
from lucid._kernels import owner_of
from lucid.torch._errors import missing_from, refuse, unsupported
from lucid.torch._types import CPU

__all__ = ["TypedStorage", "UntypedStorage"]
__getattr__ = missing_from("torch.storage")


class UntypedStorage:
    """The bytes of a tensor and its views."""

    device = CPU

    def __init__(self, size: int = 0) -> None:
        self._memory: Array = np.zeros(size, np.uint8)

    @classmethod
    def _over(cls, memory: Array) -> Self:
        storage = cls()
        storage._memory = memory
        return storage

    @classmethod
    def _under(cls, view: Array) -> Self:
        if not isinstance(view, np.ndarray):
            unsupported("the memory of a tensor on 'mps'")
        memory = owner_of(view)
        while isinstance(lent := memory.base, memoryview) and type(lent.obj) is np.ndarray:
            memory = owner_of(lent.obj)
        return cls._over(memory)

    @classmethod
    def from_file(
        cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0
    ) -> Self:
        """Map the first `nbytes` of a file. Writes do not reach it."""
        refuse("UntypedStorage.from_file", shared=shared)
        return cls._over(np.memmap(filename, np.uint8, "c", shape=nbytes)) if nbytes else cls()

    def untyped(self) -> "UntypedStorage":
        """Return the same memory, counted in bytes."""
        return UntypedStorage._over(self._memory)

    def data_ptr(self) -> int:
        """Return the address of the first byte, or 0 if there is none."""
        return self._memory.ctypes.data if self._memory.size else 0

    def nbytes(self) -> int:
        """Return the number of bytes."""
        return self._memory.nbytes

    def _elements(self) -> Array:
        return self._memory.ravel("K").view(np.uint8)

    def size(self) -> int:
        """Return the number of elements."""
        return self._elements().size

    __len__ = size

    def resize_(self, size: int) -> Self:
        """Accept 0 and the present size, with which reversible nets free memory and regain it.

        Nothing is freed.
        """
        refuse("resize_ of a storage", size=size not in (0, self.size()))
        return self

    def __getitem__(self, index: int | slice) -> Any:
        found = self._elements()[index]
        if not isinstance(index, slice):
            return found.item()
        # Older files put their tensors at odd addresses, from where each op would copy them.
        is_misplaced = isinstance(found, np.memmap) and found.ctypes.data % 8
        return self._over(np.array(found) if is_misplaced else found)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._elements(), dtype, copy=copy)


class TypedStorage(UntypedStorage):
    """The same memory, counted in the elements of its tensor."""

    def _elements(self) -> Array:
        return self._memory.ravel("K")
