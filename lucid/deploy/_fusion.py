"""Merging nodes into the linear or convolutional layer before them, and layers with each other."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._capture.graph import Value
from lucid._ops import arithmetic, image_norm, shapes
from lucid._ops.activation import activations
from lucid.deploy._layers import CONV, LINEAR
from lucid.deploy._lowering import Lowering
from lucid.deploy._plan import Node

__all__ = ["fused", "identity"]

_FLOAT32 = np.dtype(np.float32)
_ACTIVATIONS = {op: name for name, op in activations.items()}
_NORMS = (image_norm.image_norm, image_norm.image_norm_of_sum)
# The places of a layer's operands.
_WEIGHT, _BIAS, _RESIDUAL = 1, 2, 3


def identity(array: Array) -> Hashable:
    """What all views of the same values have in common, for as long as one of them lives."""
    return array.__array_interface__["data"][0], array.shape, array.strides, array.dtype


def _per_output(layer: Node, operand: object) -> Array | None:
    """A finite constant that varies only with the layer's outputs, as a vector of them."""
    if not isinstance(operand, np.ndarray | int | float):
        return None
    values, shape = np.asarray(operand, np.float64), layer.results[0].shape
    axis = 1 if layer.op is CONV else len(shape) - 1
    sizes = (1,) * (len(shape) - values.ndim) + values.shape
    if len(sizes) > len(shape) or values.size != sizes[axis] or not np.isfinite(values).all():
        return None
    return np.broadcast_to(values.ravel(), shape[axis]) if values.size <= shape[axis] else None


