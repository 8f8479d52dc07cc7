"""Capturing a function's graph for one set of shapes, and running it again."""

from collections.abc import Callable, Sequence
from typing import Any

from lucid._capture.graph import Graph, Step, Value
from lucid._capture.recorder import Recorder, Values
from lucid._engine import TensorBase, apply, watching, wrap

__all__ = ["capture", "replay"]

Tensors = Sequence[TensorBase]


def capture(
    function: Callable[..., Tensors], inputs: Tensors, recorder: Recorder | None = None
) -> Graph:
    """Run `function(*inputs)`, and return its graph. Without a `recorder`, it is strict."""
    recorder = recorder or Recorder(Values(), strict=True)
    given = [recorder.values.new(x.data, Step("input", [], [x.shape], 0, "")) for x in inputs]
    with watching(recorder):
        outputs = [x.data for x in function(*inputs)]
    return Graph(recorder.root, given, list(map(recorder.value_of, outputs)), recorder.results)


def replay(graph: Graph, inputs: Tensors) -> list[Any]:
    """Apply the steps of a strict capture to other inputs, and return the outputs."""
    tensors: dict[Value, TensorBase] = dict(zip(graph.inputs, inputs, strict=True))

    def tensor_for(value: Value) -> TensorBase:
        if value not in tensors:
            assert value.constant is not None
            tensors[value] = wrap(value.constant)
        return tensors[value]

    for step in graph.root.steps():
        assert step.op is not None
        operands = [tensor_for(x) if isinstance(x, Value) else x for x in step.operands]
        out = apply(step.op, *operands, **step.options)
        tensors.update(zip(graph.results[step], out if type(out) is tuple else (out,), strict=True))
    return list(map(tensor_for, graph.outputs))
