from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

@final
class Elementwise:
    def __new__(
        cls,
        formula: str | np.ufunc,
        otherwise: Callable[..., NDArray],
        for_integers: np.ufunc | None = None,
    ) -> Self: ...
    def __call__(self, *operands: Any) -> NDArray: ...
    def update(self, target: NDArray, other: Any) -> bool: ...

def sum_axes(x: NDArray, axes: tuple[int, ...], divisor: float = 1) -> NDArray: ...
