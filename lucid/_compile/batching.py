"""One tall product in place of many with the same weight, where none depends on another."""

from collections import defaultdict
from collections.abc import Sequence

from lucid._compile.nodes import Buffer, Node, View, Writer

__all__ = ["batched", "without_dead_nodes"]

_FEWEST_PRODUCTS = 3


def without_dead_nodes(nodes: Sequence[Node], wanted: set[Buffer]) -> list[Node]:
    """The nodes that the wanted buffers depend on. A lookup stays, since it checks its indices."""
    wanted, alive = set(wanted), []
    for node in reversed(nodes):
        if node.out.buffer in wanted or node.kind == "gather":
            alive.append(node)
            wanted.update([x.buffer for x in node.reads])
    return alive[::-1]


def _split_around(
    nodes: list[Node], group: list[Node]
) -> tuple[list[Node], list[Node], list[Node]]:
    """What can run first, the members of the group that can then run together, and the rest."""
    members, later = set(group), set[Buffer]()
    before, together, after = [], [], []
    for position, node in enumerate(nodes):
        if later and (node.out.buffer in later or any(x.buffer in later for x in node.reads)):
            after.append(node)
            later.update([x.buffer for x in node.writes])
        elif node in members:
            together.append(node)
            later.add(node.out.buffer)
        else:
            before.append(node)
        if node is group[-1]:
            return before, together, after + nodes[position + 1 :]
    raise AssertionError("the group must be among the nodes")


def _tall_product(members: list[Node], moved: dict[Buffer, View]) -> list[Node]:
    """The nodes that stand for the members. `moved` learns where each one's result has gone."""
    writer, first = Writer(), members[0]
    lefts = [node.reads[0] for node in members]
    stacked = View.new((len(members), *lefts[0].shape), any(x.grad for x in lefts))
    out = View.new((len(members), *first.out.shape), first.out.grad is not None)
    for position, (node, left) in enumerate(zip(members, lefts, strict=True)):
        writer.store(stacked.part(0, position, 1).without_axes([0]), "copy", left)
        moved[node.out.buffer] = out.part(0, position, 1)
    product = Node("matmul", writer.as_matrix(out), [writer.as_matrix(stacked), *first.reads[1:]])
    return [*writer.nodes, product]


def _relocated(x: View, moved: dict[Buffer, View]) -> View:
    if (home := moved.get(x.buffer)) is None:
        return x
    return View(home.buffer, home.offset + x.offset, x.shape, x.strides, x.grad and home.grad)


def batched(nodes: list[Node], outputs: list[View]) -> tuple[list[Node], list[View]]:
    """The nodes with their products batched, and the outputs in their new places."""
    groups: dict[object, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.kind == "matmul" and len(node.reads[1].shape) == 2:
            groups[node.out.shape, node.out.grad is None, *node.reads[1:]].append(node)
    for group in groups.values():
        if len(group) < _FEWEST_PRODUCTS:
            continue
        positions = {node: position for position, node in enumerate(nodes)}
        before, together, after = _split_around(nodes, sorted(group, key=positions.__getitem__))
        if len(together) < max(_FEWEST_PRODUCTS, len(group) // 2):
            continue
        moved: dict[Buffer, View] = {}
        nodes = before + _tall_product(together, moved) + after
        for node in after:
            node.operands = [
                _relocated(x, moved) if isinstance(x, View) else x for x in node.operands
            ]
        outputs = [_relocated(x, moved) for x in outputs]
    return nodes, outputs
