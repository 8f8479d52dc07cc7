"""An ONNX graph under construction, and the wires between its nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from lucid._base.arrays import Array
from lucid._capture.sizes import WHOLE, Number, Size

__all__ = [
    "BOOL",
    "INT64",
    "DType",
    "Graph",
    "Shape",
    "Wire",
    "floor_quotient",
    "remainder",
    "type_of",
]

DType = np.dtype[Any]
Shape = tuple[Any, ...]

BOOL, INT64, _FLOAT64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)

# Runtimes pack and quantize only weights that lie in the file in their final form.
_FOLDED: dict[str, Callable[..., Array]] = {
    "Cast": lambda x, to: x.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda x, picks, axis=0: x.take(picks, axis),
    "MatMul": np.matmul,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}
_TESTS = frozenset(("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"))
_COUNTS = frozenset(("Shape", "NonZero", "ArgMax", "ArgMin"))
_SIZE_NODES = {
    **{op: op.capitalize() for op in ("add", "mul", "min", "max", "div", "pow")},
    **{op: op.capitalize() for op in (*WHOLE, "sqrt", "log", "exp")},
    **{"eq": "Equal", "lt": "Less", "le": "LessOrEqual"},
}


def type_of(dtype: DType) -> int:
    if dtype.kind == "c":
        raise NotImplementedError("ONNX does not compute with complex numbers")
    return helper.np_dtype_to_tensor_dtype(dtype)


@dataclass(frozen=True, eq=False, slots=True)
class Wire:
    """A tensor of the graph. Only the program's own values have `shape`, in ints and sizes."""

    graph: Graph
    name: str
    dtype: DType
    shape: Shape = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def op(self, kind: str, *others: Any, **attributes: object) -> Wire:
        """A node of this wire and others. Numbers take this wire's dtype, and lists are int64."""
        inputs = [
            self.graph.ints(x)
            if isinstance(x, list | tuple)
            else (x if isinstance(x, Wire | None) else self.like(x))
            for x in others
        ]
        return self.graph.node(kind, self, *inputs, **attributes)

    def like(self, x: Wire | Number) -> Wire:
        return self.graph.cast(x, self.dtype)

    def to(self, dtype: DType | type) -> Wire:
        return self.graph.cast(self, np.dtype(dtype))

    def transposed(self, *axes: int) -> Wire:
        return self if list(axes) == sorted(axes) else self.op("Transpose", perm=list(axes))

    def unsqueezed(self, *axes: int) -> Wire:
        return self.op("Unsqueeze", axes) if axes else self

    def at(self, index: Wire | Number, axis: int = 0) -> Wire:
        return self.op("Gather", self.graph.cast(index, INT64), axis=axis)

    def length(self, axis: int) -> Wire:
        """The size of an axis, as a scalar."""
        return self.op("Shape").at(axis)

    def __add__(self, other: Wire | Number) -> Wire:
        return self.op("Add", other)

    def __sub__(self, other: Wire | Number) -> Wire:
        return self.op("Sub", other)

    def __mul__(self, other: Wire | Number) -> Wire:
        return self.op("Mul", other)

    def __lt__(self, other: Wire | Number) -> Wire:
        return self.op("Less", other)


