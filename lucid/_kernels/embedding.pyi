from numpy.typing import NDArray

def first_index_outside(indices: NDArray, limit: int, ignored: int | None = None) -> int | None: ...
def embedding(table: NDArray, indices: NDArray) -> NDArray: ...
def embedding_grad(
    grad: NDArray,
    indices: NDArray,
    table_rows: int,
    skipped: int,
    sources: NDArray | None = None,
    scales: NDArray | None = None,
) -> NDArray: ...
