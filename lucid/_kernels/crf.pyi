from typing import overload

from numpy.typing import NDArray

from lucid._kernels.scans import _Timeline

@overload
def crf(
    emissions: NDArray,
    moves: NDArray,
    tags: NDArray | None,
    mask: NDArray | None,
    timeline: _Timeline,
    grad: None = None,
) -> NDArray: ...
@overload
def crf(
    emissions: NDArray,
    moves: NDArray,
    tags: NDArray | None,
    mask: NDArray | None,
    timeline: _Timeline,
    grad: NDArray,
) -> tuple[NDArray, NDArray]: ...
def crf_viterbi(
    emissions: NDArray, moves: NDArray, mask: NDArray | None, timeline: _Timeline
) -> NDArray: ...
