"""Ops whose gradient the user writes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import ref

import numpy as np

from lucid._base.arrays import Array, copy_of
from lucid._base.axes import broadcast_axes
from lucid._base.devices import DeviceArray, device_of, placed
from lucid._base.modes import no_grad
from lucid._engine import BackwardError, Custom, Node
from lucid._ops.record import Grads, Needs, Result
from lucid._tensor import Tensor, as_tensor, wrap
from lucid.autograd._function_context import FunctionContext
from lucid.autograd._function_graph import context_in_graph, with_tensors_alone
from lucid.autograd._recorded_pass import operands_of


class Function:
    """An op of your own. Subclass it, write the two static methods, and call `apply`.

    Both methods get tensors, run with recording off, and may return tensors or NumPy arrays. For
    `create_graph`, `backward` is recorded, and so must compute with tensors alone.
    """

    @staticmethod
    def forward(ctx: FunctionContext, *args: Any, **kwargs: Any) -> Any:
        """Return the result, or a tuple of results."""
        raise NotImplementedError("a Function must define forward(ctx, *args)")

    @staticmethod
    def backward(ctx: FunctionContext, *grads: Any) -> Any:
        """From the gradient of each result, return one for each argument, or None for it."""
        raise NotImplementedError("a Function must define backward(ctx, *grads) for gradients")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` and record it. Only positional tensors receive gradients."""
        for name, value in kwargs.items():
            if isinstance(value, Tensor) and value.requires_grad:
                raise TypeError(f"{name} requires a gradient, so it must be passed by position")
        call = _Call(cls, args, kwargs)
        results = call.apply(cls.__name__, *args)
        for result, is_constant in zip(results, call.are_constant, strict=True):
            if is_constant:
                result.requires_grad = False
        return results if call.gave_a_tuple else results[0]


def _copy(array: Array) -> Array:
    return array.copy() if isinstance(array, DeviceArray) else copy_of(array)


class _Call(Custom):
    """One call of a `Function`."""

    def __init__(
        self, function: type[Function], args: tuple[object, ...], kwargs: dict[str, object]
    ) -> None:
        self._function, self._kwargs = function, kwargs
        self._are_tensors = [isinstance(arg, Tensor) for arg in args]
        # Only until `forward` has had them, since a node keeps arrays and no tensors.
        self._args: Sequence[object] | None = args

    def forward(self, needs: Needs, operands: tuple[Any, ...]) -> Result:
        args = self._args or [
            wrap(x) if is_tensor else x
            for x, is_tensor in zip(operands, self._are_tensors, strict=True)
        ]
        with no_grad():
            ctx, self._args = FunctionContext(tuple(needs)), None
            returned = self._function.forward(ctx, *args, **self._kwargs)
        self.gave_a_tuple = isinstance(returned, tuple)
        values = returned if self.gave_a_tuple else (returned,)
        self.are_constant = [any(x is marked for marked in ctx._constants) for x in values]
        name = f"a result of {self._function.__name__}"
        outputs = tuple([as_tensor(name, x)._pinned() for x in values])
        self._ctx, self._layouts = ctx, [(x.shape, x.dtype, device_of(x)) for x in outputs]
        self._shapes = [
            x.shape if needed else None for x, needed in zip(operands, needs, strict=True)
        ]
        self._outputs = list(map(ref, outputs))
        return outputs, self._backward, tuple([x.data for x in ctx._saved if x is not None])

    def _backward(self, grads: list[Array | None]) -> Grads:
        # Copies both ways: the user's code may write to what it gets and keep what it returns.
        given = self._filled([None if grad is None else wrap(_copy(grad)) for grad in grads])
        with no_grad():
            results = self._checked(self._function.backward(self._ctx, *given), as_tensor)
        return [None if result is None else _copy(result.data) for result in results]

    def _filled(self, grads: Sequence[Tensor | None]) -> list[Tensor]:
        pairs = zip(grads, self._layouts, strict=True)
        return [
            wrap(placed(np.zeros(shape, dtype), device)) if grad is None else grad
            for grad, (shape, dtype, device) in pairs
        ]

    def _error(self, reason: str) -> BackwardError:
        return BackwardError(None, self._function.__name__, reason)

    def _checked(
        self, returned: object, convert: Callable[[str, object], Tensor]
    ) -> list[Tensor | None]:
        values, count = returned if isinstance(returned, tuple) else (returned,), len(self._shapes)
        if len(values) < count or any(x is not None for x in values[count:]):
            raise self._error(f"backward must return {count} gradients, got {len(values)}")
        results: list[Tensor | None] = [None] * count
        for position, (value, shape) in enumerate(zip(values, self._shapes, strict=False)):
            if value is None or shape is None:
                continue
            result = results[position] = convert(
                f"a gradient from {self._function.__name__}", value
            )
            if broadcast_axes(shape, result.shape) is None:
                reason = f"the gradient of argument {position} must have shape {shape}"
                raise self._error(f"{reason}, got {result.shape}")
        return results

    def backward_with_tensors(
        self, node: Node, needs: Needs, grads: list[Any]
    ) -> list[Tensor | None]:
        def only_tensors(name: str, value: object) -> Tensor:
            if not isinstance(value, Tensor):
                raise self._error(
                    f"create_graph needs tensors from backward, got {type(value).__name__}"
                )
            return value

        args = [
            x.data if isinstance(x, Tensor) and not was_a_tensor else x
            for x, was_a_tensor in zip(operands_of(node), self._are_tensors, strict=True)
        ]
        outputs = {
            position: array
            for position, alive in enumerate(self._outputs)
            if (array := alive()) is not None and not self.are_constant[position]
            if array.dtype.kind in "fc"
        }
        function: Callable[..., object] = self._function.forward
        forward = partial(function, *args, **self._kwargs)
        ctx = context_in_graph(node, self._ctx, outputs, forward)
        given = self._filled([None if grad is None else grad.clone() for grad in grads])
        backward = partial(self._function.backward, ctx, *given)
        return self._checked(with_tensors_alone(node, "backward", backward), only_tensors)
