"""The recorded graph and its backward pass, on NumPy arrays.

Nodes point to nodes and hold their tensors weakly, so a graph has no cycles and frees itself.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from lucid._base.arrays import Array, cast, copy_into, copy_of, empty_like, sum_over
from lucid._base.axes import broadcast_axes
from lucid._base.modes import modes
from lucid._kernels import Elementwise, Node, empty, owner_of, write_clock, written_since
from lucid._ops.record import Grads, Sliced, Vjp

__all__ = [
    "BackwardError",
    "Node",
    "at_end_of_pass",
    "count_consumers",
    "no_tensor",
    "output_vjp",
    "run_backward",
]

_add = Elementwise("add", lambda a, b: np.asarray(a + b))


class BackwardError(RuntimeError):
    """The gradient of an op could not be computed."""

    def __init__(self, shape: Any, op: Any, reason: str = "") -> None:
        super().__init__(shape, op, reason)
        self.shape, self.op, self.reason = shape, op, reason

    def __str__(self) -> str:
        result = "" if self.shape is None else f" (result of shape {self.shape})"
        return f"backward failed at {self.op}{result}" + (f": {self.reason}" if self.reason else "")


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


def count_consumers(roots: Sequence[Node]) -> dict[Node, int]:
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
        axes = broadcast_axes(node.shape, grad.shape)
        if axes is None:
            raise BackwardError(node.shape, node.name, f"its gradient has shape {grad.shape}")
        grad = sum_over(grad, axes).reshape(node.shape)
    return cast(grad, node.dtype)


def _laid_out_like(data: Array, grad: Array, owned: bool) -> Array:
    """An unshared gradient with no gaps, whose axes are in the memory order of `data`."""
    if owned and grad.flags.c_contiguous and data.flags.c_contiguous:
        return grad
    result = empty_like(data, grad.dtype, grad.shape)
    axes = zip(grad.shape, grad.strides, result.strides, strict=True)
    if owned and all(size == 1 or found == wanted for size, found, wanted in axes):
        return grad
    return copy_into(result, grad)


def _add_in_place(total: Array, grad: Array) -> None:
    if not _add.update(total, grad):
        np.add(total, grad, total)


def _is_unshared(grad: Array, incoming: Any, siblings: Grads) -> bool:
    """Whether a gradient function made this whole buffer for one operand alone."""
    owner = owner_of(grad)
    if owner.size != grad.size or not grad.flags.behaved:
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
            self._add_slice(node, total, grad)
        elif total is None:
            fitted = self.grads[node] = _fitted(grad, node)
            if type(grad) is np.ndarray and owner_of(fitted) is not owner_of(grad):
                self.owned.add(node)
        elif node in self.owned:
            _add_in_place(total, _fitted(grad, node))
        else:
            self.grads[node] = _add(total, _fitted(grad, node))
            self.owned.add(node)

    def _add_slice(self, node: Node, total: Array | None, grad: Sliced) -> None:
        where, values = grad.where, np.asarray(grad.values)
        if total is None:
            keeps_layout = node.edges and values.ndim == len(node.shape)
            model = values if keeps_layout else np.empty(())
            total = copy_into(empty_like(model, node.dtype, node.shape), 0)
        elif node not in self.owned:
            total = copy_of(total)
        self.grads[node] = total
        self.owned.add(node)
        if grad.repeats:
            np.add.at(total, where, cast(values, node.dtype))
            return
        part = np.asarray(total[where])
        _add_in_place(part, cast(values, node.dtype))
        if owner_of(part) is not owner_of(total):
            total[where] = part


def _after_hooks(node: Node, grad: Array) -> Array:
    for hook in node.hooks:
        # A copy, since the buffer may be another node's gradient too and a hook may write to it.
        grad = copy_of(grad)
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
        tensor.grad = _laid_out_like(tensor.data, grad, owned)
    elif np.shape(held) != grad.shape:
        raise ValueError(f"a tensor's .grad must have shape {grad.shape}, got {np.shape(held)}")
    elif type(held) is np.ndarray and held.dtype == grad.dtype and held.flags.writeable:
        _add_in_place(held, grad)
    else:
        total = empty_like(tensor.data, grad.dtype, grad.shape)
        tensor.grad = np.add(held, grad, total, casting="unsafe")


def at_end_of_pass(callback: Callable[[], None]) -> None:
    """From a hook or a listener: call `callback` once, when this backward pass has succeeded."""
    if not modes.passes:
        raise RuntimeError("at_end_of_pass must be called during a backward pass")
    if callback not in modes.passes[-1]:
        modes.passes[-1].append(callback)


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
    callbacks: list[Callable[[], None]] = []
    modes.passes.append(callbacks)
    try:
        reached = _propagate(roots, seeds, retain_graph, retain_grad, targets)
    finally:
        modes.passes.pop()
    for callback in callbacks:
        callback()
    return reached


def _propagate(
    roots: Sequence[Node],
    seeds: Sequence[Array],
    retain_graph: bool,
    retain_grad: bool,
    targets: Collection[Node] | None,
) -> dict[Node, Array]:
    waiting = count_consumers(roots)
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
                    reached[node] = copy_into(empty(grad.shape, grad.dtype), grad)
            elif (tensor := node.tensor()) is not None and tensor._node is node:
                if not edges:
                    _store(tensor, grad, node in owned)
                    for listener in node.listeners:
                        listener()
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
