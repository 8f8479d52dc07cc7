"""The graph that was recorded for a tensor."""

from contextlib import nullcontext

from lucid._base.checks import check_optional_flag
from lucid._engine import Node, backward_order
from lucid._tensor import Tensor, check_tensor
from lucid.nn import Parameter
from lucid.visual._mermaid import Flowchart

__all__ = ["build_tensor_mermaid_chart"]


def _add(chart: Flowchart, node: Node, is_root: bool) -> str:
    if node.shape is None:
        return chart.node("op", node.name)
    if not node.edges:
        is_weight = isinstance(node.tensor(), Parameter)
        kind, name = ("weights", "Parameter") if is_weight else ("data", "Tensor")
        return chart.node(kind, name, f"{node.shape} {node.dtype}")
    name = "result" if node.position >= 0 else node.name
    return chart.node("result" if is_root else "op", name, str(node.shape))


def _add_graph(chart: Flowchart, root: Node) -> None:
    names = {node: _add(chart, node, node is root) for node in reversed(backward_order([root]))}
    for node, name in names.items():
        for edge in node.edges:
            if edge is not None:
                chart.arrow(names[edge], name)


def build_tensor_mermaid_chart(
    tensor: Tensor, horizontal: bool = False, title: str | None = None
) -> str:
    """Return a flowchart of the recorded ops that lead to `tensor`, with their results' shapes.

    It shows what `backward` visits, so operands that need no gradient are left out.
    """
    tensor = check_tensor("tensor", tensor)
    if not isinstance(title, str | None):
        raise TypeError(f"title must be a string or None, got {type(title).__name__}")
    chart = Flowchart("LR" if check_optional_flag("horizontal", horizontal) else "TB")
    # A frame, since Mermaid's own titles have no way to escape HTML.
    with chart.group(title) if title else nullcontext():
        if tensor._node is None:
            chart.node("data", "Tensor", f"{tensor.shape} {tensor.data.dtype}")
        else:
            _add_graph(chart, tensor._node)
    return chart.text()
