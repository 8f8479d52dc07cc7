from numpy.typing import NDArray

def roi_bins(
    maps: NDArray,
    boxes: NDArray,
    owners: NDArray,
    size: tuple[int, int],
    samples: int,
    with_choices: bool,
) -> tuple[NDArray, NDArray | None]: ...
def roi_bins_backward(
    grad: NDArray,
    boxes: NDArray,
    owners: NDArray,
    shape: tuple[int, ...],
    samples: int,
    choices: NDArray | None,
) -> NDArray: ...
