"""From a trace to a plan that shares nothing with the model."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._capture.graph import Value
from lucid._capture.sizes import Condition
from lucid._ops import arithmetic, conv, indexing
from lucid.deploy._fusion import fused, identity
from lucid.deploy._layers import CELL, CONV, EMBEDDING, LINEAR, RECURRENT
from lucid.deploy._lowering import Lowering
from lucid.deploy._plan import Node, Plan, renumbered
from lucid.deploy._trace import Trace
from lucid.deploy._weights import Weight

__all__ = ["plan_of"]

# A filter with fewer values, such as a depthwise one, saves little in int8 and loses the most.
_SHORTEST_INT8_FILTER = 32
_SMALLEST_TABLE = 4096
_PRODUCTS = (LINEAR, RECURRENT, CELL)
_FOLDERS = re.compile(r"(?<=since ).*[/\\](?=[^/\\]+:\d+ )")


def _is_added_table(node: Node, readers: dict[Value, list[Node]]) -> bool:
    """Whether it picks whole rows of a large constant only to add them, as of positions."""
    if node.op is not indexing.getitem and node.op is not indexing.take:
        return False
    table, out = node.operands[0], node.results[0]
    parts = [part for part in node.options["index"] if part is not None]
    parts = parts[:-1] if parts[-1:] == [...] else parts
    return (
        isinstance(table, np.ndarray)
        and table.dtype == np.float32
        and table.size >= _SMALLEST_TABLE
        and table.ndim > 1
        and (parts[-1:] == [slice(None)] or (len(parts) < table.ndim and ... not in parts))
        and out.shape[-1:] == table.shape[-1:]
        and bool(np.abs(table).max() < np.finfo(np.float16).max)
        and out in readers
        and all(
            reader.op is arithmetic.add or (reader.op is LINEAR and reader.operands[0] is not out)
            for reader in readers[out]
        )
    )


def _weight_places(node: Node, readers: dict[Value, list[Node]]) -> list[int]:
    """Which of a node's operands are weights."""
    operands = node.operands
    if node.op is RECURRENT or node.op is CELL:
        first = 5 if node.op is RECURRENT else 3
        return [at for at in range(first, len(operands)) if np.ndim(operands[at]) == 2]
    if node.op is conv.conv_transpose:
        return [1] * (isinstance(operands[1], np.ndarray) and operands[1].dtype == np.float32)
    if node.op is LINEAR or node.op is CONV:
        return [1]
    return [0] * (node.op is EMBEDDING or _is_added_table(node, readers))


class _Constants:
    """Copies of a model's arrays, one for all that view the same values."""

    def __init__(self, weight_format: str) -> None:
        self._format = weight_format
        # With their sources, whose identities hold only while they live.
        self._weights: dict[Hashable, tuple[Weight, Array]] = {}
        self._arrays: dict[Hashable, tuple[Array, Array]] = {}

    def weight(self, values: Array, node: Node) -> Weight:
        if (key := identity(values)) not in self._weights:
            is_filter = node.op is CONV or node.op is conv.conv_transpose
            is_short = is_filter and values[0].size < _SHORTEST_INT8_FILTER
            own_format = "float32" if is_short and self._format == "int8" else self._format
            row_axes = 1 if is_filter else values.ndim - 1
            name = f"the weight of {node.place}"
            weight = Weight.of(name, values, own_format, row_axes, node.op in _PRODUCTS)
            self._weights[key] = weight, values
        return self._weights[key][0]

    def copied(self, operand: Any, may_be_weight: bool) -> Any:
        if not isinstance(operand, np.ndarray):
            return operand
        key = identity(operand)
        if may_be_weight and key in self._weights and operand.dtype == np.float32:
            return self._weights[key][0]
        if key not in self._arrays:
            self._arrays[key] = operand.copy(), operand
        return self._arrays[key][0]


def plan_of(trace: Trace, weight_format: str) -> Plan:
    """Fold and fuse a trace's program, and copy its weights in the format."""
    program = trace.program
    lowered = Lowering(program)
    # In float16, a small factor would make the weights underflow.
    nodes = fused(lowered, folds_factors=weight_format != "float16")
    readers: dict[Value, list[Node]] = {}
    for node in nodes:
        for x in node.operands:
            if type(x) is Value:
                readers.setdefault(x, []).append(node)
    constants = _Constants(weight_format)
    # Products go first, since they ask more of a weight that is tied to a table.
    for node in sorted(nodes, key=lambda node: node.op not in _PRODUCTS):
        for at in _weight_places(node, readers):
            node.operands[at] = constants.weight(node.operands[at], node)

    plan = Plan(trace.arguments, trace.positional, trace.result, program.inputs, nodes, [], [])
    numbers = {value: number for number, value in enumerate(plan.values)}

    def own(held: Any) -> Any:
        return renumbered(held, lambda number: numbers[program.values[number]])

    for node in nodes:
        is_plain = node.op not in (LINEAR, CONV, RECURRENT, CELL)
        node.operands = [constants.copied(x, is_plain) for x in own(node.operands)]
        node.options = own(node.options)
    plan.outputs = [constants.copied(x, False) for x in own(lowered.outputs)]
    # A file should not tell where its model's source lay.
    plan.conditions = [
        Condition(own(test), _FOLDERS.sub("", why)) for test, why in program.conditions
    ]
    for value in plan.values:
        value.maker = None
    return plan
