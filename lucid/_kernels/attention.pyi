from numpy.typing import NDArray

class AttentionCall:
    out: NDArray
    spoiled: int
    def __init__(
        self,
        q: NDArray,
        k: NDArray,
        v: NDArray,
        masks: tuple[NDArray, ...],
        true_ignores: bool,
        causal: bool,
        scale: float,
        dropout: float,
        key: int,
    ) -> None: ...
    def gradients(
        self, grad: NDArray, of_scores: bool, piece: tuple[slice, slice] | None = None
    ) -> tuple[NDArray, NDArray, NDArray, NDArray | None]: ...
