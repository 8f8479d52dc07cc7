"""Capturing a function's graph, running it again, and finding the sizes that it has fixed."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._capture.graph import Graph, Step, Value
from lucid._capture.recorder import CaptureError, Recorder, Values
from lucid._engine import TensorBase, apply, watching, wrap

__all__ = ["capture", "check_free", "replay"]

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


def _fixed_parts(step: Step) -> list[Array | complex | None]:
    """What a step holds that is not computed from the inputs."""
    return [x.constant if isinstance(x, Value) else x for x in step.operands]


def _are_alike(one: Step, other: Step) -> bool:
    if (one.op, one.options, len(one.operands)) != (other.op, other.options, len(other.operands)):
        return False
    return all(
        a is b or (a is not None and b is not None and np.array_equal(a, b, equal_nan=True))
        for a, b in zip(_fixed_parts(one), _fixed_parts(other), strict=True)
    )


def check_free(graph: Graph, function: Callable[..., Tensors], other_inputs: Tensors) -> None:
    """Refuse a graph that does not hold for inputs whose free axes have other sizes.

    Python reads a size as a plain integer, so it shows only in a second capture: as an option, a
    constant or a number of steps that differs.
    """
    other = capture(function, other_inputs)
    for one, twin in zip_longest(graph.root.steps(), other.root.steps()):
        if one is None or twin is None or not _are_alike(one, twin):
            step = one or twin
            raise CaptureError(
                f"{step.name} at {step.site} has taken the size of a free axis as a constant; "
                "use -1 in shapes, and zeros_like and its kin for new tensors"
            )
