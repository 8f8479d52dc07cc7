"""One call's graph, with all that repeating the call takes, or the reason why it cannot be."""

from __future__ import annotations

import gc
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any
from weakref import ref

import numpy as np

from lucid._base.arrays import Array
from lucid._base.generator import generator
from lucid._capture.graph import Step, Value
from lucid._capture.recorder import CaptureError, Recorder, Values
from lucid._compile.bytecode import takes_layout_only
from lucid._compile.survey import Survey
from lucid._compile.template import Template
from lucid._engine import Node, TensorBase, call_site
from lucid._kernels import owner_of
from lucid._ops import aliasing, embedding, indexing
from lucid._ops.record import Effect, Needs, Op, Result, Rule
from lucid._tensor import Tensor

__all__ = ["READS_VALUES", "Role", "Trace", "Traced", "Tracer"]

# Ops whose results have a shape that depends on the values of all operands, or of the integers.
_SHAPED_BY_VALUES = frozenset(("nonzero", "unique", "nms"))
_SHAPED_BY_INTEGERS = frozenset(("bincount", "pack_padded", "pad_packed", "unpack_list"))

# The library's modules that take a tensor's array only to look at its layout, or for a check that
# an op repeats. Any other might make a constant of the values.
_BLIND_TO_VALUES = re.compile(
    r"lucid\.(_(?!tensor\.ranking)|torch(?!\._sparse)|linalg|einops|special|distributions\._numerics"
    r"|nn\.(_packed|_fusion|_trace)"
    r"|nn\.functional\._(dropout|embedding|image_norm))"
)

READS_VALUES = "reads the values of a tensor"
_READS_INSIDE = "calls a function that looks at the values of a tensor"

_QUICKLY_HASHED = 1 << 18

_OUT_OF_PLACE = {written: op for op, written in aliasing.in_place.items()}


class Role(Enum):
    COMPUTES = auto()
    # Its results share the memory of an operand.
    VIEWS = auto()
    WRITES = auto()
    DRAWS = auto()


@dataclass(eq=False, slots=True)
class Traced:
    """A step. `needs` tells along which operands a gradient flows."""

    op: Op
    operands: list[Value | complex | None]
    options: dict[str, Any]
    results: list[Value]
    needs: tuple[bool, ...]
    role: Role
    site: str

    @property
    def inputs(self) -> list[Value]:
        return [x for x in self.operands if isinstance(x, Value)]


@dataclass(eq=False)
class Trace:
    """`inputs` stand for the tensors that the caller has found, and then for those in `held`.

    `fresh` constants are written to or handed out, so each call gets a copy. `template` is the
    function's result, with a blank for each of `outputs`.
    """

    steps: list[Traced] = field(default_factory=list)
    inputs: list[Value] = field(default_factory=list)
    held: list[Tensor] = field(default_factory=list)
    constants: dict[Value, Array] = field(default_factory=dict)
    fresh: dict[Value, Array] = field(default_factory=dict)
    outputs: list[tuple[Value, bool]] = field(default_factory=list)
    template: Template = field(init=False)
    # The values that require a gradient, and the strides of all.
    tracked: set[Value] = field(default_factory=set)
    strides: dict[Value, tuple[int, ...]] = field(default_factory=dict)


def _generator_state() -> object:
    """With the generator itself, since a seed may make another that has the same state."""
    return (numbers := generator()), numbers.bit_generator.state


