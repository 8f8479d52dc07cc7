from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import Any, Self, final

from numpy.typing import NDArray

from lucid._kernels.array_lists import Gradients
from lucid._kernels.grad_clip import Clips

@final
class UpdateRecipe:
    def __new__(
        cls,
        rule: str,
        buffers: Iterable[tuple[str, float] | None],
        counters: Iterable[str],
        advance: Callable[..., tuple[Sequence[Any], float, float, Sequence[float]]],
        gain: float = 1,
        dampening: float = 0,
    ) -> Self: ...

def update_parameters(
    gradients: Gradients,
    recipes: Sequence[UpdateRecipe],
    states: MutableMapping[Any, dict[str, Any]],
    clips: Clips | None = None,
    chosen: Sequence[bool] | None = None,
) -> tuple[NDArray, ...]: ...
