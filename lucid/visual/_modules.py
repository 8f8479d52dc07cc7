"""How data flows through a module."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_choice, check_int, check_optional_flag
from lucid._capture.graph import Call, Graph, Shape, Step
from lucid._tensor import Tensor, as_tensor
from lucid.nn import Module
from lucid.nn._module import check_module
from lucid.nn._trace import InputShape, capture_module, shapes_text, zeros_for
from lucid.visual._mermaid import DIRECTIONS, Flowchart

__all__ = ["build_module_mermaid_chart"]


def _outline(call: Call, module: Module) -> list[object]:
    """What two calls have in common if they differ only in their weights' values."""
    return [
        type(module),
        [parameter.shape for parameter in module.parameters()],
        [(step.name, step.shapes) for step in call.steps()],
    ]


def _operands(call: Call) -> set[Step]:
    """The steps outside a call whose results it reads."""
    own = set(call.steps())
    return {source for step in own for source in step.sources} - own


class _ModuleChart:
    """Draws a graph. Each step belongs to a node, or is left out and hands on its sources."""

    def __init__(
        self,
        module: Module,
        graph: Graph,
        direction: str,
        show_params: bool,
        show_shapes: bool,
        collapse: bool,
    ) -> None:
        self.chart = Flowchart(direction)
        self._root, self._modules = graph.root, dict(module.named_modules())
        self._inputs = [value.maker for value in graph.inputs if value.maker is not None]
        self._outputs = [Step("output", [value], [value.shape], 0, "") for value in graph.outputs]
        self._show_params, self._show_shapes, self._collapse = show_params, show_shapes, collapse
        self._nodes: dict[Step, list[str]] = {}
        self._readers: dict[Step, set[Step]] = {}
        for step in (*graph.root.steps(), *self._outputs):
            for source in step.sources:
                self._readers.setdefault(source, set()).add(step)

    def draw(self, depth: int) -> None:
        root = self._root
        self._ends("data", self._inputs)
        if depth and root.calls:
            self._parts(root, depth)
        else:
            self._call([root], "", 0)
        self._ends("result", self._outputs)

    def _shapes(self, shapes: Sequence[Shape]) -> str:
        return shapes_text(shapes) if self._show_shapes else ""

    def _feeding(self, step: Step) -> list[str]:
        nodes = [node for source in step.sources for node in self._nodes.get(source, ())]
        return list(dict.fromkeys(nodes))

    def _place(self, step: Step, node: str) -> None:
        for source in self._feeding(step):
            self.chart.arrow(source, node)
        self._nodes[step] = [node]

    def _ends(self, kind: str, steps: list[Step]) -> None:
        for position, step in enumerate(steps):
            name = f"{step.name} {position}" if len(steps) > 1 else step.name
            self._place(step, self.chart.node(kind, name, self._shapes(step.shapes)))

    def _op(self, step: Step) -> None:
        # An op is worth a node if it joins paths or computes on one; a reshape is not.
        feeding = self._feeding(step)
        if len(feeding) > 1 or (feeding and step.flops):
            self._place(step, self.chart.node("op", step.name, self._shapes(step.shapes)))
        else:
            self._nodes[step] = feeding

    def _parts(self, parent: Call, depth: int) -> None:
        for part in self._runs(parent):
            if isinstance(part, Step):
                self._op(part)
            else:
                self._call(part, f"{parent.path}.", depth - 1)

    def _runs(self, parent: Call) -> Iterator[Step | list[Call]]:
        """The parts of a call, with the calls in runs that are drawn once."""
        run: list[Call] = []
        for part in parent.parts:
            if run and not (isinstance(part, Call) and self._continues(run, part)):
                yield run
                run = []
            if isinstance(part, Call):
                run.append(part)
            else:
                yield part
        if run:
            yield run

    def _are_alike(self, one: Call, other: Call) -> bool:
        return _outline(one, self._modules[one.path]) == _outline(other, self._modules[other.path])

    def _continues(self, run: list[Call], call: Call) -> bool:
        """Whether the call repeats the run's last on its result, hiding no other connection."""
        if not self._collapse or not self._are_alike(call, run[-1]):
            return False
        last, operands = set(run[-1].steps()), _operands(call)
        readers = {reader for step in last for reader in self._readers.get(step, ())}
        return (
            not operands.isdisjoint(last)
            and operands - last <= _operands(run[0])
            and readers <= last.union(call.steps())
        )

    def _call(self, run: list[Call], prefix: str, depth: int) -> None:
        first, last = run[0], run[-1]
        name = " … ".join(dict.fromkeys(call.path.removeprefix(prefix) for call in (first, last)))
        kind = type(self._modules[first.path]).__name__ + (f" × {len(run)}" if len(run) > 1 else "")
        sizes = {
            id(each): each.size for call in run for each in self._modules[call.path].parameters()
        }
        count = f"{sum(sizes.values()):,} parameters" if self._show_params and sizes else ""
        if depth and first.calls:
            with self.chart.group(", ".join(filter(None, [f"{name} ({kind})", count]))):
                self._parts(first, depth)
        else:
            lines = name, kind, self._shapes(first.output_shapes), count
            node = self.chart.node("weights" if sizes else "layer", *lines)
            for step in first.steps():
                self._place(step, node)
        for drawn, repeated in zip(first.steps(), last.steps(), strict=True):
            self._nodes[repeated] = self._nodes.get(drawn, [])


def _argument(value: object) -> object:
    # A copy, since a module may write to its input.
    is_data = isinstance(value, Tensor | np.ndarray)
    return as_tensor("inputs", value).detach() if is_data else value


def build_module_mermaid_chart(
    module: Module,
    input_shape: InputShape | None = None,
    inputs: Tensor | Array | Sequence[object] | Mapping[str, object] | None = None,
    depth: int = 2,
    direction: str = "LR",
    show_params: bool = False,
    show_shapes: bool = False,
    collapse_repeats: bool = True,
) -> str:
    """Return a flowchart of the paths that data takes through a module, which runs in eval mode.

    It gets zeros of `input_shape` (a list of shapes for several inputs), or `inputs`: a tensor, a
    tuple or list of arguments, or a dict of keyword arguments. Modules are opened down to `depth`
    calls below it, and the ops between them get nodes too. With `collapse_repeats`, a chain of like
    modules is drawn once, with their number. `direction` is "LR", "RL", "TB", "TD" or "BT".
    """
    check_module("module", module)
    depth = check_int("depth", depth, 0)
    check_choice("direction", direction, DIRECTIONS)
    show_params = check_optional_flag("show_params", show_params)
    show_shapes = check_optional_flag("show_shapes", show_shapes)
    collapse_repeats = check_optional_flag("collapse_repeats", collapse_repeats)
    if (input_shape is None) == (inputs is None):
        came = "neither" if inputs is None else "both"
        raise ValueError(f"either input_shape or inputs must be given, got {came}")
    if input_shape is not None:
        graph = capture_module(module, zeros_for(module, input_shape), {})
    elif isinstance(inputs, Mapping):
        graph = capture_module(
            module, (), {name: _argument(value) for name, value in inputs.items()}
        )
    else:
        # A named tuple, such as a packed sequence, is one argument.
        args: Any = inputs if type(inputs) in (tuple, list) else [inputs]
        graph = capture_module(module, [_argument(value) for value in args], {})
    drawing = _ModuleChart(module, graph, direction, show_params, show_shapes, collapse_repeats)
    drawing.draw(depth)
    return drawing.chart.text()
