from numpy.typing import NDArray

def dropout(
    x: NDArray, key: int, probability: float, scale: float, shift: float = 0, fill: float = 0
) -> NDArray: ...
def gate_and_drop(
    x: NDArray, gate: NDArray, key: int, probability: float, scale: float
) -> None: ...
