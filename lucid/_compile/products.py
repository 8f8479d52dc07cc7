"""Products and lookups as instructions: every view ranges over the lines, then k, then n."""

import math
from collections import Counter
from collections.abc import Sequence

from lucid._compile.nodes import Buffer, Ints, Node, Place, View

__all__ = ["BY_COLUMNS", "as_instructions"]

# As in csrc/kernels/program.h.
_WIDEST_PANEL = 64
_DESCENDING, BY_COLUMNS = 1, 2
# Threads that share the rows each read the whole weight. They share its columns instead, and meet
# after every product, if it has this many values for each row of the batch.
_WEIGHT_PER_ROW = 24_000


def _over(x: View, shape: Ints, strides: Ints) -> View:
    return View(x.buffer, x.offset, shape, strides)


def _factors(shape: Ints, out: View, a: View, b: View, *bias: View) -> list[View]:
    shared = b.strides[:-2] or (0,) * (len(shape) - 3)
    return [
        _over(out, shape, (*out.strides[:-1], 0, out.strides[-1])),
        _over(a, shape, (*a.strides, 0)),
        _over(b, shape, (*shared, 0, *b.strides[-2:])),
        *[x.broadcast(shape) for x in bias],
    ]


def _lookup(node: Node) -> Node:
    table, lines = node.out, node.reads[0]
    if node.kind == "gather":
        table, lines = lines, table
    shape, rows = (*lines.shape[:-1], *table.shape), node.reads[1]
    table, lines = table.broadcast(shape), _over(lines, shape, (*lines.strides[:-1], 0, 1))
    out, source = (lines, table) if node.kind == "gather" else (table, lines)
    operands = source, _over(rows, shape, (*rows.strides, 0, 0))
    return Node(node.kind, out, [*operands], adds=node.adds, option=node.option)


def as_instructions(nodes: Sequence[Node]) -> list[Node]:
    """The nodes with no "matmul". A matrix that serves several products is packed once."""
    uses = Counter([node.reads[1][:4] for node in nodes if node.kind == "matmul"])
    packed: dict[Place, View] = {}
    result = []
    for node in nodes:
        if node.kind != "matmul":
            result.append(_lookup(node) if node.kind in ("gather", "scatter") else node)
            continue
        out, (a, b, *bias) = node.out, node.reads
        depth, cols = b.shape[-2:]
        kind, option = "product", 0
        if len(b.shape) == 2:
            flat_out, flat_a = out.as_matrix(), a.as_matrix()
            is_repeated = b[:4] in packed or uses[b[:4]] > 1
            if flat_out and flat_a and not (is_repeated and a.is_contiguous_along(-1)):
                out, a = flat_out, flat_a
            else:
                if b[:4] not in packed:
                    room = Buffer(depth * math.ceil(cols / _WIDEST_PANEL) * _WIDEST_PANEL)
                    packed[b[:4]] = View(room, 0, b.shape, (0, 0))
                    result.append(Node("pack", packed[b[:4]], [b]))
                uses[b[:4]] -= 1
                # Going back and forth, each product starts on the panels that are still in cache.
                kind, option, b = "packed_product", uses[b[:4]] % 2 * _DESCENDING, packed[b[:4]]
                if depth * cols > _WEIGHT_PER_ROW * (math.prod(a.shape[:-1]) + 1):
                    option |= BY_COLUMNS
        first, *others = _factors((*a.shape, cols), out, a, b, *bias)
        result.append(Node(kind, first, [*others], adds=node.adds, option=option))
    return result
