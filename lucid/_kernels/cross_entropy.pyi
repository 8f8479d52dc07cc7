from numpy.typing import NDArray

def cross_entropy(
    logits: NDArray, labels: NDArray, weight: NDArray | None, smoothing: float
) -> tuple[NDArray, float, float, NDArray]: ...
def cross_entropy_grad(
    logits: NDArray,
    labels: NDArray,
    weight: NDArray | None,
    smoothing: float,
    normalizers: NDArray,
    grad: NDArray,
) -> NDArray: ...
