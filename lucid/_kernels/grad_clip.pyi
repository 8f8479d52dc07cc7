from collections.abc import Iterable
from typing import Any, Self, final

from numpy.typing import NDArray

def measure_norms(
    arrays: Iterable[NDArray],
    p: float,
    per_unit: bool = False,
    bounds: tuple[float, float] | None = None,
) -> tuple[float, NDArray, NDArray, Any]: ...

@final
class Clips:
    def __new__(
        cls,
        factors: NDArray | None = None,
        per_unit: bool = False,
        bounds: tuple[float, float] | None = None,
    ) -> Self: ...
    def apply(self, arrays: Iterable[NDArray]) -> tuple[NDArray, ...]: ...
