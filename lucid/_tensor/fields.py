"""What every group of Tensor's methods builds on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias
from weakref import ref

import numpy as np

from lucid._graph import Node
from lucid._kernels import owner_of
from lucid._rules import Array

if TYPE_CHECKING:
    from lucid._tensor.core import Tensor

Operand: TypeAlias = "Tensor | Array | np.number[Any] | complex | list[Any] | tuple[Any, ...]"


class Fields:
    """A tensor's state, and the functions of `core` that its methods need."""

    __slots__ = ("__dict__", "__weakref__", "_base", "_node", "data", "grad")

    data: Array
    grad: Array | None
    _node: Node | None
    # For a view: the tensor whose memory it shares, and that tensor's array at the time.
    _base: tuple[ref[Any], Array] | None

    _apply: ClassVar[staticmethod[..., Any]]
    _wrap: ClassVar[staticmethod[[Array], Tensor]]
    _operand: ClassVar[staticmethod[[str, Any], Any]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self.data.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.data.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.data.size

    def _mark_view(self, result: Tensor) -> Tensor:
        """Note if `result` shares this tensor's memory, so that writes to it reach here."""
        if owner_of(result.data) is owner_of(self.data):
            base = self._base
            result._base = base if base and base[0]() is not None else (ref(self), self.data)
        return result

    def _values(self, name: str, operand: Any) -> Any:
        """The array or the Python number in an operand."""
        operand = self._operand(name, operand)
        return operand.data if isinstance(operand, Fields) else operand

    def _unrecorded(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Tensor:
        """The result of a NumPy function that has no gradient."""
        return self._wrap(np.asarray(function(self.data, *arguments, **options)))
