from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

class Node:
    name: str
    vjp: Callable[[Any], Any] | None
    edges: Sequence[Node | None]
    saved: tuple[Any, ...]
    shape: Any
    dtype: Any
    tensor: Callable[[], Any]
    time: int
    hooks: tuple[Callable[[NDArray], NDArray | None], ...]
    listeners: tuple[Callable[[], None], ...]
    def __init__(
        self,
        name: str,
        vjp: Callable[[Any], Any] | None,
        edges: Sequence[Node | None],
        saved: tuple[Any, ...],
        shape: Any,
        dtype: Any,
        tensor: Callable[[], Any],
    ) -> None: ...
