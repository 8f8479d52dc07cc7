from typing import Any

from numpy.typing import NDArray

def pair_loss(
    name: str,
    x: NDArray,
    target: NDArray,
    a: float,
    b: float,
    term: str,
    factors: NDArray | None = None,
    scale: float = 1,
) -> Any: ...
