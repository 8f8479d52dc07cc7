"""Starting a backward pass on arrays, and what is to happen at its end."""

from collections.abc import Callable, Collection, Sequence

from lucid._base.arrays import Array
from lucid._base.modes import modes
from lucid._engine._native import Node, outside_ops, propagate

__all__ = ["announce_targets", "at_end_of_pass", "run_backward"]


def at_end_of_pass(callback: Callable[[], None]) -> None:
    """From a hook or a listener: call `callback` once, when this backward pass has succeeded."""
    if not modes.passes:
        raise RuntimeError("at_end_of_pass must be called during a backward pass")
    if callback not in modes.passes[-1]:
        modes.passes[-1].append(callback)


def announce_targets(targets: Collection[Node]) -> None:
    """Tell custom ops which of their results a user wants the gradient of."""
    for node in targets:
        if node.position >= 0 and (joint := node.edges[0]) and "custom" in (joint.options or ()):
            joint.options["custom"].on_wanted(node.position)


def run_backward(
    roots: Sequence[Node],
    seeds: Sequence[Array],
    *,
    retain_graph: bool = False,
    retain_grad: bool = False,
    targets: Collection[Node] | None = None,
    boundary: Collection[Node] | None = None,
) -> dict[Node, Array]:
    """Send the seeds back from the roots.

    Gradients are added to the `.grad` of leaves, of tensors with `keep_grad`, and with
    `retain_grad` of all tensors. With `targets`, no `.grad` changes, and the gradients that reach
    those nodes are returned. The nodes in `boundary` belong to an outer pass, so this one neither
    runs their hooks nor goes past them. A graph that cannot run is refused before anything changes.
    """
    outside_ops("runs a backward pass")
    if targets and not boundary:
        announce_targets(targets)
    callbacks: list[Callable[[], None]] = []
    modes.passes.append(callbacks)
    try:
        reached = propagate(roots, seeds, retain_graph, retain_grad, targets, boundary)
    finally:
        modes.passes.pop()
    for callback in callbacks:
        callback()
    return reached
