"""The watcher that makes a `Program` of what a function does."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import ref

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import DeviceArray
from lucid._capture import writes
from lucid._capture.algebra import substituted
from lucid._capture.graph import Step, Value
from lucid._capture.numbers import Assumptions, example_of, formula_of, user_line
from lucid._capture.program import Program
from lucid._capture.recorder import CaptureError
from lucid._capture.shape_rules import DATA_DEPENDENT, result_shapes
from lucid._capture.sizes import Condition, Size, map_leaves
from lucid._engine import TensorBase, Watcher, apply, wrap
from lucid._kernels import owner_of
from lucid._ops import draws, dropout, images, unary, variates
from lucid._ops.record import Effect, Needs, Op, Result, Rule

__all__ = ["RANDOM", "Expansion", "Tracer", "sizes_in"]

# For an op with its operands and options, a function of tensors to trace in its place, or None.
Expansion = Callable[[Op, Sequence[Any], dict[str, Any]], Callable[..., Any] | None]

_MAX_AXES = 6

RANDOM = frozenset(
    [each for topic in (draws, variates) for each in vars(topic).values() if type(each) is Op]
    + [dropout.random_key, dropout.slice_factors, dropout.block_factors]
    + [images.random_angles, images.random_choices, images.random_offsets]
)


def sizes_in(value: object) -> list[Size]:
    """The sizes within operands or options."""
    leaves: list[object] = []
    map_leaves(value, leaves.append)
    return [leaf for leaf in leaves if type(leaf) is Size]


def _check_on_cpu(operands: Sequence[object]) -> None:
    if any(isinstance(x, DeviceArray) for x in operands):
        raise CaptureError("the model and its inputs must be on the CPU, got a tensor on the GPU")


def _if_short(size: object) -> object:
    """Each reshape with a -1 may double a formula, so a long one gives way to the axis itself."""
    return None if type(size) is Size and len(list(size.axes())) > _MAX_AXES else size


@dataclass(eq=False, slots=True)
class _Held:
    """What is known of a living array. For a view, `writes` is its base's count when last used."""

    alive: ref[Array]
    value: Value
    view: writes.View | None = None
    writes: int = 0