class Graph:
    """Equal nodes are made once, and those that no output needs are dropped at the end.

    `values` has the wires of the program's values by their numbers. While a step is translated,
    `results` has its results' dtypes and shapes, and `scope` begins its nodes' names.
    """

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, Array] = {}
        self.values: dict[int, Wire] = {}
        self.results: list[tuple[DType, Shape]] = []
        self.scope = ""
        # What translations know of wires, and later ones may use.
        self.notes: dict[object, Any] = {}
        self._made: dict[object, list[Wire]] = {}

    @property
    def dtype(self) -> DType:
        """That of the step's first result."""
        return self.results[0][0]

    def knows(self, size: Number) -> bool:
        """Whether a size can be computed yet. A result's may be known only from the result."""
        return not isinstance(size, Size) or size.last_value in self.values

    def constant(self, array: Array) -> Wire:
        key = (array.dtype, array.shape, array.tobytes() if array.size <= 64 else id(array))
        if key not in self._made:
            type_of(array.dtype)
            self.constants[name := f"{self.scope}/constant_{len(self.constants)}"] = array
            self._made[key] = [Wire(self, name, array.dtype, array.shape)]
        return self._made[key][0]

    def nodes_of(
        self, kind: str, inputs: Sequence[Wire | None], count: int, **attributes: Any
    ) -> list[Wire]:
        """The outputs of a node that has several, each in the dtype of the first input."""
        names = ["" if x is None else x.name for x in inputs]
        key = (kind, *names, repr(attributes), count)
        if key in self._made:
            return self._made[key]
        if kind in _FOLDED and all(name in self.constants for name in names):
            folded = _FOLDED[kind](*[self.constants[name] for name in names], **attributes)
            return self._made.setdefault(key, [self.constant(np.asarray(folded))])
        name = f"{self.scope}/{kind}_{len(self.nodes)}"
        outputs = [f"{name}.{position}" for position in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, name, **attributes))
        model = inputs[kind == "Where"]
        assert model is not None
        dtype = BOOL if kind in _TESTS else INT64 if kind in _COUNTS else model.dtype
        if kind == "Cast":
            dtype = helper.tensor_dtype_to_np_dtype(attributes["to"])
        return self._made.setdefault(key, [Wire(self, output, dtype) for output in outputs])

    def node(self, kind: str, *inputs: Wire | None, **attributes: Any) -> Wire:
        return self.nodes_of(kind, inputs, 1, **attributes)[0]

    def cast(self, x: Wire | Number | complex, dtype: DType) -> Wire:
        """A wire, a size or a number as a wire of this dtype."""
        if isinstance(x, Size):
            x = self._size(x)
        elif not isinstance(x, Wire):
            with np.errstate(all="ignore"):
                return self.constant(np.array(x).astype(dtype))
        if x.dtype == dtype:
            return x
        return Wire(self, self.node("Cast", x, to=type_of(dtype)).name, dtype, x.shape)

    def ints(self, numbers: Sequence[Wire | Number]) -> Wire:
        """An int64 vector of ints, sizes and scalars."""
        if not any(isinstance(x, Wire | Size) for x in numbers):
            return self.constant(np.array(numbers, INT64))
        return self.node("Concat", *[self.cast(x, INT64).unsqueezed(0) for x in numbers], axis=0)

    def count(self, stop: Wire | Number) -> Wire:
        """`arange(stop)`."""
        return self.cast(0, INT64).op("Range", self.cast(stop, INT64), 1)

    def full(self, shape: Sequence[Wire | Number], value: Wire | Number, dtype: DType) -> Wire:
        sizes: Any = shape
        if not any(isinstance(x, Wire | Size) for x in (*shape, value)) and np.prod(sizes) < 65536:
            return self.constant(np.full(sizes, value, dtype))
        return self.cast(value, dtype).op("Expand", list(shape))

    def _size(self, size: Size) -> Wire:
        """A scalar: int64, float64, or bool for a comparison."""
        if size.op == "axis":
            return self.values[size.args[0]].length(size.args[1])
        is_real = any(x.is_real if type(x) is Size else type(x) is float for x in size.args)
        a, *others = [self.cast(x, _FLOAT64 if is_real else INT64) for x in size.args]
        if size.op == "float":
            return a.to(_FLOAT64)
        if size.op in ("floordiv", "mod"):
            return (
                floor_quotient(a, others[0]) if size.op == "floordiv" else remainder(a, others[0])
            )
        if size.op == "broadcast":
            return a.op("Equal", 1).op("Where", others[0], a)
        if size.op == "ne":
            return a.op("Equal", *others).op("Not")
        out = a.op(_SIZE_NODES[size.op], *others)
        return out.to(INT64) if size.op in WHOLE else out


def remainder(a: Wire, b: Wire) -> Wire:
    """`a % b`, with the sign of `b`."""
    if a.dtype.kind != "f":
        return a.op("Mod", b)
    rest = a.op("Mod", b, fmod=1)
    return (rest.op("Sign") * b.op("Sign") < 0).op("Where", rest + b, rest)


def floor_quotient(a: Wire, b: Wire) -> Wire:
    """`a // b`. ONNX's own division of integers rounds towards zero."""
    quotient = (a - remainder(a, b)).op("Div", b)
    return quotient.op("Round") if a.dtype.kind == "f" else quotient
