"""The recorded graph and its backward pass, on NumPy arrays.

Nodes point to nodes and hold their tensors weakly, so a graph has no cycles and frees itself.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from lucid._kernels import empty, owner_of, write_clock, written_since, zeros
from lucid._rules import Array, Grads, Sliced, Vjp

__all__ = ["BackwardError", "GradHook", "Node", "no_tensor", "output_vjp", "run_backward"]

GradHook = Callable[[Array], Array | None]


class BackwardError(RuntimeError):
    """The gradient of an op could not be computed."""

    def __init__(self, shape: Any, op: Any, reason: str = "") -> None:
        super().__init__(shape, op, reason)
        self.shape, self.op, self.reason = shape, op, reason

    def __str__(self) -> str:
        result = "" if self.shape is None else f" (result of shape {self.shape})"
        return f"backward failed at {self.op}{result}" + (f": {self.reason}" if self.reason else "")


class Node:
    """One tensor's place in the graph.

    A leaf has no edges. An op with several outputs is one joint node, whose shape is None, and a
    node for each output that points to it.
    """

    __slots__ = ("dtype", "edges", "hooks", "name", "saved", "shape", "tensor", "time", "vjp")

    def __init__(
        self,
        name: str,
        vjp: Vjp | None,
        edges: Sequence["Node | None"],
        saved: tuple[Any, ...],
        shape: Any,
        dtype: Any,
        tensor: Callable[[], Any],
    ) -> None:
        self.name = name
        self.vjp = vjp
        self.edges = edges
        self.saved = saved
        self.shape = shape
        self.dtype = dtype
        self.tensor = tensor
        self.time = write_clock.now
        # Each sees the whole gradient once per pass, and may return a replacement.
        self.hooks: tuple[GradHook, ...] = ()


def no_tensor() -> None:
    """Stands in for the weak reference of a node that has no tensor."""


class _OutputGrad(NamedTuple):
    position: int
    outputs: int
    grad: Array


def output_vjp(position: int, outputs: int) -> Vjp:
    """The gradient function that hands one output's gradient to its joint node."""
    return lambda grad: (_OutputGrad(position, outputs, grad),)  # type: ignore[return-value]


def _check_runnable(node: Node) -> None:
    if node.vjp is None:
        raise BackwardError(
            node.shape,
            node.name,
            "an earlier backward pass freed this graph; pass retain_graph=True to that one",
        )
    changed = written_since(node.saved, node.time)
    if changed is not None:
        raise BackwardError(
            node.shape,
            node.name,
            f"a tensor of shape {changed.shape} that it saved was changed in place since",
        )


def _count_consumers(roots: Sequence[Node]) -> dict[Node, int]:
    """For every node behind the roots, how many edges point to it."""
    counts = dict.fromkeys(roots, 0)
    stack = list(counts)
    while stack:
        node = stack.pop()
        for edge in node.edges:
            if edge in counts:
                counts[edge] += 1
            elif edge is not None:
                counts[edge] = 1
                stack.append(edge)
        if not node.edges and (tensor := node.tensor()) is not None:
            # A leaf outlives many graphs, and its data may have been replaced meanwhile.
            node.shape, node.dtype = tensor.data.shape, tensor.data.dtype
    return counts


def _leading_to(targets: Collection[Node], nodes: Collection[Node]) -> set[Node]:
    """The nodes that must run for a gradient to reach one of the targets."""
    consumers: dict[Node | None, list[Node]] = {}
    for node in nodes:
        for edge in node.edges:
            consumers.setdefault(edge, []).append(node)
    found: set[Node] = set()
    stack = list(targets)
    while stack:
        for consumer in consumers.get(stack.pop(), ()):
            if consumer not in found:
                found.add(consumer)
                stack.append(consumer)
    return found


def _fitted(grad: Any, node: Node) -> Array:
    """The gradient in the node's shape and dtype, summed over the axes that were broadcast."""
    grad = np.asarray(grad)
    if grad.shape != node.shape:
        extra = grad.ndim - len(node.shape)
        kept = zip(node.shape, grad.shape[extra:], strict=False)
        if extra < 0 or any(own not in (1, size) for own, size in kept):
            raise BackwardError(node.shape, node.name, f"its gradient has shape {grad.shape}")
        axes = (*range(extra), *(extra + i for i, size in enumerate(node.shape) if size == 1))
        grad = np.asarray(np.add.reduce(grad, axes)).reshape(node.shape)
    if grad.dtype != node.dtype:
        grad = (grad if node.dtype.kind == "c" else grad.real).astype(node.dtype)
    return grad


def _copied(grad: Array) -> Array:
    copy = empty(grad.shape, grad.dtype)
    copy[...] = grad
    return copy


