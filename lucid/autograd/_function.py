"""Ops whose gradient the user writes."""

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lucid._base.arrays import Array, copy_of
from lucid._base.axes import broadcast_axes
from lucid._base.modes import no_grad
from lucid._engine import (
    BackwardError,
    Custom,
    Node,
    TensorBase,
    Watcher,
    attached,
    call_site,
    output_node,
    watching,
)
from lucid._ops.record import Grads, Needs, Result
from lucid._tensor import Tensor, as_tensor, check_tensor, wrap
from lucid._tensor.nesting import map_tensors, nested_leaves
from lucid.autograd._recorded_pass import operands_of


class FunctionContext:
    """What a `Function`'s `forward` leaves for its `backward`. Any attribute may be set on it.

    `needs_input_grad[i]` tells whether argument `i` wants a gradient.
    """

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._saved: tuple[Tensor | None, ...] = ()
        self._constants: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which refuses to run if one is written to meanwhile."""
        checked = [None if x is None else check_tensor("a saved value", x) for x in tensors]
        self._saved = tuple([None if x is None else x._snapshot() for x in checked])

    @property
    def saved_tensors(self) -> tuple[Tensor | None, ...]:
        """The tensors that `save_for_backward` was given."""
        return tuple([None if x is None else x._snapshot() for x in self._saved])

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Name results of `forward` that have no gradient."""
        self._constants = outputs

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...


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


class _Escapes(Watcher):
    """Notes the first line at which the values of a tensor in the graph leave it."""

    def __init__(self) -> None:
        self.site: str | None = None

    def on_read(self, tensor: TensorBase) -> None:
        if self.site is None and tensor.requires_grad:
            self.site = call_site()


def _is_inexact(value: object) -> bool:
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return (value.data if isinstance(value, Tensor) else value).dtype.kind in "fc"
    return isinstance(value, float | complex)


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
        ctx, self._args = FunctionContext(tuple(needs)), None
        with no_grad():
            returned = self._function.forward(ctx, *args, **self._kwargs)
        self.gave_a_tuple = isinstance(returned, tuple)
        values = returned if self.gave_a_tuple else (returned,)
        self.are_constant = [any(x is marked for marked in ctx._constants) for x in values]
        name = f"a result of {self._function.__name__}"
        outputs = tuple([as_tensor(name, x)._pinned() for x in values])
        self._ctx, self._layouts = ctx, [(out.shape, out.dtype) for out in outputs]
        self._shapes = [
            x.shape if needed else None for x, needed in zip(operands, needs, strict=True)
        ]
        # What the context holds of the arguments and the results, by identity.
        held = {id(x.data) for x in nested_leaves(vars(ctx)) if isinstance(x, Tensor)}
        self._held_outputs = {id(out): i for i, out in enumerate(outputs) if id(out) in held}
        self._arguments = {id(x.data): i for i, x in enumerate(args) if isinstance(x, Tensor)}
        self._arguments = {key: i for key, i in self._arguments.items() if key in held}
        return outputs, self._backward, tuple([x.data for x in ctx._saved if x is not None])

    def _backward(self, grads: list[Array | None]) -> Grads:
        # Copies both ways: the user's code may write to what it gets and keep what it returns.
        given = self._filled([None if grad is None else wrap(copy_of(grad)) for grad in grads])
        with no_grad():
            results = self._checked(self._function.backward(self._ctx, *given), as_tensor)
        return [None if result is None else copy_of(result.data) for result in results]

    def _filled(self, grads: Sequence[Tensor | None]) -> list[Tensor]:
        pairs = zip(grads, self._layouts, strict=True)
        return [wrap(np.zeros(*layout)) if grad is None else grad for grad, layout in pairs]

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

        ctx = self._context_in_graph(node)
        given = self._filled([None if grad is None else grad.clone() for grad in grads])
        returned = self._with_tensors_alone("backward", self._function.backward, ctx, *given)
        return self._checked(returned, only_tensors)

    def _with_tensors_alone(
        self, name: str, method: Callable[..., object], *args: object, **kwargs: object
    ) -> object:
        with watching(escapes := _Escapes()):
            returned = method(*args, **kwargs)
        if escapes.site is not None:
            raise self._error(
                f"create_graph needs a {name} that computes with tensors alone, "
                f"but {escapes.site} takes the values out of one"
            )
        return returned

    def _context_in_graph(self, node: Node) -> FunctionContext:
        """The context, with each tensor that depends on the arguments in its place in the graph."""
        args = operands_of(node)
        args = [
            x if is_tensor or not isinstance(x, Tensor) else x.data
            for x, is_tensor in zip(args, self._are_tensors, strict=True)
        ]
        given = {id(x) for x in nested_leaves((node.operands, self._kwargs))}
        placed = self._arguments.keys() | self._held_outputs.keys() | given
        held = nested_leaves(vars(self._ctx))
        if any(
            _is_inexact(x)
            and id(x.data if isinstance(x, Tensor) else x) not in placed
            and id(x) not in given
            for x in held
        ):
            return self._context_again(args, held)

        def in_graph(x: Tensor) -> Tensor:
            if (position := self._arguments.get(id(x.data))) is not None:
                return attached(x.data, node.edges[position])
            position = self._held_outputs.get(id(x.data))
            if position is None or self.are_constant[position] or not _is_inexact(x):
                return x
            return attached(x.data, output_node(node, position, x.data))

        ctx = copy.copy(self._ctx)
        vars(ctx).update(map_tensors(vars(self._ctx), in_graph))
        return ctx

    def _context_again(self, args: list[object], held: list[object]) -> FunctionContext:
        """For a context that holds intermediate values, `forward` has to be recorded too."""
        ctx = FunctionContext(self._ctx.needs_input_grad)
        self._with_tensors_alone("forward", self._function.forward, ctx, *args, **self._kwargs)
        again = nested_leaves(vars(ctx))
        if len(again) != len(held) or not all(
            np.array_equal(*[x.data if isinstance(x, Tensor) else x for x in pair], equal_nan=True)
            for pair in zip(again, held, strict=True)
            if _is_inexact(pair[1])
        ):
            raise self._error("create_graph had to run forward again, which saved other values")
        return ctx
