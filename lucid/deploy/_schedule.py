"""A plan made ready to run: a list of calls on numbered slots, of which each run has its own."""

import functools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._capture.graph import Shape, Value
from lucid._capture.program import check_conditions
from lucid._capture.sizes import Condition, Size, evaluated
from lucid._capture.tracer import sizes_in
from lucid._ops.record import Op
from lucid.deploy._plan import Layer, Node, Plan, axes_in
from lucid.deploy._shortcuts import SHORTCUTS
from lucid.deploy._weights import Weight

__all__ = ["Schedule"]

# A function, what picks its arguments from the slots, the slot or slots for its results, and those
# that are not read again.
_Call = tuple[Callable[..., Any], Callable[[list[Any]], Any], int | list[int], list[int]]
_Shapes = dict[int, Shape]
# The first slots. Those of the inputs and of the formulas on their sizes follow.
_SHAPES, _UNUSED = 0, 1


def _picker(slots: Sequence[int]) -> Callable[[list[Any]], Any]:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def _rule_call(op: Op, count: int, options: dict[str, Any] | None, several: bool) -> Any:
    """The op as a function of its operands. With None, the options come first."""
    rule, needs, as_array = op.rule, (False,) * count, np.asarray

    def with_options(options: dict[str, Any], *operands: object) -> Any:
        out = rule(needs, *operands, **options)[0]
        if type(out) is not tuple:
            return as_array(out)
        return tuple(map(as_array, out)) if several else as_array(out[0])

    if options is None:
        return with_options
    call = functools.partial(with_options, options)
    return SHORTCUTS[op](call, **options) if op in SHORTCUTS else call


def _note_shape(number: int, conditions: list[Condition], shapes: _Shapes, x: Array) -> None:
    shapes[number] = x.shape
    check_conditions(conditions, shapes)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


class Schedule:
    """`run(*inputs)` gives the outputs. It changes nothing here, so threads may share it."""

    def __init__(self, plan: Plan) -> None:
        self._inputs = len(plan.inputs)
        self._numbers = {value: number for number, value in enumerate(plan.values)}
        self._slots = {value: _UNUSED + 1 + number for number, value in enumerate(plan.inputs)}
        self._start: list[Any] = [None] * (_UNUSED + 1 + self._inputs)
        self._early: dict[str, tuple[int, object]] = {}
        self._steps: list[tuple[Callable[..., Any], list[int], int | list[int]]] = []
        self._conditions: dict[int, list[Condition]] = {}
        for each in plan.conditions:
            self._conditions.setdefault(max(each.test.last_value, self._inputs - 1), []).append(
                each
            )
        self._measured = {number for number, _ in axes_in(plan.formulas())}
        for node in plan.nodes:
            self._add(node)
        outputs = list(map(self._slot_of, plan.outputs))
        self._calls, self._pick_outputs = self._with_releases(outputs), _picker(outputs)
        self._slots_for = functools.lru_cache(64)(
            functools.partial(
                _first_slots,
                self._start,
                self._conditions.get(self._inputs - 1, []),
                list(self._early.values()),
            )
        )

    def run(self, *inputs: Array) -> Sequence[Any]:
        slots = self._slots_for(*[x.shape for x in inputs]).copy()
        slots[_SHAPES] = slots[_SHAPES].copy()
        slots[_UNUSED + 1 : _UNUSED + 1 + self._inputs] = inputs
        for function, pick, target, done in self._calls:
            if type(target) is int:
                slots[target] = function(*pick(slots))
            else:
                for slot, out in zip(target, function(*pick(slots)), strict=True):  # type: ignore[arg-type]
                    slots[slot] = out
            for slot in done:
                slots[slot] = None
        return self._pick_outputs(slots)

    def _new_slot(self, content: object = None) -> int:
        self._start.append(content)
        return len(self._start) - 1

    def _slot_of(self, operand: Any) -> int:
        if type(operand) is Value:
            return self._slots[operand]
        if type(operand) is Size:
            return self._formula_slot(operand)
        if type(operand) is Weight:
            operand = operand.form("widened", operand.widened)
        return self._new_slot(_read_only(operand) if isinstance(operand, np.ndarray) else operand)

    def _formula_slot(self, held: object) -> int:
        """Where a size, or options with sizes, will be as numbers."""
        if any(number >= self._inputs for number, _ in axes_in(held)):
            self._steps.append((functools.partial(evaluated, held), [_SHAPES], self._new_slot()))
            return len(self._start) - 1
        if (key := repr(held)) not in self._early:
            self._early[key] = self._new_slot(), held
        return self._early[key][0]

    def _add(self, node: Node) -> None:
        several = len(node.results) > 1
        if isinstance(node.op, Layer):
            function, operands = node.op.build(node.results[0], *node.operands, **node.options)
            sources = list(map(self._slot_of, operands))
        else:
            sources, is_sized = list(map(self._slot_of, node.operands)), sizes_in(node.options)
            function = _rule_call(
                node.op, len(sources), None if is_sized else node.options, several
            )
            sources = [self._formula_slot(node.options), *sources] if is_sized else sources
        targets = [self._slots.setdefault(value, self._new_slot()) for value in node.results]
        self._steps.append((function, sources, targets if several else targets[0]))
        for value in node.results:
            if (number := self._numbers[value]) in self._measured:
                note = functools.partial(_note_shape, number, self._conditions.get(number, []))
                self._steps.append((note, [_SHAPES, self._slots[value]], _UNUSED))

    def _with_releases(self, outputs: list[int]) -> list[_Call]:
        calls: list[_Call] = []
        results, needed = set(self._slots.values()), set(outputs)
        for function, sources, target in reversed(self._steps):
            used = {*sources, *(target if isinstance(target, list) else [target])}
            calls.append((function, _picker(sources), target, sorted(used & results - needed)))
            needed |= used
        return calls[::-1]


def _first_slots(
    start: list[Any], conditions: list[Condition], formulas: list[tuple[int, object]], *given: Shape
) -> list[Any]:
    """The slots before the first call, for inputs of these shapes."""
    slots, shapes = start.copy(), dict(enumerate(given))
    check_conditions(conditions, shapes)
    slots[_SHAPES] = shapes
    for slot, held in formulas:
        slots[slot] = evaluated(held, shapes)
    return slots
