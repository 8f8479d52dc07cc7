"""Ops whose gradient the user writes."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lucid._base.arrays import Array, copy_of
from lucid._base.axes import broadcast_axes
from lucid._base.modes import no_grad
from lucid._engine.graph import BackwardError
from lucid._ops.record import Grads, Needs, Result
from lucid._tensor import Tensor, apply, as_tensor, check_tensor, wrap


class FunctionContext:
    """What a `Function`'s `forward` leaves for its `backward`. Any attribute may be set on it.

    `needs_input_grad[i]` tells whether argument `i` wants a gradient.
    """

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: tuple[Array | None, ...] = ()
        self._constants: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which refuses to run if one is written to meanwhile."""
        self._saved = tuple(
            [None if x is None else check_tensor("a saved value", x).data for x in tensors]
        )

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The tensors that `save_for_backward` was given."""
        return tuple([None if array is None else wrap(array) for array in self._saved])

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Name results of `forward` that have no gradient."""
        self._constants = outputs

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...


class Function:
    """An op of your own. Subclass it, write the two static methods, and call `apply`.

    Both methods get tensors, run with recording off, and may return tensors or NumPy arrays.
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
        several, constant = False, []

        def rule(needs: Needs, *arrays: Any) -> Result:
            nonlocal several
            ctx = FunctionContext(tuple(needs))
            with no_grad():
                returned = cls.forward(ctx, *args, **kwargs)
            several = isinstance(returned, tuple)
            values = returned if several else (returned,)
            constant.extend([any(x is marked for marked in ctx._constants) for x in values])
            outputs = tuple([as_tensor(f"a result of {cls.__name__}", x).data for x in values])
            layouts = [(out.shape, out.dtype) for out in outputs]
            shapes = [x.shape if needed else None for x, needed in zip(arrays, needs, strict=True)]
            return outputs, partial(_run_backward, cls, ctx, layouts, shapes), ctx._saved

        rule.__name__ = cls.__name__
        results = apply(rule, *args)
        for result, is_constant in zip(results, constant, strict=True):
            if is_constant:
                result.requires_grad = False
        return results if several else results[0]


def _run_backward(
    function: type[Function],
    ctx: FunctionContext,
    layouts: list[tuple[Any, Any]],
    shapes: list[tuple[int, ...] | None],
    grads: list[Array | None],
) -> Grads:
    # Copies both ways: the user's code may write to what it gets and keep what it returns.
    given = [
        wrap(np.zeros(*layout) if grad is None else copy_of(grad))
        for grad, layout in zip(grads, layouts, strict=True)
    ]
    with no_grad():
        returned = function.backward(ctx, *given)
    values = returned if isinstance(returned, tuple) else (returned,)
    name = function.__name__
    if len(values) < len(shapes) or any(x is not None for x in values[len(shapes) :]):
        reason = f"backward must return {len(shapes)} gradients, got {len(values)}"
        raise BackwardError(None, name, reason)
    results: list[Array | None] = [None] * len(shapes)
    for position, (value, shape) in enumerate(zip(values, shapes, strict=False)):
        if value is None or shape is None:
            continue
        result = results[position] = copy_of(as_tensor(f"a gradient from {name}", value).data)
        if broadcast_axes(shape, result.shape) is None:
            reason = f"the gradient of argument {position} must have shape {shape}"
            raise BackwardError(None, name, f"{reason}, got {result.shape}")
    return results
