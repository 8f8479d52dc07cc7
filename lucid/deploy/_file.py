"""A plan as a checkpoint's content, and back. docs/deploying.md describes the format."""

import math
import re
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_room
from lucid._capture.graph import Shape, Step, Value
from lucid._capture.program import check_conditions
from lucid._capture.shape_rules import result_shapes
from lucid._capture.sizes import Condition, Size, evaluated
from lucid.deploy._layout import Layout
from lucid.deploy._plan import Layer, Node, Plan, axes_in, leaf_kinds
from lucid.deploy._vocabulary import NAMES, VOCABULARY
from lucid.deploy._weights import Weight
from lucid.serialization._source import FormatError, check_shape, check_version
from lucid.serialization._values import DTYPES

__all__ = ["content_of", "plan_in"]

FORMAT_VERSION = 1
_MARK = "frozen_model"


def _encoded(x: Any) -> Any:
    """An option, or an operand that is no array. A list is a tuple, and a tuple has a tag."""
    match x:
        case tuple() | list():
            return list(map(_encoded, x))
        case Size():
            return "size", x.to_json()
        case slice():
            return "slice", *_encoded([x.start, x.stop, x.step])
        case np.dtype():
            return "dtype", x.name
        case np.generic():
            return x.item()
        case float():
            return float(x)
    return ("ellipsis",) if x is ... else x


def _decoded(x: Any) -> Any:
    if type(x) is list:
        return tuple(map(_decoded, x))
    match x:
        case None | bool() | int() | float() | complex() | str():
            return x
        case ("size", formula):
            return Size.from_json(formula)
        case ("slice", *ends) if len(ends) == 3:
            return slice(*map(_decoded, ends))
        case ("dtype", str(name)) if name in DTYPES:
            return DTYPES[name]
        case ("ellipsis",):
            return ...
    raise ValueError(f"{x!r:.80} is no value of an option")


def content_of(plan: Plan) -> dict[str, Any]:
    """What to save. It refuses a plan that `plan_in` would."""
    names = {id(value): f"v{number}" for number, value in enumerate(plan.values)}
    constants: list[Array] = []
    weights: list[list[Array | None]] = []

    def operand(x: Any) -> Any:
        if isinstance(x, Weight) and id(x) not in names:
            names[id(x)] = f"w{len(weights)}"
            weights.append([x.stored(), x.scales, x.input_scales, x.centers])
        elif isinstance(x, np.ndarray) and id(x) not in names:
            names[id(x)] = f"c{len(constants)}"
            constants.append(x)
        return names[id(x)] if isinstance(x, Value | Weight | np.ndarray) else _encoded(x)

    def described(values: list[Value]) -> list[object]:
        return [[value.dtype.name, *value.shape] for value in values]

    steps = []
    for node in plan.nodes:
        if node.op not in NAMES:
            raise ValueError(f"a frozen model's file has no op for {node.place}")
        options = {**VOCABULARY[NAMES[node.op]].defaults, **node.options}
        pairs = [[key, _encoded(value)] for key, value in options.items()]
        steps.append(
            [NAMES[node.op], [*map(operand, node.operands)], pairs, described(node.results)]
        )
    content = {
        _MARK: FORMAT_VERSION,
        "arguments": plan.arguments.to_json(),
        "positional": plan.positional,
        "result": plan.result.to_json(),
        "inputs": described(plan.inputs),
        "steps": steps,
        "outputs": list(map(operand, plan.outputs)),
        "conditions": [[test.to_json(), message] for test, message in plan.conditions],
        "constants": constants,
        "weights": weights,
    }
    try:
        plan_in(content)
    except FormatError as error:
        raise ValueError(f"a frozen model's file cannot hold this model: {error}") from None
    return content


def _listed(name: str, items: Any, kind: type | tuple[type, ...] = object) -> list[Any]:
    if type(items) is not list or not all(isinstance(item, kind) for item in items):
        raise ValueError(f"{name} are not a list of what they should be")
    return items


