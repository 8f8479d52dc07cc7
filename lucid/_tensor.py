"""`Tensor`, and the one function that applies a rule to tensors and records it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import ref

import numpy as np

from lucid._dtypes import default_float
from lucid._graph import Node, no_tensor, output_vjp, run_backward
from lucid._modes import modes
from lucid._rules import Array, Rule, Vjp

__all__ = ["Tensor", "apply", "check_tensor", "wrap"]


class Tensor:
    """A NumPy array, `data`, that can record the ops applied to it and receive a gradient."""

    __slots__ = ("__dict__", "__weakref__", "_node", "data", "grad")

    data: Array
    grad: Array | None
    keep_grad: bool = False
    _node: Node | None

    def __init__(
        self,
        data: Any,
        requires_grad: bool = False,
        keep_grad: bool = False,
        dtype: Any = None,
        device: str = "cpu",
    ) -> None:
        if isinstance(data, Tensor):
            data = data.data
        array = np.asarray(data, dtype)
        if dtype is None and array.dtype.kind == "f" and not hasattr(data, "dtype"):
            array = array.astype(default_float())
        self.data = array
        self.grad = self._node = None
        self.keep_grad = keep_grad
        self.requires_grad = requires_grad

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this tensor."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not wanted:
            self._node = None
        elif self._node is None:
            self._node = Node("leaf", None, (), (), self.data.shape, self.data.dtype, ref(self))

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self.data.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.data.ndim

    def backward(
        self, retain_grad: bool = False, retain_graph: bool = False, *, gradient: Any = None
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf that it depends on."""
        if self._node is None:
            raise RuntimeError("backward needs a tensor that requires a gradient, got one without")
        seed = np.ones_like(self.data) if gradient is None else Tensor(gradient).data
        run_backward((self._node,), (seed,), retain_graph=retain_graph, retain_grad=retain_grad)


_new_object = object.__new__


def wrap(array: Array) -> Tensor:
    """A tensor around an array, with no checks, no copy and no gradient."""
    tensor = _new_object(Tensor)
    tensor.data = array
    tensor.grad = tensor._node = None
    return tensor


def check_tensor(name: str, value: Any) -> Tensor:
    """Return an argument as a tensor. A NumPy array is accepted as one without a gradient."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray):
        return Tensor(value)
    raise TypeError(f"{name} must be a Tensor, got {type(value).__name__}")


def apply(rule: Rule, *operands: Any, **options: Any) -> Any:
    """Run a rule on the operands' arrays, and record it if one of them needs a gradient.

    Operands that are not tensors, such as None, reach the rule as they are. The result is a
    tensor, or a tuple of tensors if the rule returns a tuple.
    """
    arrays, edges, needs = [], [], []
    recording = modes.recording
    for operand in operands:
        node = None
        if isinstance(operand, Tensor):
            if recording:
                node = operand._node
            operand = operand.data
        arrays.append(operand)
        edges.append(node)
        needs.append(node is not None)

    run = rule
    for watcher in modes.watchers:
        run = watcher(run)
    out, vjp, saved = run(needs, *arrays, **options)

    if type(out) is not np.ndarray:
        if type(out) is tuple:
            return _record_outputs(rule.__name__, out, vjp, edges, saved)
        out = np.asarray(out)
    result = wrap(out)
    if True in needs and (dtype := out.dtype).kind in "fc":
        result._node = Node(rule.__name__, vjp, edges, saved, out.shape, dtype, ref(result))
    return result


def _record_outputs(
    name: str,
    outputs: tuple[Array, ...],
    vjp: Vjp,
    edges: Sequence[Node | None],
    saved: tuple[Any, ...],
) -> tuple[Tensor, ...]:
    results = tuple([wrap(np.asarray(out)) for out in outputs])
    if any(edges):
        joint = (Node(name, vjp, edges, saved, None, None, no_tensor),)
        for position, result in enumerate(results):
            out = result.data
            if out.dtype.kind in "fc":
                to_joint = output_vjp(position, len(results))
                result._node = Node(name, to_joint, joint, (), out.shape, out.dtype, ref(result))
    return results
