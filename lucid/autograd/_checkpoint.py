"""Computing activations again in the backward pass, in place of keeping them."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from lucid._base.arrays import Array
from lucid._base.generator import Draws
from lucid._base.modes import enable_grad, grad_enabled, modes
from lucid._engine import BackwardError, Custom, Node, attached, run_backward
from lucid._ops.record import EVERY_OPERAND, Grads, Needs, Result, moves_only
from lucid._tensor import Tensor
from lucid._tensor.nesting import map_tensors, nested_tensors
from lucid.autograd._recorded_pass import gradients_behind

_T = TypeVar("_T")


def checkpoint(function: Callable[..., _T], *args: object, **kwargs: object) -> _T:
    """Return `function(*args, **kwargs)`, and keep only the arguments for the backward pass.

    That pass calls the function again, with the same random draws, and without moving running
    statistics. Gradients reach the arguments and whatever else the function uses, such as weights.
    """
    if not callable(function):
        raise TypeError(f"function must be callable, got {type(function).__name__}")
    if not grad_enabled():
        return function(*args, **kwargs)
    return _Segment(function, (args, kwargs)).run()


def _snapshots(arguments: _T) -> _T:
    """The arguments as they are now, whatever is written to them while recording."""
    twins: dict[int, Tensor] = {}
    return map_tensors(arguments, lambda x: twins.setdefault(id(x), x._snapshot()))


def _older_nodes(roots: Sequence[Node], start: int, known: Collection[Node] = ()) -> list[Node]:
    """Where the graph behind the roots meets a leaf, a node made before `start` or a known one."""
    found, seen, pending = [], set(roots), list(dict.fromkeys(roots))
    while pending:
        node = pending.pop()
        if node.serial < start or not node.edges or node in known:
            found.append(node)
            continue
        for edge in node.edges:
            if edge is not None and edge not in seen:
                seen.add(edge)
                pending.append(edge)
    return found


class _Segment(Custom):
    """One node that stands for all that a function recorded."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, Any]) -> None:
        self._function, self._arguments = function, _snapshots(arguments)
        self._draws = Draws()

    def run(self) -> Any:
        start = Node().serial
        args, kwargs = _snapshots(self._arguments)
        returned = self._draws.first(lambda: self._function(*args, **kwargs))
        tensors = nested_tensors(returned)
        self._are_new = [x._node is not None and x._node.serial > start for x in tensors]
        outputs = self._recorded(tensors)
        if not outputs:
            return returned
        self._sources = _older_nodes([x._root("checkpoint") for x in outputs], start)
        self._results = tuple([x._pinned() for x in outputs])
        self._layouts = [(x.shape, x.dtype) for x in self._results]
        blank = self._results[0]
        operands = [attached(blank, source) for source in self._sources]
        relayed = iter(self.apply("checkpoint", *operands, cost=moves_only, ignores=EVERY_OPERAND))
        are_new = iter(self._are_new)
        return map_tensors(returned, lambda x: next(relayed) if next(are_new) else x)

    def _recorded(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [x for x, is_new in zip(tensors, self._are_new, strict=False) if is_new]

    def forward(self, needs: Needs, operands: tuple[Any, ...]) -> Result:
        results, self._results = self._results, ()
        read = [*nested_tensors(self._arguments), *[source.tensor() for source in self._sources]]
        return results, self._backward, tuple([x._pinned() for x in read if x is not None])

    def _again(self) -> list[Tensor]:
        args, kwargs = _snapshots(self._arguments)
        start = Node().serial
        outer, modes.recomputing = modes.recomputing, True
        try:
            with enable_grad():
                returned = self._draws.again(lambda: self._function(*args, **kwargs))
        finally:
            modes.recomputing = outer
        outputs, sources = self._recorded(nested_tensors(returned)), set(self._sources)
        roots = [x._node for x in outputs if x._node is not None]
        if [(x.shape, x.data.dtype) for x in outputs if x.requires_grad] != self._layouts or (
            any(x not in sources and x.serial < start for x in _older_nodes(roots, 0, sources))
        ):
            reason = "the function did something else when it was called again"
            raise BackwardError(None, "checkpoint", reason)
        return outputs

    def _backward(self, grads: list[Array | None]) -> Grads:
        pairs = [
            (x, grad) for x, grad in zip(self._again(), grads, strict=True) if grad is not None
        ]
        roots, sources = [x._root("checkpoint") for x, _ in pairs], set(self._sources)
        # Retained, since the function may have kept a part of the graph from its first call.
        reached = run_backward(
            roots, [grad for _, grad in pairs], retain_graph=True, targets=sources, boundary=sources
        )
        return [reached.get(source) for source in self._sources]

    def backward_with_tensors(
        self, node: Node, needs: Needs, grads: list[Any]
    ) -> list[Tensor | None]:
        return gradients_behind(self._again(), grads, node, needs)
