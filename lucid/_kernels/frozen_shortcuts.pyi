from numpy.typing import NDArray

def norm_last_axis(
    x: NDArray,
    weight: NDArray | None,
    bias: NDArray | None,
    eps: float,
    centered: bool,
    low: float,
    high: float,
) -> NDArray | None: ...
def attend_by_heads(
    q: NDArray,
    k: NDArray,
    v: NDArray,
    masks: tuple[NDArray, ...],
    heads: int,
    true_ignores: bool,
    causal: bool,
    scale: float,
) -> NDArray | None: ...
