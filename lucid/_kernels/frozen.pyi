from collections.abc import Sequence
from typing import Self, final

from numpy.typing import NDArray

from lucid._kernels.packing import Packing

@final
class PackedMatrix:
    def __new__(
        cls,
        values: NDArray,
        scales: NDArray | None = None,
        input_scales: NDArray | None = None,
        centers: NDArray | None = None,
        may_dot: bool = True,
    ) -> Self: ...
    def rows(self, indices: NDArray) -> NDArray: ...

@final
class PackedLayer:
    def __new__(
        cls,
        weight: PackedMatrix,
        bias: NDArray | None = None,
        activation: str | None = None,
        a: float = 0,
        b: float = 0,
        side: int = 0,
        channels: int = 0,
    ) -> Self: ...
    def linear(self, x: NDArray, residual: NDArray | None = None) -> NDArray: ...
    def convolve(
        self, x: NDArray, axes: tuple[tuple[int, ...], ...], residual: NDArray | None = None
    ) -> NDArray: ...

def strip_outputs() -> int: ...
def recurrent_unit_group(mode: str) -> int: ...

@final
class PackedStack:
    def __new__(
        cls, mode: str, directions: int, passes: Sequence[Sequence[PackedMatrix | NDArray | None]]
    ) -> Self: ...
    def run(
        self, packing: Packing, x: NDArray, h0: NDArray | None, c0: NDArray | None
    ) -> tuple[NDArray, NDArray, NDArray | None]: ...
