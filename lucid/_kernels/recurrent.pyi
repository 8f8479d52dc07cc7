from collections.abc import Sequence
from typing import Self, final

from numpy.typing import NDArray

from lucid._kernels.packing import Packing

@final
class RecurrentPass:
    h_n: NDArray
    c_n: NDArray | None
    def __new__(
        cls,
        mode: str,
        packing: Packing,
        x: NDArray,
        weights: Sequence[NDArray | None],
        h0: NDArray | None,
        c0: NDArray | None,
        y: NDArray,
        reverse: bool,
        save: bool,
    ) -> Self: ...
    def backward(
        self,
        d_y: NDArray | None,
        d_h_n: NDArray | None,
        d_c_n: NDArray | None,
        needs_x: bool,
        needs_weights: Sequence[bool],
        d_x: NDArray | None = None,
    ) -> tuple[NDArray | None, NDArray, NDArray | None, list[NDArray | None]]: ...
