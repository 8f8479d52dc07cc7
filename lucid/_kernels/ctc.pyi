from numpy.typing import NDArray

def ctc(
    log_probs: NDArray,
    targets: NDArray,
    input_lengths: NDArray,
    target_lengths: NDArray,
    blank: int,
    weights: NDArray | None = None,
) -> NDArray: ...
