from numpy.typing import NDArray

def layer_norm(
    x: NDArray, weight: NDArray | None, bias: NDArray | None, eps: float, centered: bool
) -> tuple[NDArray, NDArray]: ...
def layer_norm_grad(
    x: NDArray,
    weight: NDArray | None,
    moments: NDArray,
    grad: NDArray,
    centered: bool,
    affine: bool,
) -> tuple[NDArray, NDArray | None]: ...
