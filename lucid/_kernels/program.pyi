from collections.abc import Iterable

from numpy.typing import DTypeLike, NDArray

def program_names() -> tuple[list[str], list[str], list[str], list[str]]: ...

class Program:
    def __init__(
        self,
        instructions: NDArray,
        operands: NDArray,
        formulas: NDArray,
        sizes: NDArray,
        inputs: int,
        keys: int,
        dtype: DTypeLike,
    ) -> None: ...
    def run(self, arrays: Iterable[NDArray], keys: NDArray) -> bool: ...
