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

class Recorder:
    def __init__(
        self,
        tensor_type: type,
        modes: Any,
        record_outputs: Callable[..., Any],
        conjugated: Callable[..., Any],
    ) -> None: ...
    def __call__(self, rule: Callable[..., Any], /, *operands: Any, **options: Any) -> Any: ...
