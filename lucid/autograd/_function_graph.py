"""Putting a `Function`'s context into the graph, so that its backward pass can be recorded.

Whatever would leave a part of the second derivative out is refused.
"""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import DeviceArray
from lucid._engine import (
    BackwardError,
    Node,
    TensorBase,
    Watcher,
    attached,
    call_site,
    output_node,
    watching,
)
from lucid._tensor import Tensor
from lucid._tensor.nesting import map_tensors, nested_leaves
from lucid.autograd._function_context import FunctionContext

__all__ = ["context_in_graph", "with_tensors_alone"]

_T = TypeVar("_T")
_NUMERIC = np.ndarray | DeviceArray | float | complex | np.inexact


class _Escapes(Watcher):
    """Notes the first line at which the values of a tensor in the graph leave it."""

    def __init__(self) -> None:
        self.site: str | None = None

    def on_read(self, tensor: TensorBase) -> None:
        if self.site is None and tensor.requires_grad:
            self.site = call_site()


def with_tensors_alone(node: Node, method: str, call: Callable[[], _T]) -> _T:
    """Return `call()`, which runs a method of the node's Function."""
    with watching(escapes := _Escapes()):
        returned = call()
    if escapes.site is not None:
        reason = f"create_graph needs a {method} that computes with tensors alone"
        raise BackwardError(
            None, node.name, f"{reason}, but {escapes.site} takes values out of one"
        )
    return returned


def _bare(value: object) -> object:
    return value.data if isinstance(value, Tensor) else value


def _floats_in(ctx: FunctionContext) -> list[Array | complex]:
    """What the context holds that could depend smoothly on the arguments."""
    held = map(_bare, nested_leaves(vars(ctx)))
    numbers = [x for x in held if isinstance(x, _NUMERIC)]
    return [x for x in numbers if np.asarray(x).dtype.kind in "fc"]  # type: ignore[misc]


def context_in_graph(
    node: Node,
    ctx: FunctionContext,
    outputs: Mapping[int, Array],
    forward: partial[object],
) -> FunctionContext:
    """The context, with each tensor that depends on the arguments in its place in the graph.

    `outputs` has the differentiable results by position. `forward` has been given the arguments.
    """
    places = {id(x): edge for x, edge in zip(node.operands, node.edges, strict=True)}
    places |= {id(x): output_node(node, i, x) for i, x in outputs.items() if id(x) not in places}
    constants = {id(_bare(x)) for x in nested_leaves((forward.args, forward.keywords))}
    tensors = {id(x.data) for x in nested_leaves(vars(ctx)) if isinstance(x, Tensor)}
    floats = _floats_in(ctx)
    if all(id(x) in tensors if places.get(id(x)) else id(x) in constants for x in floats):
        twin = copy.copy(ctx)
        moved = map_tensors(vars(ctx), lambda x: attached(x.data, places.get(id(x.data))))
        vars(twin).update(moved)
        return twin

    # It holds intermediate values, and so `forward` has to be recorded too.
    twin = FunctionContext(ctx.needs_input_grad)
    call = partial(forward.func, twin, *forward.args, **forward.keywords)
    with_tensors_alone(node, "forward", call)
    again = _floats_in(twin)
    if len(again) != len(floats) or not all(
        map(partial(np.array_equal, equal_nan=True), again, floats)
    ):
        reason = "create_graph had to run forward again, which saved other values"
        raise BackwardError(None, node.name, reason)
    return twin
