"""From a traced program to nodes: constants are folded, and ops on weights become layers.

The constants still share their memory with the model, and a layer's weights are still arrays.
"""

from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._capture.graph import Step, Value
from lucid._capture.program import Program
from lucid._capture.recorder import CaptureError
from lucid._capture.tracer import RANDOM, sizes_in
from lucid._ops import conv, embedding, image_norm, linear, recurrent, unary
from lucid._ops.activation import activations
from lucid._ops.matmul import matmul
from lucid._ops.record import Effect, Op
from lucid.deploy import _layers as layers
from lucid.deploy._plan import Layer, Node, Operand, axes_in

__all__ = ["Lowering"]

_FLOAT32 = np.dtype(np.float32)
_COPIES = (unary.clone, unary.detach)


def _is_weight(x: object) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.size > 0


def _are_constant(*operands: object) -> bool:
    return all(x is None or _is_weight(x) for x in operands)


class Lowering:
    """`nodes` and `outputs` compute what the program does. `shapes` covers the new values too.

    `pinned` values must stay, since they are returned or their sizes are read.
    """

    def __init__(self, program: Program) -> None:
        self.nodes: list[Node] = []
        self.shapes = dict(program.shapes)
        held = [[step.operands, step.options] for step in program.steps]
        tests = [test for test, _ in program.conditions]
        self.pinned = {program.values[n] for n, _ in axes_in([held, program.outputs, tests])}
        self.pinned |= {x for x in program.outputs if type(x) is Value}
        # A view may be returned, and must then not be one of an input.
        self._viewed = {
            step.operands[0]
            for step in program.steps
            if step.op and step.op.traits & 3 == Effect.VIEWS
        }
        self._known: dict[Value, Operand] = {}
        for step in program.steps:
            self._add_step(step, program.results[step])
        self.outputs = list(map(self._operand, program.outputs))

    def _operand(self, x: Any) -> Any:
        if type(x) is not Value:
            return x.item() if isinstance(x, np.generic) else x
        return self._known.get(x, x) if x.constant is None else x.constant

    def _add_step(self, step: Step, results: list[Value]) -> None:
        op, operands = step.op, list(map(self._operand, step.operands))
        assert op is not None
        self._place = f"{step.name}{step.path and f' in {step.path}'} at {step.site}"
        varies = any(type(x) is Value for x in operands) or sizes_in([operands, step.options])
        if not varies and op not in RANDOM:
            out = op([False] * len(operands), *operands, **step.options)[0]
            self._known.update(zip(results, out if type(out) is tuple else (out,), strict=True))
            self._known.update({x: np.asarray(self._known[x]) for x in results})
        elif not op.rule.__module__.startswith("lucid._ops."):
            raise CaptureError(
                f"freeze cannot take {self._place}, which runs Python of its own; "
                "compute it with lucid's ops"
            )
        elif op in _COPIES and results[0] not in self.pinned and results[0] not in self._viewed:
            self._known[results[0]] = operands[0]
        else:
            self._add(op, operands, step.options, results)

    def _add(self, op: Op, operands: list[Any], options: dict[str, Any], out: list[Value]) -> None:
        if op is linear.feed_forward and not options["p"]:
            self._add_feed_forward(out[0], *operands[:5])
        elif op in (conv.conv_batch_norm, conv.conv_batch_norm_relu):
            self._add_conv_and_norm(out[0], *operands, **options)
        elif out[0].dtype.kind == "f" and (layer := _as_layer(op, operands, options)):
            self._add_layer(*layer, out)
        else:
            self.nodes.append(Node(op, operands, options, out, self._place))

    def _like(self, model: Value, dtype: np.dtype[np.generic]) -> Value:
        value = Value(model.shape, dtype)
        self.shapes[value] = self.shapes[model]
        return value

    def _add_layer(
        self, layer: Layer, operands: list[Any], options: dict[str, Any], out: list[Value]
    ) -> None:
        made = [x if x.dtype == _FLOAT32 else self._like(x, _FLOAT32) for x in out]
        self.nodes.append(Node(layer, operands, options, made, self._place))
        for source, value in zip(made, out, strict=True):
            if source is not value:
                self._add(unary.astype, [source], {"dtype": value.dtype}, [value])

    def _add_feed_forward(self, out: Value, x: Operand, *weights: Any) -> None:
        w1, b1, w2, b2 = weights
        hidden = Value((*out.shape[:-1], w1.shape[0]), out.dtype)
        self.shapes[hidden] = (*self.shapes[out][:-1], w1.shape[0])
        active = self._like(hidden, out.dtype)
        self._add(linear.linear, [x, w1, b1], {}, [hidden])
        self._add(activations["relu"], [hidden], {}, [active])
        self._add(linear.linear, [active, w2, b2], {}, [out])

    def _add_conv_and_norm(
        self, out: Value, *operands: Operand, eps: float, relu: bool, **options: Any
    ) -> None:
        convolved = self._like(out, out.dtype)
        self._add(conv.conv, [*operands[:3]], options, [convolved])
        settings = {"per_sample": False, "groups": None, "eps": eps, "relu": relu}
        self._add(image_norm.image_norm, [convolved, *operands[3:]], settings, [out])


def _as_layer(
    op: Op, operands: list[Any], options: dict[str, Any]
) -> tuple[Layer, list[Array | Operand], dict[str, Any]] | None:
    """The layer that does what a step does, with its operands and options, if there is one."""
    if sizes_in(options) or len(operands) < 2:
        return None
    first, second, *rest = operands
    if op is embedding.embedding and _is_weight(first):
        return layers.EMBEDDING, operands, {}
    if op is recurrent.recurrent_cell and _are_constant(*operands[3:]):
        return layers.CELL, operands, options
    if op is recurrent.recurrent_stack and operands[5] is None and _are_constant(*operands[6:]):
        kept = {name: options[name] for name in ("mode", "directions", "batch_first")}
        return layers.RECURRENT, [*operands[:5], *operands[6:]], kept
    if type(first) is not Value or not _is_weight(second) or not _are_constant(*rest):
        return None
    if op is matmul and second.ndim == 2:
        return layers.LINEAR, [first, second.T, None, None], {"activation": None}
    if op is linear.linear or op is conv.conv:
        layer = layers.CONV if op is conv.conv else layers.LINEAR
        return layer, [*operands, None], {**options, "activation": None}
    return None
