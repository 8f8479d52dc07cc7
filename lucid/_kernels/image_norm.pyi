from numpy.typing import NDArray

def normalize_channels(
    x: NDArray,
    weight: NDArray | None,
    bias: NDArray | None,
    moments: NDArray,
    measured: bool,
    eps: float,
    relu: bool = False,
    residual: NDArray | None = None,
) -> NDArray: ...
def normalize_channels_backward(
    grad: NDArray,
    x: NDArray,
    weight: NDArray | None,
    bias: NDArray | None,
    moments: NDArray,
    measured: bool,
    eps: float,
    relu: bool,
    with_grad_x: bool,
) -> tuple[NDArray | None, NDArray, NDArray]: ...
def channel_sums(x: NDArray) -> NDArray: ...
