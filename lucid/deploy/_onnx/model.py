"""Making an ONNX model of a trace."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lucid._base.arrays import Array
from lucid._base.version import __version__
from lucid._capture.graph import Step, Value
from lucid._capture.program import Program
from lucid._capture.sizes import Size
from lucid._capture.tracer import RANDOM, sizes_in
from lucid.deploy._layout import Layout
from lucid.deploy._onnx import images, layers, recurrent, shapes  # noqa: F401 (they fill the table)
from lucid.deploy._onnx.graph import INT64, Graph, Shape, Wire, type_of
from lucid.deploy._onnx.packs import pack_padded, pad_packed
from lucid.deploy._onnx.table import expansion, translations
from lucid.deploy._trace import Trace, trace_model

__all__ = ["serialized_model"]

_OPSET, _IR_VERSION = 20, 9
# Protocol buffers end at 2 GiB. The rest is room for the nodes.
_MAX_WEIGHT_BYTES = 2**31 - 2**24


def _groups(layout: Layout, name: str) -> Iterator[tuple[str, Layout]]:
    """Each leaf or whole pack, with its name."""
    if layout.kind == "pack" or (not layout.parts and layout.names()):
        yield name, layout
    else:
        for key, part in zip(layout.keys, layout.parts, strict=True):
            yield from _groups(part, f"{name}.{key}" if name else str(key))


class _Exporter:
    def __init__(self, trace: Trace) -> None:
        self.program: Program = trace.program
        self.graph = Graph()
        self.numbers = {value: number for number, value in enumerate(self.program.values)}
        self.inputs: list[Wire] = []
        self.outputs: dict[str, Wire] = {}
        self._add_inputs(trace.arguments)
        for step in self.program.steps:
            self._add_step(step)
        self._add_outputs(trace.result)
        self._add_guard()

    def _hold(self, value: Value, wire: Wire) -> None:
        shape = self.program.shapes[value]
        self.graph.values[self.numbers[value]] = dataclasses.replace(
            wire.to(value.dtype), shape=shape
        )

    def _wire(self, x: object) -> Any:
        if not isinstance(x, Value):
            return x
        if x.constant is not None:
            return self.graph.constant(x.constant)
        return self.graph.values[self.numbers[x]]

    def _add_inputs(self, layout: Layout) -> None:
        g, values = self.graph, iter(self.program.inputs)
        for name, part in _groups(layout, ""):
            own = [next(values) for _ in part.names()]
            shape = self.program.shapes[own[0]]
            if part.kind == "pack":
                batch = self.program.shapes[own[2]][0]
                padded = Wire(g, name, own[0].dtype, (None, batch, *shape[1:]))
                lengths = Wire(g, f"{name}.lengths", INT64, (batch,))
                self.inputs += [padded, lengths]
                wires = pack_padded(g, padded, lengths, batch_first=False, with_order=True)
            else:
                self.inputs.append(Wire(g, name, own[0].dtype, shape))
                wires = self.inputs[-1:]
            for value, wire in zip(own, wires, strict=True):
                self._hold(value, wire)

    def _folded(self, step: Step, operands: list[Any]) -> list[Array] | None:
        """The results of a step on constants, unless they would make the file larger."""
        assert step.op is not None
        constants = self.graph.constants
        wires = [x for x in operands if isinstance(x, Wire)]
        if step.op in RANDOM or sizes_in([operands, step.options]):
            return None
        if not all(x.name in constants for x in wires):
            return None
        made = sum(int(np.prod(shape)) for shape in step.shapes)
        if step.op in translations and made > sum(constants[x.name].size for x in wires) + 1024:
            return None
        arrays = [constants[x.name] if isinstance(x, Wire) else x for x in operands]
        out = step.op([False] * len(arrays), *arrays, **step.options)[0]
        return list(map(np.asarray, out if type(out) is tuple else (out,)))

    def _add_step(self, step: Step) -> None:
        assert step.op is not None
        g, results = self.graph, self.program.results[step]
        g.scope = f"{step.path}/{step.name}"
        g.results = [(value.dtype, self.program.shapes[value]) for value in results]
        try:
            operands = list(map(self._wire, step.operands))
            if (arrays := self._folded(step, operands)) is not None:
                out = list(map(g.constant, arrays))
            elif step.op in translations:
                out = translations[step.op](g, *operands, **step.options)
            else:
                raise NotImplementedError(
                    "it draws random numbers"
                    if step.op in RANDOM
                    else f"ONNX has nothing for {step.op.name}"
                )
            for value, wire in zip(results, out if isinstance(out, list) else [out], strict=True):
                self._hold(value, wire)
        except NotImplementedError as error:
            place = f"module {step.path!r}" if step.path else "the model itself"
            raise NotImplementedError(
                f"cannot export {step.name} in {place}, at {step.site}: {error}"
            ) from None

    def _add_outputs(self, layout: Layout) -> None:
        g, leaves = self.graph, iter(self.program.outputs)
        g.scope, taken = "", {x.name for x in self.inputs}
        for name, part in _groups(layout, "output"):
            name += "_" * (name in taken)
            x, *others = [self._wire(next(leaves)) for _ in part.names()]
            if part.kind == "pack":
                sizes, order, *_ = *others, None
                padded, lengths = pad_packed(
                    g, x, sizes, order, total_length=None, batch_first=False, padding=0
                )
                self.outputs[name] = Wire(g, padded.name, x.dtype, (None, None, *x.shape[1:]))
                self.outputs[f"{name}.lengths"] = Wire(g, lengths.name, INT64, (None,))
            elif isinstance(x, Wire):
                self.outputs[name] = x
            else:
                is_real = x.is_real if isinstance(x, Size) else isinstance(x, float)
                wire = g.cast(x, np.dtype(float) if is_real else INT64)
                self.outputs[name] = dataclasses.replace(wire, shape=())
        if not self.outputs:
            raise ValueError("model must return a tensor, got none")

    def _add_guard(self) -> None:
        """ONNX has no assertion, so a broken condition makes a node, named for it, read too far."""
        g, (name, first) = self.graph, next(iter(self.outputs.items()))
        declared = {x.name for x in self.inputs}
        shape = None
        for test, message in self.program.conditions:
            sizes = [x for x in test.args if isinstance(x, Size)]
            is_fixed_axis = test.op == "eq" and [x.op for x in sizes] == ["axis"]
            if not (is_fixed_axis and g.values[test.last_value].name in declared):
                g.scope = "conditions"
                is_broken = g.cast(test, np.dtype(bool)).op("Not").to(INT64)
                # The user's folders are no part of the model.
                g.scope = message.partition(", since")[0]
                zero = g.ints([0]).at(is_broken)
                g.scope = "conditions"
                shape = (shape or first.op("Shape")) + zero
        if shape is not None:
            guarded = first.op("Reshape", shape, allowzero=1)
            self.outputs[name] = dataclasses.replace(guarded, shape=first.shape)

    def _declared(self, name: str, wire: Wire) -> onnx.ValueInfoProto:
        names = self.program.names
        shape: Shape = tuple([n.text(names) if isinstance(n, Size) else n for n in wire.shape])
        return helper.make_tensor_value_info(name, type_of(wire.dtype), shape)

    def model(self) -> onnx.ModelProto:
        g = self.graph
        nodes = [helper.make_node("Identity", [x.name], [name]) for name, x in self.outputs.items()]
        needed = {x.name for x in self.outputs.values()}
        for node in reversed(g.nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                nodes.append(node)
        weights = {name: array for name, array in g.constants.items() if name in needed}
        if (total := sum(array.nbytes for array in weights.values())) > _MAX_WEIGHT_BYTES:
            raise ValueError(
                f"an ONNX file holds at most 2 GiB, got {total / 2**30:.2f} GiB of weights"
            )
        graph = helper.make_graph(
            nodes[::-1],
            "main",
            [self._declared(x.name, x) for x in self.inputs],
            [self._declared(name, x) for name, x in self.outputs.items()],
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="lucid",
            producer_version=__version__,
        )
        for name, array in weights.items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        return model


def serialized_model(
    model: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> bytes:
    """The bytes of a file that ONNX's checker has accepted."""
    contents = (
        _Exporter(trace_model(model, args, kwargs, expand=expansion)).model().SerializeToString()
    )
    try:
        onnx.checker.check_model(contents, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise NotImplementedError(f"cannot export what ONNX's checker refuses: {error}") from None
    return contents
