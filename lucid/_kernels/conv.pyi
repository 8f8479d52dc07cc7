from collections.abc import Sequence

from numpy.typing import NDArray

def convolve(
    source: NDArray,
    weight: NDArray,
    axes: tuple[Sequence[int], ...],
    groups: int,
    bias: NDArray | None = None,
    *,
    transposed: bool = False,
    scale: NDArray | None = None,
    residual: NDArray | None = None,
    relu: bool = False,
) -> NDArray: ...
def conv_weight_grad(
    x: NDArray, grad: NDArray, axes: tuple[Sequence[int], ...], groups: int, with_bias: bool = False
) -> tuple[NDArray, NDArray | None]: ...
