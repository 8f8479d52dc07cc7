"""Calling a module that has forward or backward hooks.

Backward hooks run in identity nodes that are put on the call's inputs and outputs. Whatever passes
through those belongs to this call alone, however else the same tensors are used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar
from weakref import ref

import numpy as np

from lucid._base.arrays import Array
from lucid._base.devices import DeviceArray
from lucid._base.modes import grad_enabled
from lucid._engine import BackwardError, Custom, Node, TensorBase, backward_order, outside_ops
from lucid._ops.record import EVERY_OPERAND, Grads, Needs, Result, moves_only
from lucid._tensor import Tensor
from lucid._tensor.nesting import map_tensors, nested_values
from lucid.nn._hooks import Gradients, Hooked

__all__ = ["call_with_hooks"]

_T = TypeVar("_T")
_ARRAYS = np.ndarray | DeviceArray

_BACKWARD_KINDS = frozenset(("backward", "full_backward_pre", "full_backward"))

# For each place among a call's values, the shape of its tensor, or None if it needs no gradient.
_Shapes = list[tuple[int, ...] | None]


def call_with_hooks(module: Hooked, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run `module.forward` between the module's hooks."""
    outside_ops("calls a module that has a hook")
    hooks = module._call_hooks
    for entry in hooks.get("forward_pre", ()):
        if not entry.with_kwargs:
            args = _as_args(entry.hook(module, args), args)
        elif (result := entry.hook(module, args, kwargs)) is not None:
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                raise TypeError(
                    "a forward pre-hook with with_kwargs=True must return None or (args, kwargs), "
                    f"got {type(result).__name__}"
                )
            args, kwargs = _as_args(result[0], args), result[1]

    watch = None
    if grad_enabled() and not _BACKWARD_KINDS.isdisjoint(hooks):
        watch = _GradientWatch(module)
    inputs, input_node = watch.on_inputs(args) if watch else (args, None)
    output = module.forward(*inputs, **kwargs)

    for entry in hooks.get("forward", ()):
        seen = (inputs, kwargs) if entry.with_kwargs else (inputs,)
        if (result := entry.hook(module, *seen, output)) is not None:
            output = result
    return watch.on_output(output, input_node) if watch else output