class _Reader:
    """Checks each step against the example's shapes, which the file records. It runs none."""

    def __init__(self, content: dict[str, Any]) -> None:
        self.values: list[Value] = []
        self.shapes: list[Shape] = []
        weights = [
            Weight(*_listed("a weight's arrays", arrays, (np.ndarray, type(None))))
            for arrays in _listed("the weights", content["weights"])
        ]
        constants = _listed("the constants", content["constants"], np.ndarray)
        self._tables: dict[str, list[Any]] = {"v": self.values, "w": weights, "c": constants}

    def new_values(self, descriptions: Any) -> list[Value]:
        made = []
        for name, *sizes in _listed("the values", descriptions, list):
            if name not in DTYPES:
                raise ValueError(f"{name!r:.40} is no dtype")
            shape = check_shape(sizes)
            check_room("a value", shape, math.prod(shape) * DTYPES[name].itemsize)
            made.append(Value(shape, DTYPES[name]))
        self.values += made
        self.shapes += [value.shape for value in made]
        return made

    def example(self, held: Any) -> Any:
        """Operands or options, with the example's numbers for their sizes."""
        for number, axis in axes_in(held):
            if number >= len(self.shapes) or axis >= len(self.shapes[number]):
                raise ValueError(
                    f"a size reads axis {axis} of value {number}, which does not exist"
                )
        return evaluated(held, self.shapes)

    def operand(self, x: Any) -> Any:
        if type(x) is not str:
            if not isinstance(x := _decoded(x), Size | int | float | complex | None):
                raise ValueError(f"{x!r:.80} is no operand")
            return x
        table = self._tables[x[0]] if re.fullmatch("[vwc][0-9]{1,9}", x) else []
        if not table or int(x[1:]) >= len(table):
            raise ValueError(f"the operand {x!r:.40} does not exist")
        return table[int(x[1:])]

    def node(self, name: str, operands: Any, options: Any, results: Any) -> Node:
        if name not in VOCABULARY:
            raise ValueError("this lucid does not know the op; a newer one may")
        op, pattern, kinds, _ = VOCABULARY[name]
        operands = list(map(self.operand, _listed("the operands", operands)))
        options = {key: _decoded(value) for key, value in _listed("the options", options, list)}
        given, numbers = self.example(operands), self.example(options)
        letters = ["-" if x is None else "a" if hasattr(x, "shape") else "n" for x in given]
        if not re.fullmatch(pattern, "".join(letters)):
            raise ValueError("the op does not take such operands")
        if options.keys() != kinds.keys():
            raise ValueError(f"the options must be {list(kinds)}, got {list(options)!r:.200}")
        for key, is_valid in kinds.items():
            if not is_valid(numbers[key]):
                raise ValueError(f"{key} cannot be {numbers[key]!r:.80}")
        if isinstance(op, Layer) and numbers != options:
            raise ValueError("the op takes no sizes")
        node = Node(op, operands, options, self.new_values(results), name)
        _check_results(node, given, numbers)
        return node


def _check_results(node: Node, operands: list[Any], options: dict[str, Any]) -> None:
    recorded = [value.shape for value in node.results]
    if not recorded:
        raise ValueError("it has no result")
    if isinstance(node.op, Layer):
        expected: list[Shape] | None = node.op.shapes(*operands, **options)
        if len(recorded) != len(expected or ()):
            raise ValueError(f"it cannot have {len(recorded)} results")
        if any(value.dtype != np.float32 for value in node.results):
            raise ValueError("its results must be float32")
    else:
        values = [Value(x.shape, x.dtype) if hasattr(x, "shape") else x for x in operands]
        step = Step(node.place, values, recorded, 0, "", node.op)
        expected = result_shapes(step, [getattr(x, "shape", None) for x in operands], options)
    for shape, found in zip(expected or (), recorded, strict=False):
        if len(shape) != len(found) or any(
            a not in (b, None) for a, b in zip(shape, found, strict=True)
        ):
            raise ValueError(f"a result must have shape {tuple(shape)!r:.200}, got {found}")


def _plan(content: dict[str, Any], where: list[str]) -> Plan:
    """`where` follows what is being read."""
    reader, nodes = _Reader(content), []
    inputs = reader.new_values(content["inputs"])
    for number, (name, *rest) in enumerate(_listed("the steps", content["steps"], list)):
        where[0] = f"step {number} ({name!s:.40})"
        nodes.append(reader.node(name, *rest))
    where[0] = "its inputs and outputs"
    outputs = list(map(reader.operand, _listed("the outputs", content["outputs"])))
    arguments, result = Layout.from_json(content["arguments"]), Layout.from_json(content["result"])
    positional = content["positional"]
    if not (
        arguments.kind == "dict"
        and arguments == arguments.with_whole_packs()
        and "number" not in leaf_kinds(arguments)
        and all(type(key) is str for key in arguments.keys)
        and type(positional) is int
        and 0 <= positional <= len(arguments.keys)
        and len(arguments.names()) == len(inputs)
        and [kind != "number" for kind in leaf_kinds(result)]
        == [isinstance(x, Value | np.ndarray) for x in reader.example(outputs)]
    ):
        raise ValueError("they do not fit their layouts")
    where[0] = "its conditions"
    conditions = [
        Condition(Size.from_json(test), str(message))
        for test, message in _listed("the conditions", content["conditions"], list)
    ]
    if not all(any(axes_in(test)) and reader.example(test) for test, _ in conditions):
        check_conditions(conditions, reader.shapes)
        raise ValueError("one reads no size")
    return Plan(arguments, positional, result, inputs, nodes, outputs, conditions)


def plan_in(content: object) -> Plan:
    """The plan that a file holds. It raises FormatError unless all its parts fit together."""
    if not isinstance(content, dict) or _MARK not in content:
        raise FormatError("it holds no frozen model; a checkpoint opens with lucid.load")
    check_version(content[_MARK], FORMAT_VERSION)
    where = ["its weights and inputs"]
    try:
        return _plan(content, where)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise FormatError(f"it is inconsistent in {where[0]}: {error!s:.300}") from error
