from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

def measure_norms(
    arrays: Iterable[NDArray],
    p: float,
    per_unit: bool = False,
    bounds: tuple[float, float] | None = None,
) -> tuple[float, NDArray, NDArray, Any]: ...

class Clips:
    def __init__(
        self,
        factors: NDArray | None = None,
        per_unit: bool = False,
        bounds: tuple[float, float] | None = None,
    ) -> None: ...
    def apply(self, arrays: Iterable[NDArray]) -> tuple[NDArray, ...]: ...
