from collections.abc import Sequence

from numpy.typing import NDArray

def resample(
    x: NDArray, rows: Sequence[NDArray], cols: Sequence[NDArray] | None = None
) -> NDArray: ...
