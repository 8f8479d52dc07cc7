"""`rearrange`, `reduce` and `repeat`."""

from collections.abc import Callable, Sequence
from typing import Any

from lucid._base.checks import check_choice, check_int
from lucid._base.modes import modes
from lucid._functions.joining import stack
from lucid._tensor import Tensor, as_tensor
from lucid.einops._patterns import Recipe, check_pattern, recipe

_REDUCTIONS = ("sum", "mean", "max", "min", "prod", "any", "all")


def _begin(operation: str, a: Any, pattern: str, shapes: dict[str, int]) -> tuple[Tensor, Recipe]:
    """The tensor with one axis for each name, and the steps that remain."""
    x = stack(a) if isinstance(a, list | tuple) else as_tensor("a", a)
    sizes = tuple([(name, check_int(name, size, 0)) for name, size in shapes.items()])
    # The cache would hold on to traced sizes, and fix them.
    plan = recipe.__wrapped__ if modes.watchers else recipe
    steps = plan(operation, check_pattern(pattern), x.shape, sizes)
    return (x if x.shape == steps.split else x.reshape(steps.split)), steps


def rearrange(a: Tensor | Sequence[Tensor], /, pattern: str, **shapes: int) -> Tensor:
    """Split, reorder and merge axes, as in `rearrange(x, "b (h w) c -> b c h w", h=7)`.

    A list of tensors is stacked first.
    """
    x, steps = _begin("rearrange", a, pattern, shapes)
    return x.transpose(steps.order).reshape(steps.merged)


def reduce(
    a: Tensor | Sequence[Tensor],
    /,
    pattern: str,
    reduction: str | Callable[[Tensor, tuple[int, ...]], Tensor] = "sum",
    **shapes: int,
) -> Tensor:
    """Rearrange, and reduce the axes that the right side lacks, as in "b c (h 2) (w 2) -> b c h w".

    `reduction` is "sum", "mean", "max", "min", "prod", "any", "all", or a `function(x, axes)`.
    """
    if not callable(reduction):
        reduction = getattr(Tensor, check_choice("reduction", reduction, _REDUCTIONS))
    x, steps = _begin("reduce", a, pattern, shapes)
    if steps.reduced:
        x = reduction(x, steps.reduced)
    return x.transpose(steps.order).reshape(steps.merged)


def repeat(a: Tensor | Sequence[Tensor], /, pattern: str, **shapes: int) -> Tensor:
    """Rearrange, and copy along the axes that only the right side has, as in "h w -> h w 3"."""
    x, steps = _begin("repeat", a, pattern, shapes)
    return x.transpose(steps.order)._spread(steps.narrow, steps.wide, steps.merged)
