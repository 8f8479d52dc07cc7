"""What every group of Tensor's methods builds on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias
from weakref import ref

import numpy as np

from lucid._base.arrays import Array
from lucid._engine.graph import Node
from lucid._kernels import Recorder, owner_of

if TYPE_CHECKING:
    from lucid._tensor.core import Tensor

Operand: TypeAlias = "Tensor | Array | np.number[Any] | complex | list[Any] | tuple[Any, ...]"


class Fields:
    """A tensor's state, and the functions of `core` that its methods need."""

    __slots__ = {
        "data": "The values, as a NumPy array. Autograd does not track writes to it.",
        "grad": "The gradient that backward passes have added up, as a NumPy array, or None.",
        **dict.fromkeys(("__dict__", "__weakref__", "_base", "_node", "_views")),
    }

    data: Array
    grad: Array | None
    _node: Node | None
    # A view knows the tensor whose memory it shares. That one gets `_views` with its first view.
    _base: Fields | None
    _views: set[ref[Any]]

    _apply: ClassVar[Recorder]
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
        """Note if `result` shares this tensor's memory, so that a recorded write reaches both."""
        if owner_of(result.data) is owner_of(self.data):
            base = result._base = self if self._base is None else self._memory_holder()
            views = getattr(base, "_views", None)
            if views is None:
                views = base._views = set()
            views.add(ref(result, views.discard))
        return result

    def _memory_holder(self) -> Any:
        """The tensor that this one is a view of, or this one. Replacing `.data` parts the two."""
        base = self._base
        shares = base is not None and owner_of(base.data) is owner_of(self.data) and self.data.size
        return base if shares else self

    def _live_views(self) -> list[Any]:
        views = [reference() for reference in tuple(getattr(self, "_views", ()))]
        return [view for view in views if view is not None and view._memory_holder() is self]

    def _values(self, name: str, operand: Any) -> Any:
        """The array or the Python number in an operand."""
        operand = self._operand(name, operand)
        return operand.data if isinstance(operand, Fields) else operand

    def _unrecorded(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Tensor:
        """The result of a NumPy function that has no gradient."""
        return self._wrap(np.asarray(function(self.data, *arguments, **options)))
