"""Running steps through `apply`, as the function itself would."""

from collections.abc import Iterable, Set
from typing import Any

from lucid._base.modes import recording
from lucid._capture.graph import Value
from lucid._compile.trace import Traced
from lucid._engine import apply, wrap
from lucid._tensor import Tensor

__all__ = ["Diverged", "Replayed", "Tensors"]

Tensors = dict[Value, Tensor]


class Diverged(Exception):
    """A step's result is not of the shape that it had when it was captured."""


class Replayed:
    """A step that runs by its own rule. Gradients flow along the same operands as before."""

    __slots__ = ("_cut", "_records", "step")

    def __init__(self, step: Traced, tracked: Set[Value]) -> None:
        self.step, self._records = step, any(step.needs)
        pairs = enumerate(zip(step.operands, step.needs, strict=True))
        self._cut = [
            at
            for at, (x, need) in pairs
            if self._records and not need and isinstance(x, Value) and x in tracked
        ]

    @property
    def inputs(self) -> Iterable[Value]:
        return self.step.inputs

    @property
    def results(self) -> Iterable[Value]:
        return self.step.results

    def run(self, tensors: Tensors) -> None:
        step = self.step
        operands: list[Any] = [tensors[x] if type(x) is Value else x for x in step.operands]
        for at in self._cut:
            operands[at] = wrap(operands[at].data)
        mode = recording.set(self._records)
        try:
            out = apply(step.op, *operands, **step.options)
        finally:
            recording.reset(mode)
        for value, result in zip(step.results, out if type(out) is tuple else (out,), strict=True):
            if result.shape != value.shape:
                raise Diverged(
                    f"{step.site} calls {step.op.name}, whose result's shape depends on values"
                )
            tensors[value] = result
