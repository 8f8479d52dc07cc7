from collections.abc import Iterable
from typing import Self

from numpy.typing import DTypeLike, NDArray
from typing_extensions import disjoint_base

def program_names() -> tuple[list[str], list[str], list[str], list[str]]: ...

@disjoint_base
class Program:
    def __new__(
        cls,
        instructions: NDArray,
        operands: NDArray,
        formulas: NDArray,
        sizes: NDArray,
        inputs: int,
        keys: int,
        dtype: DTypeLike,
    ) -> Self: ...
    def run(self, arrays: Iterable[NDArray], keys: NDArray) -> bool: ...