def _as_args(result: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    if result is None:
        return args
    # A named tuple, such as a packed sequence, is one argument.
    return result if type(result) is tuple else (result,)


def _needs_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _replaced(value: _T, tensors: Iterator[Tensor]) -> _T:
    """The value with each tensor that needs a gradient replaced by the next of `tensors`."""
    return map_tensors(value, lambda tensor: next(tensors) if tensor.requires_grad else tensor)


def _reaches(tensors: Sequence[Tensor], target: Node) -> bool:
    roots = [tensor._root("a backward hook") for tensor in tensors]
    return bool(backward_order(roots, {target}, {target}))


def _are_equal(old: object, new: object) -> bool:
    if not (isinstance(old, _ARRAYS) and isinstance(new, _ARRAYS)):
        return False
    return np.array_equal(old, new, equal_nan=True)  # type: ignore[arg-type]


class _Relay(Custom):
    """The identity, with hooks for its gradient function."""

    def __init__(self, vjp: Callable[[list[Array | None]], Grads]) -> None:
        self._vjp = vjp

    def __call__(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return self.apply("module_hooks", *tensors, cost=moves_only, ignores=EVERY_OPERAND)

    def forward(self, needs: Needs, operands: tuple[Any, ...]) -> Result:
        return operands, self._vjp, ()

    def backward_with_tensors(
        self, node: Node, needs: Needs, grads: list[Any]
    ) -> Sequence[TensorBase | None]:
        arrays = [None if grad is None else grad.data for grad in grads]
        for old, new in zip(arrays, self._vjp(arrays), strict=True):
            if new is not old and not _are_equal(old, new):
                reason = "a hook changed a gradient as an array, which create_graph cannot follow"
                raise BackwardError(None, node.name, reason)
        return grads


def _spread(grads: Sequence[Array | None], shapes: _Shapes) -> Gradients:
    """The gradients in their places, as copies that a hook may keep or write to."""
    remaining = iter(grads)
    placed = [None if shape is None else next(remaining) for shape in shapes]
    return tuple(None if grad is None else grad.copy() for grad in placed)


def _gathered(grads: Gradients, shapes: _Shapes) -> Grads:
    """The inverse of `_spread`. It copies too, since the graph takes over what it is handed."""
    kept = [grad for grad, shape in zip(grads, shapes, strict=True) if shape is not None]
    return [None if grad is None else grad.copy() for grad in kept]


def _checked_gradient(grad: Any, shape: tuple[int, ...] | None) -> Array | None:
    if grad is None or shape is None:
        return None
    array = Tensor(grad).data
    if array.shape != shape:
        raise ValueError(f"a hook must return a gradient of shape {shape}, got {array.shape}")
    return array


def _checked_gradients(name: str, result: Any, shapes: _Shapes) -> Gradients:
    if isinstance(result, _ARRAYS | Tensor):
        result = (result,)
    if not isinstance(result, tuple | list):
        raise TypeError(f"a hook must return None or a new {name}, got {type(result).__name__}")
    if len(result) != len(shapes):
        raise ValueError(f"a hook must return a {name} of length {len(shapes)}, got {len(result)}")
    return tuple(map(_checked_gradient, result, shapes))


class _GradientWatch:
    """The backward hooks of one call. The graph holds it, so it holds no node that holds it."""

    def __init__(self, module: Hooked) -> None:
        self.module = module
        self.input_shapes: _Shapes = []
        self.output_shapes: _Shapes = []
        # Set when the gradient enters the module, and dropped when it leaves.
        self.grad_output: Gradients | None = None

    def on_inputs(self, args: tuple[Any, ...]) -> tuple[tuple[Any, ...], Node | None]:
        """Return the arguments for `forward`, and the node in which their gradients meet."""
        places = [place for arg in args for place in nested_values(arg)]
        self.input_shapes = [place.shape if _needs_gradient(place) else None for place in places]
        tensors = list(filter(_needs_gradient, places))
        if not tensors or "full_backward" not in self.module._call_hooks:
            return args, None
        relayed = _Relay(self._leave)(tensors)
        return _replaced(args, iter(relayed)), relayed[0]._root("a backward hook").edges[0]

    def on_output(self, output: Any, input_node: Node | None) -> Any:
        """Return the output for the caller."""
        places = nested_values(output)
        self.output_shapes = [place.shape if _needs_gradient(place) else None for place in places]
        tensors = list(filter(_needs_gradient, places))
        if not tensors:
            return output
        gradient_will_leave = input_node is not None and _reaches(tensors, input_node)

        def enter(grads: list[Array | None]) -> Grads:
            # Once the caller has dropped an output, the tensor behind it has the same values.
            outputs = [
                inner if (outer := alive()) is None else outer
                for alive, inner in zip(handed_out, tensors, strict=True)
            ]
            entering = self._enter(outputs, grads)
            if not gradient_will_leave:
                self._leave([None] * len(self.input_shapes))
            return entering

        relayed = _Relay(enter)(tensors)
        handed_out = [ref(tensor) for tensor in relayed]
        return _replaced(output, iter(relayed))

    def _enter(self, outputs: list[Tensor], grads: list[Array | None]) -> Grads:
        hooks, shapes = self.module._call_hooks, self.output_shapes
        grad_output = _spread(list(map(self._after_backward_hooks, outputs, grads)), shapes)
        for entry in hooks.get("full_backward_pre", ()):
            if (result := entry.hook(self.module, grad_output)) is not None:
                grad_output = _checked_gradients("grad_output", result, shapes)
        self.grad_output = grad_output
        return _gathered(grad_output, shapes)

    def _after_backward_hooks(self, output: Tensor, grad: Array | None) -> Array | None:
        for entry in self.module._call_hooks.get("backward", ()):
            if grad is not None:
                grad = grad.copy()
                if (result := entry.hook(output, grad)) is not None:
                    grad = _checked_gradient(result, grad.shape)
        return grad

    def _leave(self, grads: list[Array | None]) -> Grads:
        grad_input = _spread(grads, self.input_shapes)
        grad_output = self.grad_output or (None,) * len(self.output_shapes)
        self.grad_output = None
        for entry in self.module._call_hooks.get("full_backward", ()):
            if (result := entry.hook(self.module, grad_input, grad_output)) is not None:
                grad_input = _checked_gradients("grad_input", result, self.input_shapes)
        return _gathered(grad_input, self.input_shapes)
