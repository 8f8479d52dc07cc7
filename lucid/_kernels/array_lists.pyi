from collections.abc import Iterable, Sequence
from typing import Any, Self, final

from numpy.typing import NDArray

@final
class Gradients:
    def __new__(
        cls,
        parameters: Iterable[Any],
        names: Sequence[str] | None = None,
        chosen: Sequence[bool] | None = None,
        writable: bool = False,
        densified: Sequence[bool] | None = None,
    ) -> Self: ...
    @property
    def parameters(self) -> tuple[Any, ...]: ...
    @property
    def arrays(self) -> tuple[NDArray, ...]: ...
    @property
    def positions(self) -> tuple[int, ...]: ...
    @property
    def has_float64(self) -> bool: ...
    @property
    def sparse(self) -> dict[int, Any]: ...
    def label_of(self, index: int) -> str: ...
    def weights(self) -> tuple[NDArray, ...]: ...