class _Fuser:
    def __init__(self, lowered: Lowering, folds_factors: bool) -> None:
        self._shapes, self._folds_factors = lowered.shapes, folds_factors
        operands = [x for node in lowered.nodes for x in node.operands]
        self._readers = Counter(x for x in operands if type(x) is Value)
        self._readers.update(lowered.pinned)
        self._users = Counter(identity(x) for x in operands if isinstance(x, np.ndarray))
        # With their sources, whose identities hold only while they live.
        self._derived: dict[Hashable, tuple[Array, list[Array]]] = {}
        self._open: dict[Value, Node] = {}
        self.nodes: dict[Node, None] = {}

    def derived(self, key: Hashable, sources: list[Array], make: Callable[[], Array]) -> Array:
        """`make()`, once for these sources, so that a layer that runs twice is stored once."""
        key = (key, *map(identity, sources))
        if key not in self._derived:
            self._derived[key] = make(), sources
        return self._derived[key][0]

    def add(self, node: Node) -> None:
        for position, x in enumerate(node.operands):
            layer = self._open.get(x) if type(x) is Value else None
            if layer and node.results[0].dtype == _FLOAT32 and self._absorbs(layer, node, position):
                # It moves here, after all that the node reads.
                del self.nodes[layer]
                layer.results, node = node.results, layer
                break
        self.nodes[node] = None
        is_layer = node.op is LINEAR or node.op is CONV
        if is_layer and not node.options["activation"] and self._readers[node.results[0]] == 1:
            self._open[node.results[0]] = node

    def _absorbs(self, layer: Node, node: Node, position: int) -> bool:
        """Make the layer do the work of a node that reads it at `position`, if it can."""
        if node.op in _ACTIVATIONS:
            a, b = (node.options.get(name, 0.0) for name in "ab")
            if not isinstance(a, int | float) or not isinstance(b, int | float):
                return False
            layer.options["activation"] = _ACTIVATIONS[node.op], float(a), float(b)
            return True
        if node.op in _NORMS:
            return position == 0 and self._absorbs_norm(layer, *node.operands[1:], **node.options)
        if node.op not in (arithmetic.add, arithmetic.multiply):
            return False
        other = node.operands[1 - position]
        vector = _per_output(layer, other)
        if vector is None:
            return node.op is arithmetic.add and self._takes_residual(layer, other)
        if node.op is arithmetic.add:
            self._rescale(layer, None, vector)
            return True
        is_tied = self._users[identity(layer.operands[_WEIGHT])] > 1
        if is_tied or not self._folds_factors or layer.operands[_RESIDUAL] is not None:
            return False
        self._rescale(layer, vector, None)
        return True

    def _takes_residual(self, layer: Node, other: object) -> bool:
        fits = (
            type(other) is Value
            and other.dtype == _FLOAT32
            and self._shapes[other] == self._shapes[layer.results[0]]
            and layer.operands[_RESIDUAL] is None
        )
        if fits:
            layer.operands[_RESIDUAL] = other
        return fits

    def _absorbs_norm(
        self, layer: Node, *operands: Any, eps: float, relu: bool, **_: object
    ) -> bool:
        gamma, beta, residual, mean, variance = operands
        constants = [
            1 if gamma is None else gamma,
            0 if beta is None else beta,
            mean,
            variance,
            eps,
        ]
        if (
            not all(isinstance(x, np.ndarray | int | float) for x in constants)
            or (layer.op is LINEAR and len(layer.results[0].shape) != 2)
            or layer.operands[_RESIDUAL] is not None
        ):
            return False
        gamma, beta, mean, variance, floor = (np.asarray(x, np.float64) for x in constants)
        with np.errstate(all="ignore"):
            scale = gamma / np.sqrt(variance + floor)
        if not np.isfinite(scale).all() or not (
            residual is None or self._takes_residual(layer, residual)
        ):
            return False
        self._rescale(layer, scale, beta - mean * scale)
        layer.options["activation"] = ("relu", 0.0, 0.0) if relu else None
        return True

    def _rescale(self, layer: Node, scale: Array | None, shift: Array | None) -> None:
        """Multiply each output by `scale`, and then add `shift`."""
        weight, bias = layer.operands[_WEIGHT], layer.operands[_BIAS]
        if scale is not None:
            factors = scale.astype(_FLOAT32).reshape(-1, *[1] * (weight.ndim - 1))
            scaled = self.derived(factors.tobytes(), [weight], lambda: weight * factors)
            self._users[identity(scaled)] = self._users[identity(weight)]
            layer.operands[_WEIGHT], bias = scaled, None if bias is None else bias * scale
        if shift is not None:
            bias = shift if bias is None else bias + shift
        if bias is not None:
            rounded = bias.astype(_FLOAT32)
            layer.operands[_BIAS] = self.derived(rounded.tobytes(), [], lambda: rounded)

    def joined(self, siblings: list[Node]) -> list[Node]:
        """One product in place of several with the same input, and the views of its result."""
        weights = [node.operands[_WEIGHT] for node in siblings]
        weight = self.derived("joined", weights, lambda: np.concatenate(weights))
        biases = [
            np.zeros(len(weight)) if bias is None else bias
            for weight, bias in (node.operands[_WEIGHT:_RESIDUAL] for node in siblings)
        ]
        rounded = np.concatenate(biases, dtype=_FLOAT32)
        bias = self.derived(rounded.tobytes(), [], lambda: rounded)
        first, parts = siblings[0], [node.results[0] for node in siblings]
        whole = Value((*parts[0].shape[:-1], len(weight)), _FLOAT32)
        cuts = {"sizes": tuple(map(len, weights)), "axis": len(whole.shape) - 1}
        return [
            Node(
                LINEAR, [first.operands[0], weight, bias, None], first.options, [whole], first.place
            ),
            Node(shapes.split, [whole], cuts, parts, first.place),
        ]

    def sibling_groups(self) -> list[list[Node]]:
        """Plain linear layers with one input, whose weights are used together and nowhere else."""
        by_input: dict[Value, list[Node]] = {}
        for node in self.nodes:
            if node.op is LINEAR and not (node.options["activation"] or node.operands[_RESIDUAL]):
                by_input.setdefault(node.operands[0], []).append(node)
        keyed = [
            (tuple([identity(node.operands[_WEIGHT]) for node in group]), group)
            for group in by_input.values()
        ]
        repeats = Counter(keys for keys, _ in keyed)
        return [
            group
            for keys, group in keyed
            if len(group) > 1 and all(self._users[key] == repeats[keys] for key in keys)
        ]


def fused(lowered: Lowering, folds_factors: bool) -> list[Node]:
    """Fewer nodes with the same results. Without `folds_factors`, only norms change a weight."""
    fuser = _Fuser(lowered, folds_factors)
    for node in lowered.nodes:
        fuser.add(node)
    replaced: dict[Node, list[Node]] = {}
    for group in fuser.sibling_groups():
        replaced |= {node: [] for node in group} | {group[0]: fuser.joined(group)}
    return [each for node in fuser.nodes for each in replaced.get(node, [node])]
