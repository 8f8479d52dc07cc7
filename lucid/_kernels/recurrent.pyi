from collections.abc import Sequence

from numpy.typing import NDArray

from lucid._kernels.packing import Packing

class RecurrentPass:
    h_n: NDArray
    c_n: NDArray | None
    def __init__(
        self,
        mode: str,
        packing: Packing,
        x: NDArray,
        weights: Sequence[NDArray | None],
        h0: NDArray | None,
        c0: NDArray | None,
        y: NDArray,
        reverse: bool,
        save: bool,
    ) -> None: ...
    def backward(
        self,
        d_y: NDArray | None,
        d_h_n: NDArray | None,
        d_c_n: NDArray | None,
        needs_x: bool,
        needs_weights: Sequence[bool],
        d_x: NDArray | None = None,
    ) -> tuple[NDArray | None, NDArray, NDArray | None, list[NDArray | None]]: ...
