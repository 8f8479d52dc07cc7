from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from lucid._kernels.packing import Packing

def plain_lengths(tensors: list[Any], tensor_type: type) -> NDArray | None: ...
def padded_to_packed(padded: NDArray, packing: Packing, batch_first: bool) -> NDArray: ...
def packed_to_padded(
    data: NDArray, packing: Packing, steps: int, batch_first: bool, padding: Any
) -> NDArray: ...
def list_to_packed(sequences: Sequence[NDArray], packing: Packing) -> NDArray: ...
def packed_to_list(data: NDArray, packing: Packing) -> list[NDArray]: ...
def list_to_padded(
    sequences: Sequence[NDArray],
    lengths: NDArray,
    steps: int,
    batch_first: bool,
    left: bool,
    padding: Any,
) -> NDArray: ...
def padded_to_list(
    padded: NDArray, lengths: NDArray, steps: int, batch_first: bool, left: bool
) -> list[NDArray]: ...