def _is_unshared(grad: Array, incoming: Any, siblings: Grads) -> bool:
    """Whether a gradient function made this whole buffer for one operand alone."""
    owner = owner_of(grad)
    if owner.size != grad.size or not grad.flags.carray:
        return False
    others = (*incoming, *siblings) if type(incoming) is list else (incoming, *siblings)
    sharers = 0
    for other in others:
        if type(other) is Sliced:
            other = other.values
        sharers += type(other) is np.ndarray and owner_of(other) is owner
    return sharers <= 1


class _Sums:
    """The gradient gathered so far for each node, and which of those buffers are ours to change."""

    __slots__ = ("grads", "owned")

    def __init__(self) -> None:
        self.grads: dict[Node, Any] = {}
        self.owned: set[Node] = set()

    def add(self, node: Node, grad: Any) -> None:
        total = self.grads.get(node)
        if type(grad) is _OutputGrad:
            if total is None:
                total = self.grads[node] = [None] * grad.outputs
            total[grad.position] = grad.grad
        elif type(grad) is Sliced:
            if node not in self.owned:
                total = zeros(node.shape, node.dtype) if total is None else _copied(total)
                self.grads[node] = total
                self.owned.add(node)
            if grad.repeats:
                np.add.at(self.grads[node], grad.where, grad.values)
            else:
                self.grads[node][grad.where] += grad.values
        elif total is None:
            self.grads[node] = _fitted(grad, node)
        else:
            out = total if node in self.owned else empty(node.shape, node.dtype)
            self.grads[node] = np.add(total, _fitted(grad, node), out)
            self.owned.add(node)


def _after_hooks(node: Node, grad: Array) -> Array:
    for hook in node.hooks:
        # A copy, since the buffer may be another node's gradient too and a hook may write to it.
        grad = _copied(grad)
        replacement = hook(grad)
        if replacement is not None:
            if np.shape(replacement) != node.shape:
                raise ValueError(
                    f"a hook must return a gradient of shape {node.shape}, "
                    f"got {np.shape(replacement)}"
                )
            grad = _fitted(replacement, node)
    return grad


def _store(tensor: Any, grad: Array, owned: bool) -> None:
    """Add to `tensor.grad`, which ends up unshared, writable and of the tensor's dtype."""
    held = tensor.grad
    if held is None:
        tensor.grad = grad if owned else _copied(grad)
    elif type(held) is np.ndarray and held.dtype == grad.dtype and held.flags.writeable:
        np.add(held, grad, held)
    else:
        tensor.grad = np.add(held, grad, empty(grad.shape, grad.dtype), casting="unsafe")


def run_backward(
    roots: Sequence[Node],
    seeds: Sequence[Array],
    *,
    retain_graph: bool = False,
    retain_grad: bool = False,
    targets: Collection[Node] | None = None,
) -> dict[Node, Array]:
    """Send the seeds back from the roots.

    Gradients are added to the `.grad` of leaves, of tensors with `keep_grad`, and with
    `retain_grad` of all tensors. With `targets`, no `.grad` changes, and the gradients that reach
    those nodes are returned. A graph that cannot run is refused before anything changes.
    """
    waiting = _count_consumers(roots)
    wanted = waiting if targets is None else _leading_to(targets, waiting)
    checked_at = write_clock.now
    for node in wanted:
        if node.edges and (node.time != checked_at or node.vjp is None):
            _check_runnable(node)

    sums = _Sums()
    grads, owned = sums.grads, sums.owned
    for root, seed in zip(roots, seeds, strict=True):
        sums.add(root, seed)
    reached: dict[Node, Array] = {}
    ready = [root for root in dict.fromkeys(roots) if not waiting[root]]
    while ready:
        node = ready.pop()
        grad = grads.pop(node, None)
        edges = node.edges
        if grad is not None:
            if node.hooks:
                grad = _after_hooks(node, grad)
                owned.discard(node)
            if targets is not None:
                if node in targets:
                    reached[node] = _copied(grad)
            elif (tensor := node.tensor()) is not None and tensor._node is node:
                if not edges:
                    _store(tensor, grad, node in owned)
                elif retain_grad or tensor.keep_grad:
                    _store(tensor, grad, False)
        if not edges or node not in wanted:
            continue

        if grad is None:
            results: Grads = (None,) * len(edges)
        else:
            if write_clock.now != checked_at or node.vjp is None:
                _check_runnable(node)
            results = node.vjp(grad)  # type: ignore[misc]
        if not retain_graph:
            node.vjp = None
            node.saved = ()
        for edge, result in zip(edges, results, strict=True):
            if edge is None:
                continue
            if (
                type(result) is np.ndarray
                and result.dtype is edge.dtype
                and result.shape == edge.shape
                and edge not in grads
            ):
                grads[edge] = result
                if not edge.edges and _is_unshared(result, grad, results):
                    owned.add(edge)
            elif result is not None:
                sums.add(edge, result)
            waiting[edge] -= 1
            if not waiting[edge]:
                ready.append(edge)
    return reached
