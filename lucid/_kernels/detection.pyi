from typing import Any

from numpy.typing import NDArray

def focal_loss(
    logits: NDArray, classes: NDArray, alpha: float, gamma: float, with_slopes: bool
) -> tuple[NDArray, Any]: ...
def suppress_boxes(
    boxes: NDArray, groups: NDArray, threshold: float, limit: int, by_distance: bool = False
) -> NDArray: ...
def segment_graph(
    nodes: int, ends: NDArray, weights: NDArray, scale: float, min_size: int
) -> NDArray: ...