class Tracer(Watcher):
    """Call `add_input` for each input, run the function under `watching`, `close`, and `program`.

    `path` gives the path of the module that is running. Within an expansion, a step keeps the name
    of the op that the model applied.
    """

    def __init__(self, path: Callable[[], str], expand: Expansion | None = None) -> None:
        self._path, self._expand = path, expand
        self._assumptions = Assumptions()
        self._held: dict[int, _Held] = {}
        self._names: list[str] = []
        self._values: list[Value] = []
        self._shapes: dict[Value, tuple[Any, ...]] = {}
        self._results: dict[Step, list[Value]] = {}
        self._varying: set[Value] = set()
        self._written_inputs: dict[int, str] = {}
        self._written_constants: list[tuple[ref[Array], Array, str]] = []
        self._outputs: list[Any] = []
        self._inside_an_op, self._outer_name = False, ""

    def add_input(self, name: str, array: Array) -> TensorBase:
        """A copy of an input, whose axes are all free."""
        _check_on_cpu([array])
        array = array.copy("K")
        self._names.append(name)
        step = Step("input", [], [array.shape], 0, "")
        self._varying.add(self._new_value(array, step, [None] * array.ndim))
        return wrap(array)

    def add_outputs(self, outputs: Sequence[object]) -> None:
        """Name the tensors and numbers that the function returned."""
        self._outputs = [
            self._value_of(x.data) if isinstance(x, TensorBase) else formula_of(x) for x in outputs
        ]
        returned = {id(self._base(x.data)) for x in outputs if isinstance(x, TensorBase)}
        for key, site in self._written_inputs.items():
            if key not in returned:
                raise CaptureError(
                    f"{site} writes to an input, which the caller would not see; "
                    "write to a clone(), or return the input"
                )

    def close(self) -> list[str]:
        """Stop tracing sizes, and undo the writes to arrays that outlive the call.

        The result has the lines that made those writes.
        """
        self._assumptions.is_open = False
        self._held.clear()
        if any(alive() is not None for alive, _, _ in self._written_constants):
            gc.collect()
        sites = []
        for alive, before, site in self._written_constants:
            if (array := alive()) is not None:
                array[...] = before
                sites.append(site)
        return sites

    def program(self) -> Program:
        known = self._assumptions.known

        def settled(value: object) -> Any:
            return map_leaves(value, lambda x: substituted(x, known) if type(x) is Size else x)

        def values_in(value: object) -> list[Value]:
            return [self._values[axis.args[0]] for x in sizes_in(value) for axis in x.axes()]

        tests, outputs = self._assumptions.conditions(), settled(self._outputs)
        needed = {x for x in outputs if type(x) is Value} | {*values_in([outputs, *tests])}
        steps = []
        for step, results in reversed(self._results.items()):
            if not needed.isdisjoint(results):
                step.operands, step.options = settled(step.operands), settled(step.options)
                needed.update([x for x in step.operands if type(x) is Value])
                needed.update(values_in([step.operands, step.options]))
                steps.append(step)
        conditions = [
            Condition(test, f"{test.text(self._names)} must hold, since {cause}")
            for test, cause in tests.items()
        ]
        shapes = {value: settled(shape) for value, shape in self._shapes.items()}
        results_of = {step: self._results[step] for step in reversed(steps)}
        return Program(
            self._names, self._values, shapes, steps[::-1], results_of, outputs, conditions
        )

    # What the engine calls

    def on_shape(self, tensor: TensorBase, shape: tuple[int, ...]) -> tuple[int, ...]:
        held = None if self._inside_an_op else self._held.get(id(tensor.data))
        return shape if held is None else self._traced_shape(held.value)

    def on_read(self, tensor: TensorBase) -> None:
        if not self._inside_an_op and self._value_of(tensor.data) in self._varying:
            raise CaptureError(
                f"{user_line()} reads the values of a tensor of shape {tensor.data.shape}, "
                "which would become a constant; compute with ops such as lucid.where"
            )

    def around(self, op: Op, rule: Rule) -> Rule:
        return rule if self._inside_an_op else functools.partial(self._run, op, rule)

    # Values

    def _new_value(self, array: Array, maker: Step | None, shape: Sequence[Any]) -> Value:
        """A size that is None in `shape` is known only once the value exists."""
        value = Value(array.shape, array.dtype, maker, array if maker is None else None)
        own = [Size("axis", (len(self._values), axis)) for axis in range(array.ndim)]
        self._shapes[value] = tuple(
            [a if b is None else b for a, b in zip(own, shape, strict=True)]
        )
        self._values.append(value)
        forget = functools.partial(self._held.pop, id(array))
        self._held[id(array)] = _Held(ref(array, forget), value)
        return value

    def _traced_shape(self, value: Value) -> tuple[Any, ...]:
        return tuple(map(self._assumptions.number, self._shapes[value], value.shape))

    def _base(self, array: Array) -> Array:
        while (view := self._held[id(array)].view) is not None:
            array = view.source
        return array

    def _value_of(self, array: Array) -> Value:
        """The value that the array holds now. One that has not been seen is a constant."""
        held = self._held.get(id(array))
        if held is None:
            return self._new_value(array, None, array.shape)
        if held.view is not None:
            count = self._held[id(self._base(array))].writes
            if held.writes != count:
                held.value, held.writes = self._value_of(held.view.taken_again().data), count
        return held.value

    # Ops

    def _run(self, op: Op, rule: Rule, needs: Needs, *operands: Any, **options: Any) -> Result:
        _check_on_cpu(operands)
        tensors = [wrap(x) if isinstance(x, np.ndarray) else x for x in operands]
        if op.traits & 3 == Effect.WRITES and not options.get("copy"):
            self._note_write(op, tensors, options)
            return self._unseen(rule, needs, operands, options)
        if self._expand is not None and (function := self._expand(op, tensors, options)):
            return self._expanded(op, function, tensors, options), None, ()
        given = [
            self._value_of(x) if isinstance(x, np.ndarray) else formula_of(x) for x in operands
        ]
        out, vjp, saved = self._unseen(rule, needs, operands, options)
        arrays = tuple(map(np.asarray, out if type(out) is tuple else (out,)))
        name, made = self._outer_name or op.name, [x.shape for x in arrays]
        step = Step(name, given, made, 0, self._path(), op, formula_of(options), user_line())
        values = [x for x in given if type(x) is Value]
        varies = op in RANDOM or any(x in self._varying for x in values)
        varies = varies or bool(sizes_in([given, step.options]))
        shapes = self._result_shapes(step, options, varies)
        self._results[step] = []
        for position, (array, shape) in enumerate(zip(arrays, shapes, strict=True)):
            self._results[step].append(value := self._new_value(array, step, shape))
            if varies:
                self._varying.add(value)
            source = operands[0] if values and given[0] is values[0] else array
            if source is not array and owner_of(array) is owner_of(source):
                held = self._held[id(array)]
                held.view = writes.View(source, op, operands[1:], options, position)
                held.writes = self._held[id(self._base(source))].writes
        return arrays if type(out) is tuple else arrays[0], vjp, saved

    def _unseen(self, rule: Rule, needs: Needs, operands: object, options: object) -> Result:
        """Run a rule. A user's `Function` is one step, whatever ops it runs inside."""
        self._inside_an_op = True
        try:
            return rule(needs, *example_of(operands), **example_of(options))
        finally:
            self._inside_an_op = False

    def _result_shapes(self, step: Step, options: dict[str, Any], varies: bool) -> list[Any]:
        assert step.op is not None
        if not varies:
            return step.shapes
        given = [self._traced_shape(x) if type(x) is Value else None for x in step.operands]
        self._assumptions.doing = f"runs {step.name}" + (f" in {step.path}" if step.path else "")
        try:
            shapes = result_shapes(step, given, options)
        finally:
            self._assumptions.doing = ""
        for shape, made in zip(example_of(shapes or []), step.shapes, strict=False):
            assert all(a in (b, None) for a, b in zip(shape, made, strict=True)), step.name
        is_settled = step.op not in DATA_DEPENDENT and not sizes_in(formula_of([given, options]))
        found = map_leaves(formula_of(shapes or []), _if_short)
        return [
            made if is_settled else found[at] if at < len(found) else (None,) * len(made)
            for at, made in enumerate(step.shapes)
        ]

    def _expanded(
        self, op: Op, function: Callable[..., Any], tensors: list[Any], options: dict[str, Any]
    ) -> Array | tuple[Array, ...]:
        outer, self._outer_name = self._outer_name, self._outer_name or op.name
        try:
            out = function(*tensors, **options)
            # The model may write to the results, which must then not be views.
            results = [apply(unary.clone, x).data for x in (out if type(out) is tuple else (out,))]
        except CaptureError as error:
            place = f" in {path}" if (path := self._path()) else ""
            raise CaptureError(f"{op.name}{place} cannot be made of other ops: {error}") from None
        finally:
            self._outer_name = outer
        return tuple(results) if type(out) is tuple else results[0]

    def _note_write(self, op: Op, tensors: list[Any], options: dict[str, Any]) -> None:
        """Record steps that make the changed base, and let its array stand for their result."""
        array, changed = tensors[0].data, writes.changed_copy(op, tensors, options)
        while (view := self._held[id(array)].view) is not None:
            array, changed = view.source, view.written_back(changed)
        held = self._held[id(array)]
        if held.value.constant is not None:
            held.value.constant = array.copy()
            self._written_constants.append((ref(array), held.value.constant, user_line()))
        elif held.value in self._values[: len(self._names)]:
            self._written_inputs[id(array)] = user_line()
        held.value = self._value_of(changed.data)
        held.writes += 1
