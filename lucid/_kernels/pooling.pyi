from collections.abc import Sequence

from numpy.typing import NDArray

def pool_windows(
    x: NDArray, axes: tuple[Sequence[int], ...], kind: str, adaptive: bool, with_choices: bool
) -> tuple[NDArray, NDArray | None]: ...
def pool_windows_backward(
    grad: NDArray,
    axes: tuple[Sequence[int], ...],
    kind: str,
    adaptive: bool,
    choices: NDArray | None,
) -> NDArray: ...
