from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import Any

from numpy.typing import NDArray

from lucid._kernels.array_lists import Gradients
from lucid._kernels.grad_clip import Clips

class UpdateRecipe:
    def __init__(
        self,
        rule: str,
        buffers: Iterable[tuple[str, float] | None],
        counters: Iterable[str],
        advance: Callable[..., tuple[Sequence[Any], float, float, Sequence[float]]],
    ) -> None: ...

def update_parameters(
    gradients: Gradients,
    recipes: Sequence[UpdateRecipe],
    states: MutableMapping[Any, dict[str, Any]],
    clips: Clips | None = None,
    chosen: Sequence[bool] | None = None,
) -> tuple[NDArray, ...]: ...