class Tracer(Recorder):
    """Watches an ordinary call. What it cannot repeat is its `refusal`, or if `raises` an error."""

    follows_all_writes = False

    def __init__(self, tensors: Sequence[Tensor], *, raises: bool) -> None:
        super().__init__(Values(), strict=True)
        self.trace, self.raises = Trace(), raises
        self.refusal: str | None = None
        self._given = [(x, x.data, x._node) for x in tensors]
        self._operands: list[object] = []
        self._strangers: dict[Value, ref[Tensor]] = {}
        self._bases: dict[Value, Value] = {}
        self._memories: dict[int, ref[Array]] = {}
        # What the library has read of values that no argument has a part in, and where.
        self._inspected: list[tuple[Value, str]] = []
        self._viewed: set[Value] = set()
        self._varying: set[Value] = set()
        # A hash of each constant's first values, and the computed tensors that ops have read.
        self._digests: dict[Value, int] = {}
        self._computed: dict[Value, ref[Tensor]] = {}
        self._draws = _generator_state()
        # A node's serial number lies between that of its step and that of the next.
        self._serials = [Node().serial]
        self._positions: dict[Value, int] = {}
        self._ambiguous = False
        nodes: dict[Value, object] = {}
        for _, array, node in self._given:
            value = self.values.get(array) or self.values.new(array)
            self._ambiguous |= nodes.setdefault(value, node) is not node
            self._note(value, array, node is not None)
            self.trace.inputs.append(value)
        self._varying.update(nodes)

    def refuse(self, reason: str, site: str | None = None) -> None:
        if self.refusal is None:
            self.refusal = f"{site or call_site()} {reason}"
        if self.raises:
            raise CaptureError(self.refusal)

    def on_read(self, tensor: TensorBase) -> None:
        self.refuse(READS_VALUES)

    def on_data(self, tensor: TensorBase) -> None:
        frame = sys._getframe(1)
        if self.refusal is not None or _BLIND_TO_VALUES.match(frame.f_globals["__name__"]):
            return
        if not takes_layout_only(frame.f_code, frame.f_lasti):
            if tensor.is_gpu() or (value := self._meet(tensor, tensor.data)) in self._varying:  # type: ignore[attr-defined]
                return self.refuse(_READS_INSIDE)
            self._inspected.append((value, call_site()))

    def on_action(self, action: str) -> None:
        self.refuse(action)

    def on_operands(self, operands: list[object]) -> None:
        self._operands = operands

    def around(self, op: Op, rule: Rule) -> Rule:
        given, self._operands = self._operands, []
        if self.refusal is not None:
            return rule
        noted = super().around(op, rule)

        def traced(needs: Needs, *arrays: Any, **options: object) -> Result:
            self._check_call(op, given, needs, arrays, options)
            if self.refusal is not None:
                return rule(needs, *arrays, **options)
            try:
                out, vjp, saved = noted(needs, *arrays, **options)
            except (ValueError, IndexError, ArithmeticError):
                self.refusal = f"{call_site()} catches an error, which other values may not cause"
                raise
            results = out if isinstance(out, tuple) else (out,)
            step = self.current.parts[-1]
            assert isinstance(step, Step)
            self._add(op, step, tuple(needs), arrays, results, vjp is not None)
            return out, vjp, saved

        return traced

    def _note(self, value: Value, array: Array, tracked: bool) -> None:
        self.trace.strides[value] = array.strides
        if tracked:
            self.trace.tracked.add(value)

    def _meet(self, tensor: object, array: Array) -> Value:
        """The value of an operand or a result. A stranger is neither given nor computed."""
        value = self.value_of(array)
        if value.constant is not None and value not in self.trace.strides:
            self._note(value, array, isinstance(tensor, Tensor) and tensor.requires_grad)
            self.trace.constants[value], self._digests[value] = array, hash(array.tobytes())
            if (memory := self._memories.get(id(owner_of(array)))) and memory() is not None:
                self.refuse("uses the memory of a tensor as an array")
            if isinstance(tensor, Tensor):
                self._strangers[value] = ref(tensor)
            return value
        if value in self._digests and array.nbytes <= _QUICKLY_HASHED:
            self._check_constant(value)
        if value.maker is not None and isinstance(tensor, Tensor):
            self._computed[value] = ref(tensor)
        if isinstance(tensor, Tensor) and tensor.requires_grad:
            is_known = value in self.trace.tracked and self._is_own_node(value, tensor)
            if not is_known:
                self.refuse("uses a tensor that was made to require a gradient during the call")
        return value

    def _check_constant(self, value: Value, site: str | None = None) -> None:
        array = self.trace.constants[value]
        if value not in self.trace.fresh and hash(array.tobytes()) != self._digests[value]:
            self.refuse("changes an array after an op has read it", site)

    def has_left_tensors(self, result: object) -> bool:
        """Whether something but the result still holds a tensor that depends on the call."""

        def are_left() -> bool:
            alive = [each() for value, each in self._computed.items() if value in self._varying]
            return any(x is not None and id(x) not in handed_out for x in alive)

        outputs = Survey(result, of_arguments=True).tensors
        handed_out = {id(x) for output in outputs for x in (output, output._holder)}
        if are_left():
            gc.collect()
        return are_left()

    def _is_own_node(self, value: Value, tensor: Tensor) -> bool:
        """Whether the tensor's gradient goes to the step that made its array."""
        node = tensor._root("compile")
        if node.op is embedding.limit_norms:
            return True
        if value not in self._positions:
            return node.serial < self._serials[0]
        at = self._positions[value]
        start, *end = self._serials[at : at + 2]
        return bool(node.edges) and start < node.serial and all(node.serial < x for x in end)

    def _check_call(
        self, op: Op, given: list[object], needs: Needs, arrays: Sequence[Any], options: dict
    ) -> None:
        if "custom" in options:
            return self.refuse(f"calls {op.name}, which runs Python of its own")
        if _generator_state() != self._draws:
            return self.refuse("comes after a use of the generator outside the ops")
        if not all(
            x is None or isinstance(x, np.ndarray | np.generic | int | float | complex)
            for x in arrays
        ):
            return self.refuse("uses a tensor that is not on the CPU")
        pairs = zip(given, arrays, strict=True)
        values = [self._meet(*pair) for pair in pairs if isinstance(pair[1], np.ndarray)]
        kinds = {x.dtype.kind for x in values if x in self._varying}
        if (
            (op.name in _SHAPED_BY_VALUES and kinds)
            or ((op.name in _SHAPED_BY_INTEGERS or options.get("classes") == -1) and "i" in kinds)
            or (
                op is indexing.take
                and any(x.dtype.kind == "b" and x in self._varying for x in values[1:])
            )
        ):
            return self.refuse(f"calls {op.name}, whose result's shape depends on values")
        if op.traits & 3 == Effect.WRITES and not options.get("copy"):
            self._keep_fresh(values[0])
        return None

    def _keep_fresh(self, value: Value) -> None:
        base = self._bases.get(value, value)
        if base.constant is not None and base not in self.trace.fresh:
            self.trace.fresh[base] = base.constant.copy("K")

    def _add(
        self,
        op: Op,
        step: Step,
        needs: tuple[bool, ...],
        arrays: Sequence[Any],
        results: Sequence[Array],
        differentiable: bool,
    ) -> None:
        made = self.results[step]
        traced = Traced(op, step.operands, step.options, made, needs, Role.COMPUTES, step.site)
        self.trace.steps.append(traced)
        self._positions.update(dict.fromkeys(made, len(self._serials)))
        self._serials.append(Node().serial)
        for value, array in zip(made, results, strict=True):
            self._note(value, array, differentiable and any(needs) and array.dtype.kind in "fc")
        if (draws := _generator_state()) != self._draws:
            self._draws, traced.role = draws, Role.DRAWS
        if traced.role is Role.DRAWS or not self._varying.isdisjoint(traced.inputs):
            self._varying.update(made)
        if op.traits & 3 == Effect.WRITES and not step.options.get("copy"):
            if self._rewrite_out_of_place(traced):
                return
            traced.role, target = Role.WRITES, traced.inputs[0]
            self._varying.update((target, self._bases.get(target, target)))
            if results[0] is arrays[0]:  # Tensors of that array keep their place in the graph.
                self.values.assign(arrays[0], target)
        owners = {
            id(owner_of(array)): value
            for array, value in zip(arrays, step.operands, strict=True)
            if isinstance(value, Value)
        }
        for value, array in zip(made, results, strict=True):
            owner = owner_of(array)
            if (source := owners.get(id(owner))) is not None:
                self._bases[value] = self._bases.get(source, source)
                self._viewed.add(source)
                traced.role = Role.VIEWS if traced.role is Role.COMPUTES else traced.role
            else:
                self._memories[id(owner)] = ref(owner)

    def _rewrite_out_of_place(self, step: Traced) -> bool:
        """Make a write that nothing else can see an ordinary op, which need not keep its turn."""
        target = step.inputs[0]
        is_shared = target.maker is None or target in self._bases or target in self._viewed
        if is_shared or target in self.trace.tracked or len(step.operands) != 2:
            return False
        if target.dtype.kind != "f" or any(x.dtype != target.dtype for x in step.inputs):
            return False
        if step.op in _OUT_OF_PLACE:
            step.op = _OUT_OF_PLACE[step.op]
        elif step.op in (indexing.setitem, aliasing.write):
            step.op = indexing.setitem
            step.options = {"index": step.options.get("index", (...,)), "copy": True}
        else:
            return False
        return True

    def finish(self, result: object, arrays: Sequence[Array], site: str) -> Trace | None:
        """The trace, unless it is refused. `arrays` are those that users may change."""
        if self.refusal is not None:
            return None
        trace = self.trace
        trace.template, outputs = Template.of(result)
        if trace.template.obstacle:
            self.refuse(trace.template.obstacle, site)
        for value in self._digests:
            self._check_constant(value, site)
        if self._ambiguous:
            self.refuse("gets two tensors of one array, of which one requires a gradient", site)
        if any(x.data is not array or x._node is not node for x, array, node in self._given):
            self.refuse("changes the graph of an argument or a parameter in place", site)
        if _generator_state() != self._draws:
            self.refuse("uses the generator outside the ops", site)
        if self.refusal is not None:
            return None
        for output in outputs:
            has_notes = type(output) is not Tensor or any(x[0] != "_" for x in vars(output))
            if has_notes and self.value_of(output.data) not in trace.inputs:
                self.refuse("returns a tensor that has attributes of its own", site)
            trace.outputs.append((value := self._meet(output, output.data), output.requires_grad))
            if self._bases.get(value, value) not in trace.tracked:
                self._keep_fresh(value)
        self._sort_out_strangers({self._bases.get(x, x) for x, _ in trace.outputs}, arrays, site)
        self._check_inspected()
        return trace if self.refusal is None else None

    def _check_inspected(self) -> None:
        """Refuse the reads of what has since turned out to depend on someone's state."""
        varying = set(self.trace.inputs)
        for step in self.trace.steps if self._inspected else ():
            if not varying.isdisjoint(step.inputs):
                varying.update(step.results)
                if step.role is Role.WRITES:
                    varying.update((target := step.inputs[0], self._bases.get(target, target)))
        for value, site in self._inspected:
            if value in varying or self._bases.get(value) in varying:
                self.refuse(_READS_INSIDE, site)

    def _sort_out_strangers(self, returned: set[Value], arrays: Sequence[Array], site: str) -> None:
        """A tensor that outlives the call is someone's state, and the others are constants."""
        trace = self.trace
        of_tensors = {id(owner_of(array)) for _, array, _ in self._given}
        of_users = {id(owner_of(array)) for array in arrays}
        for value, array in list(trace.constants.items()):
            tensor = self._strangers[value]() if value in self._strangers else None
            if tensor is not None and (value in trace.tracked or value not in returned):
                if tensor.data is not array:
                    if value in trace.fresh or value in trace.tracked:
                        self.refuse("changes the graph of a tensor from outside in place", site)
                    continue
                trace.inputs.append(value)
                trace.held.append(tensor)
                trace.fresh.pop(value, None)
            elif value in trace.tracked:
                self.refuse("makes a tensor that requires a gradient", site)
            elif id(owner_of(array)) in of_tensors:
                self.refuse("uses the memory of a tensor as an array", site)
            elif value not in trace.fresh:
                trace.constants[value] = (
                    array.copy("K") if id(owner_of(array)) in of_users else array
                )
                continue
            del trace.constants[value]
            value.constant = None
