from numpy.typing import NDArray

def activate(
    name: str, x: NDArray, grad: NDArray | None = None, a: float = 0, b: float = 0
) -> NDArray: ...
