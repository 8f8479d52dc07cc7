from typing import Self, final

from numpy.typing import NDArray

@final
class AttentionCall:
    out: NDArray
    spoiled: int
    def __new__(
        cls,
        q: NDArray,
        k: NDArray,
        v: NDArray,
        masks: tuple[NDArray, ...],
        true_ignores: bool,
        causal: bool,
        scale: float,
        dropout: float,
        key: int,
    ) -> Self: ...
    def gradients(
        self, grad: NDArray, of_scores: bool, piece: tuple[slice, slice] | None = None
    ) -> tuple[NDArray, NDArray, NDArray, NDArray | None]: ...
