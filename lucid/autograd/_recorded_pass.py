"""The backward pass on tensors, which records a graph of its own."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from lucid._base.arrays import broadcast_view
from lucid._base.axes import broadcast_axes
from lucid._base.devices import DeviceArray, composing, placed
from lucid._base.modes import modes
from lucid._composed import compositions, gradients
from lucid._composed.unary import conjugate
from lucid._engine import (
    BackwardError,
    Dropped,
    Node,
    after_hooks,
    announce_targets,
    attached,
    backward_order,
    outside_ops,
)
from lucid._ops.record import Needs, Op
from lucid._tensor import Tensor, wrap

__all__ = ["gradients_behind", "operands_of", "run_recorded"]


def run_recorded(
    roots: Sequence[Node],
    seeds: Sequence[Tensor],
    targets: Collection[Node],
    boundary: Collection[Node] = (),
) -> dict[Node, Tensor]:
    """Like `run_backward` with `targets`. The graph is kept, since the gradients lead into it."""
    outside_ops("runs a backward pass")
    if not boundary:
        announce_targets(targets)
    order = backward_order(roots, targets, boundary or None)
    on_the_way = set(order)
    needs = {
        node: [edge in on_the_way for edge in node.edges] for node in order if node not in boundary
    }
    for node, wanted in needs.items():
        if any(wanted):
            node.check(kept_too=True)

    sums: dict[Node, Any] = {}
    for root, seed in zip(roots, seeds, strict=True):
        _add(sums, root, seed)
    reached = {}
    for node in order:
        if (grad := sums.pop(node, None)) is None:
            continue
        if node.hooks and node in needs:
            grad = _after_hooks(node, grad)
        if node in targets:
            reached[node] = grad
        if not any(needs.get(node, ())):
            continue
        if node.position >= 0:
            (joint,) = filter(None, node.edges)
            grads = sums.setdefault(joint, [None] * joint.outputs)
            grads[node.position] = _sum(grads[node.position], grad)
            continue
        results = _gradients(node, needs[node], grad)
        for edge, wanted_here, result in zip(node.edges, needs[node], results, strict=False):
            if edge is not None and wanted_here and result is not None:
                _add(sums, edge, result)
    return reached


def _sum(held: Tensor | None, grad: Tensor) -> Tensor:
    return grad if held is None else held + grad


def _add(sums: dict[Node, Any], node: Node, grad: Tensor) -> None:
    """Add a gradient to the node's, summed over the axes that were broadcast."""
    if grad.shape != node.shape:
        axes = broadcast_axes(node.shape, grad.shape)
        if axes is None:
            raise BackwardError(node.shape, node.name, f"its gradient has shape {grad.shape}")
        grad = grad.sum(axes).reshape(node.shape)
    if node.on_device != grad.is_gpu():
        grad = grad.astype(node.dtype).to("gpu") if node.on_device else grad.to("cpu")
    if grad.data.dtype is not node.dtype:
        grad = grad.astype(node.dtype)
    sums[node] = _sum(sums.get(node), grad)


def _after_hooks(node: Node, grad: Tensor) -> Tensor:
    """Hooks that have a form `on_tensor` are recorded. Others may only look."""
    on_tensors: list[Any] = [getattr(hook, "on_tensor", None) for hook in node.hooks]
    if all(on_tensors):
        for hook in on_tensors:
            grad = hook(grad)
        return grad
    if not np.array_equal(after_hooks(node, grad.data), grad.data, equal_nan=True):
        reason = "a hook changed its gradient as an array, which create_graph cannot follow"
        raise BackwardError(node.shape, node.name, reason)
    return grad


def operands_of(node: Node) -> list[Any]:
    """What the node's op was given. Zeros stand for the arrays that were not kept."""
    operands = []
    for kept, edge in zip(node.operands, node.edges, strict=True):
        if isinstance(kept, Node | Dropped):
            kept = broadcast_view(np.zeros((), kept.dtype), kept.shape)
            if edge is not None and edge.on_device:
                kept = placed(np.zeros((), kept.dtype), "gpu")
                kept = wrap(kept).broadcast_to(edge.shape).data
        is_array = isinstance(kept, np.ndarray | DeviceArray)
        operands.append(attached(kept, edge) if is_array else kept)  # type: ignore[arg-type]
    return operands


def _gradients(node: Node, needs: Needs, grad: Any) -> Sequence[Any]:
    op, options = node.op, node.options
    if "custom" in options:
        return options["custom"].backward_with_tensors(node, needs, grad)
    if not modes.composing and any(edge and edge.on_device for edge in node.edges):
        with composing():
            return _gradients(node, needs, grad)
    if op not in gradients:
        return _through_composition(node, op, needs, grad)
    result = None if node.result is None else attached(node.result, node)
    if node.shape is None or node.dtype.kind != "c":
        return gradients[op](needs, grad, result, *operands_of(node), **options)
    results = gradients[op](needs, conjugate(grad), result, *operands_of(node), **options)
    return [None if each is None else conjugate(each) for each in results]


def _through_composition(node: Node, op: Op | None, needs: Needs, grad: Any) -> list[Tensor | None]:
    if op not in compositions:
        raise BackwardError(node.shape, node.name, "it has no second derivative")
    out = compositions[op](*operands_of(node), **node.options)
    outputs, grads = (out, grad) if isinstance(out, tuple) else ((out,), [grad])
    return gradients_behind(outputs, grads if isinstance(grads, list) else [grads], node, needs)


def gradients_behind(
    outputs: Sequence[Tensor], grads: Sequence[Tensor | None], node: Node, needs: Needs
) -> list[Tensor | None]:
    """The gradient of each of a node's operands, from outputs computed from them again."""
    roots, seeds = [], []
    for output, grad in zip(outputs, grads, strict=True):
        if grad is not None and output._node is not None:
            roots.append(output._node)
            seeds.append(grad)
    targets = {edge for edge, wanted in zip(node.edges, needs, strict=True) if edge and wanted}
    reached = run_recorded(roots, seeds, targets, set(filter(None, node.edges)))
    # An operand that was given twice gets its whole gradient once.
    return [edge and reached.pop(edge, None) for edge in node.edges]
