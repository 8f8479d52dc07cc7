"""Running a backward pass."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, overload

from lucid._base.arrays import Array
from lucid._base.checks import check_optional_flag
from lucid._base.modes import enable_grad
from lucid._engine import Node, backward_order, run_backward
from lucid._ops import unary
from lucid._tensor import Tensor, apply, check_tensor, wrap
from lucid._tensor.fields import Operand
from lucid.autograd._recorded_pass import run_recorded

Tensors = Tensor | Iterable[Tensor]
Weights = Operand | Sequence[Operand | None] | None


def backward(tensor: Tensor, retain_grad: bool = False, retain_graph: bool = False) -> None:
    """The same as `tensor.backward(retain_grad, retain_graph)`."""
    check_tensor("tensor", tensor).backward(retain_grad, retain_graph)


def _tensors(name: str, values: Tensors) -> list[Tensor]:
    if isinstance(values, Tensor) or not isinstance(values, Iterable):
        return [check_tensor(name, values)]
    tensors = [check_tensor(f"each of {name}", value) for value in values]
    if not tensors:
        raise ValueError(f"{name} must hold at least one tensor, got none")
    return tensors


def _weights(grad_outputs: Weights, count: int, is_single: bool) -> list[Any]:
    weights: list[Any]
    if grad_outputs is None:
        weights = [None] * count
    elif isinstance(grad_outputs, list | tuple) and not (
        is_single and all(isinstance(x, int | float | list) for x in grad_outputs)
    ):
        weights = list(grad_outputs)
    else:
        weights = [grad_outputs]
    if len(weights) != count:
        raise ValueError(f"grad_outputs must have {count} entries, got {len(weights)}")
    return weights


def _check_used(roots: Sequence[Node], targets: Sequence[Node]) -> None:
    used = set(backward_order(roots, set(targets)))
    for position, target in enumerate(targets):
        if target not in used:
            raise RuntimeError(
                f"the outputs do not depend on input {position}; "
                "pass allow_unused=True to get None for it"
            )


def _seed_tensor(end: Tensor, weight: Operand | None) -> Tensor:
    if isinstance(weight, Tensor) and weight.shape == end.shape:
        return weight
    return wrap(end._seed("grad_outputs", weight))


@overload
def grad(
    outputs: Tensors,
    inputs: Tensor,
    grad_outputs: Weights = ...,
    retain_graph: bool = ...,
    allow_unused: Literal[False] = ...,
    create_graph: Literal[False] = ...,
) -> Array: ...
@overload
def grad(
    outputs: Tensors,
    inputs: Tensor,
    grad_outputs: Weights = ...,
    retain_graph: bool = ...,
    allow_unused: Literal[False] = ...,
    *,
    create_graph: Literal[True],
) -> Tensor: ...
@overload
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Weights = ...,
    retain_graph: bool = ...,
    allow_unused: bool = ...,
    create_graph: bool = ...,
) -> Any: ...
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Weights = None,
    retain_graph: bool = False,
    allow_unused: bool = False,
    create_graph: bool = False,
) -> Array | Tensor | tuple[Array | Tensor | None, ...] | None:
    """Return the gradient of the outputs' sum for each input, and change no `.grad`.

    One input gives an array, and several a tuple of arrays. `grad_outputs` weighs the elements of
    each output. With `allow_unused`, an input that the outputs do not depend on gives None. With
    `create_graph`, the gradients are tensors that can be differentiated again, and the graph is
    retained.
    """
    ends, starts = _tensors("outputs", outputs), _tensors("inputs", inputs)
    retain_graph = check_optional_flag("retain_graph", retain_graph)
    weights = _weights(grad_outputs, len(ends), isinstance(outputs, Tensor))
    roots = [end._root("each of outputs") for end in ends]
    targets = [start._root("each of inputs") for start in starts]
    if not check_optional_flag("allow_unused", allow_unused):
        _check_used(roots, targets)

    grads: list[Array | Tensor | None]
    if check_optional_flag("create_graph", create_graph):
        with enable_grad():
            found = run_recorded(roots, list(map(_seed_tensor, ends, weights)), set(targets))
            # Tied to its input, a gradient that is constant in it has a derivative of zero.
            grads = [
                apply(unary.tied, found[target], start) if target in found else None
                for target, start in zip(targets, starts, strict=True)
            ]
    else:
        seeds = [end._seed("grad_outputs", each) for end, each in zip(ends, weights, strict=True)]
        reached = run_backward(roots, seeds, retain_graph=retain_graph, targets=set(targets))
        grads = [reached.get(target) for target in targets]
    return grads[0] if len(grads) == 1 else tuple(grads)
