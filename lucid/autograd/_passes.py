"""Running a backward pass."""

from collections.abc import Iterable
from typing import Any

from lucid._engine.graph import count_consumers, run_backward
from lucid._tensor import Tensor, check_tensor


def backward(tensor: Tensor, retain_grad: bool = False, retain_graph: bool = False) -> None:
    """The same as `tensor.backward(retain_grad, retain_graph)`."""
    check_tensor("tensor", tensor).backward(retain_grad, retain_graph)


def _tensors(name: str, values: Tensor | Iterable[Tensor]) -> list[Tensor]:
    if isinstance(values, Tensor) or not isinstance(values, Iterable):
        return [check_tensor(name, values)]
    tensors = [check_tensor(f"each of {name}", value) for value in values]
    if not tensors:
        raise ValueError(f"{name} must hold at least one tensor, got none")
    return tensors


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Any = None,
    retain_graph: bool = False,
    allow_unused: bool = False,
) -> Any:
    """Return the gradient of the outputs' sum for each input, and change no `.grad`.

    One input gives an array, and several a tuple of arrays. `grad_outputs` weighs the elements of
    each output. With `allow_unused`, an input that the outputs do not depend on gives None.
    """
    ends, starts = _tensors("outputs", outputs), _tensors("inputs", inputs)
    if grad_outputs is None:
        weights = [None] * len(ends)
    elif isinstance(grad_outputs, list | tuple) and not (
        isinstance(outputs, Tensor) and all(isinstance(x, int | float | list) for x in grad_outputs)
    ):
        weights = list(grad_outputs)
    else:
        weights = [grad_outputs]
    if len(weights) != len(ends):
        raise ValueError(f"grad_outputs must have {len(ends)} entries, got {len(weights)}")
    roots = [end._root("each of outputs") for end in ends]
    targets = [start._root("each of inputs") for start in starts]
    seeds = [end._seed("grad_outputs", weight) for end, weight in zip(ends, weights, strict=True)]
    if not allow_unused:
        used = count_consumers(roots)
        for position, target in enumerate(targets):
            if target not in used:
                raise RuntimeError(
                    f"the outputs do not depend on input {position}; "
                    "pass allow_unused=True to get None for it"
                )
    reached = run_backward(roots, seeds, retain_graph=retain_graph, targets=set(targets))
    grads = tuple([reached.get(target) for target in targets])
    return grads[0] if len(grads) == 1 else grads
