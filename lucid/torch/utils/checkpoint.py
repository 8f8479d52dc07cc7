"""Computing activations again in the backward pass, in place of keeping them."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import lucid
from lucid._base.modes import modes, no_grad
from lucid.torch._bridge import unwrap, wrap, wrap_all
from lucid.torch._errors import missing_from, refuse
from lucid.torch._namespaces import placeholders
from lucid.torch._tensor import Tensor
from lucid.torch.utils._pytree import tree_flatten, tree_unflatten

__all__ = [
    "checkpoint",
    "checkpoint_sequential",
    "detach_variable",
    "get_device_states",
    "set_device_states",
]


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: object = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """Return `function(*args, **kwargs)`, and call it again in the backward pass.

    Random draws always repeat. Unless `use_reentrant` is False, the result has a gradient only if
    one of `args` needs one, as in PyTorch.
    """
    refuse("checkpoint", context_fn=context_fn is not None)
    needs = [each.requires_grad for each in args if isinstance(each, Tensor)]
    if use_reentrant is not False and not any(needs):
        warnings.warn("no input of checkpoint requires a gradient, so none flows", stacklevel=2)
        with no_grad():
            return function(*args, **kwargs)
    inputs, input_tree = tree_flatten((args, kwargs))
    places = [i for i, each in enumerate(inputs) if isinstance(each, Tensor)]
    others = [None if isinstance(each, Tensor) else each for each in inputs]
    output_trees: list[Any] = []

    def run(*tensors: lucid.Tensor) -> list[Any]:
        modes.recomputing = False  # As in PyTorch, running statistics move in both calls.
        given = dict(zip(places, map(wrap, tensors), strict=True))
        args, kwargs = tree_unflatten([given.get(i, x) for i, x in enumerate(others)], input_tree)
        outputs, tree = tree_flatten(function(*args, **kwargs))
        output_trees[:] = [tree]
        return list(map(unwrap, outputs))

    outputs = lucid.autograd.checkpoint(run, *[inputs[i]._lucid for i in places])
    return tree_unflatten(wrap_all(outputs), output_trees[0])


def _in_turn(functions: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def checkpoint_sequential(
    functions: Any, segments: int, input: Any, use_reentrant: bool | None = None, **kwargs: Any
) -> Any:
    """Run a `Sequential` or a list in `segments` parts, all but the last under `checkpoint`."""
    steps = list(functions)
    size = len(steps) // segments
    for start in range(0, size * (segments - 1), size):
        part = partial(_in_turn, steps[start : start + size])
        input = checkpoint(part, input, use_reentrant=use_reentrant, **kwargs)
    return _in_turn(steps[size * (segments - 1) :], input)


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the tensors as new leaves, which need a gradient if the old ones did."""
    return tuple(
        x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs
    )


def get_device_states(*args: object) -> tuple[list[int], list[Any]]:
    """Return the accelerators that hold the tensors and their random states: none."""
    return [], []


def set_device_states(devices: object, states: object, *, device_type: object = None) -> None:
    """Set the random states of no accelerator."""


globals().update(placeholders("torch.utils.checkpoint", "CheckpointFunction"))
__getattr__ = missing_from("torch.utils.checkpoint")
