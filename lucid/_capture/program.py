"""A program: what a model does in inference, for inputs of any size. `Tracer` makes one.

- `steps` are in order, and none writes: a write has become a step that makes a changed copy. Steps
  that no output needs are gone. Those on constants alone are still there, for a back end to fold.
- An operand is a `Value`, a Python number, None, or a `Size` that stands for a Python number. A
  `Size` may also be anywhere in the options. `sizes.evaluated` replaces them all.
- A value without a maker has a `constant`, which shares its memory with the model.
- A `Size` reads axes of values by their place in `values`, where the inputs come first. It reads a
  later value only where the data decide (`pad_packed`, a boolean index) or the op has no
  rule in `shape_rules`.
- `shapes` has each value's shape in ints and sizes. `Value.shape` is the example's.
- The program is right for inputs with the example's dtypes and numbers of axes that meet all the
  `conditions`. One can be tested as soon as value `test.last_value` exists. Shapes that an op
  refuses by itself need not have a condition.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lucid._capture.graph import Step, Value
from lucid._capture.recorder import CaptureError
from lucid._capture.sizes import Condition, Number, Shapes, Size, evaluated
from lucid._engine import TensorBase, apply, wrap

__all__ = ["Program", "SizeError", "check_conditions"]


class SizeError(CaptureError, ValueError):
    """The sizes of a call's inputs break a condition of its program."""


def check_conditions(conditions: Sequence[Condition], shapes: Shapes) -> None:
    """Refuse shapes that break one of the conditions."""
    for test, message in conditions:
        try:
            holds = test.evaluate(shapes)
        except (ArithmeticError, ValueError):
            holds = False
        if not holds:
            sizes = [str(axis.evaluate(shapes)) for axis in dict.fromkeys(test.axes())]
            raise SizeError(f"{message}; got {' and '.join(sizes)}")


@dataclass(eq=False, slots=True)
class Program:
    """See the module. `names` are those of the inputs."""

    names: list[str]
    values: list[Value]
    shapes: dict[Value, tuple[int | Size, ...]]
    steps: list[Step]
    results: dict[Step, list[Value]]
    outputs: list[Value | Number]
    conditions: list[Condition]

    @property
    def inputs(self) -> list[Value]:
        return self.values[: len(self.names)]

    def run(self, inputs: Sequence[TensorBase]) -> list[Any]:
        """The outputs, computed op by op. This is the plain reading of a program."""
        held = dict(zip(self.inputs, inputs, strict=True))
        numbers = {value: number for number, value in enumerate(self.values)}
        shapes = {number: x.shape for number, x in enumerate(inputs)}
        last_reader = {x: step for step in self.steps for x in step.operands if type(x) is Value}
        pending = [(each.test.last_value, each) for each in self.conditions]

        def given(x: object) -> Any:
            if isinstance(x, Value):
                return held[x] if x.constant is None else wrap(x.constant)
            return evaluated(x, shapes)

        def check() -> None:
            check_conditions([each for last, each in pending if last in shapes], shapes)
            pending[:] = [(last, each) for last, each in pending if last not in shapes]

        check()
        for step in self.steps:
            assert step.op is not None
            out = apply(step.op, *map(given, step.operands), **given(step.options))
            results = out if type(out) is tuple else (out,)
            for value, tensor in zip(self.results[step], results, strict=True):
                held[value], shapes[numbers[value]] = tensor, tensor.shape
            for x in step.operands:
                if type(x) is Value and last_reader[x] is step and x not in self.outputs:
                    held.pop(x, None)
            check()
        return list(map(given, self.outputs))
