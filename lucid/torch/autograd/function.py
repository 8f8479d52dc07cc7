"""Ops whose gradient the user writes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import lucid
from lucid._base.arrays import Array, copy_of
from lucid._base.axes import broadcast_axes
from lucid._base.devices import device_of, placed
from lucid._engine import Custom, Node, attached, output_node
from lucid._engine import wrap as around
from lucid._ops.record import Grads, Needs, Result
from lucid.torch._bridge import PLAIN_TENSORS, unwrap, wrap
from lucid.torch._tensor import Tensor
from lucid.torch._writes import overwrite

__all__ = ["BackwardCFunction", "Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]


class FunctionCtx:
    """What `forward` leaves for `backward`. Any attribute may be set on it."""

    needs_input_grad: tuple[bool, ...] = ()
    materialize_grads = True
    _to_save: Sequence[Tensor | None] = ()
    _dirty: Sequence[Tensor] = ()
    _constants: Sequence[Tensor] = ()
    _saved: Sequence[_Saved | None] = ()
    # The op's node, while its backward pass is being recorded.
    _joint: Node | None = None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which refuses to run if one is written to meanwhile."""
        for each in tensors:
            if each is not None and not isinstance(each, Tensor):
                raise TypeError(f"only tensors and None can be saved, got {type(each).__name__}")
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Do nothing: only `jvp` would read them."""

    @property
    def saved_tensors(self) -> tuple[Tensor | None, ...]:
        """The tensors that `save_for_backward` was given."""
        return tuple([each and each.restored(self._joint) for each in self._saved])

    saved_variables = saved_tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Name the arguments that `forward` writes to and returns."""
        self._dirty = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Name results of `forward` that have no gradient."""
        self._constants = outputs

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None instead of zeros for a result that was not used."""
        self.materialize_grads = value

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


BackwardCFunction = FunctionCtx


class _Saved(NamedTuple):
    """A saved tensor as it was then, and its `position` if it is a result."""

    tensor: Tensor
    snapshot: lucid.Tensor
    position: int | None

    def restored(self, joint: Node | None) -> Tensor:
        array = self.snapshot.data
        if self.position is not None and joint is not None:
            return wrap(attached(array, output_node(joint, self.position, array)))
        return self.tensor if self.tensor._lucid.data is array else wrap(self.snapshot)


class Function(FunctionCtx):
    """An op of your own. Subclass it, write the static methods, and call `apply`.

    Either `forward(ctx, *args)` fills the context, or `forward(*args)` only computes and
    `setup_context(ctx, inputs, output)` fills it.
    """

    generate_vmap_rule = False

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Return the result, or a tuple of results."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Fill the context, for a `forward` that does not take it."""
        raise NotImplementedError("this Function's forward takes the context itself")

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """From the gradient of each result, return one for each argument, or None for it."""
        raise NotImplementedError("a Function must define backward for gradients")

    vjp = backward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a Function is used through its class: {type(self).__name__}.apply")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` and record it. Tensors inside lists receive no gradients."""
        takes_context = cls.setup_context is Function.setup_context
        if kwargs or not takes_context:
            bound = inspect.signature(cls.forward).bind(*[None] * takes_context, *args, **kwargs)
            if not takes_context:
                bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"apply needs {min(bound.kwargs)} to be passed by position")
            args = bound.args[takes_context:]
        call = _Call(cls, args)
        results = call.apply(cls.__name__, *[x._lucid for x in args if isinstance(x, Tensor)])
        return call.delivered(results)


class InplaceFunction(Function):
    """An older base class, with the attribute `inplace`."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


def _copied(array: Array) -> Array:
    return copy_of(array) if isinstance(array, np.ndarray) else array.copy()


def _among(x: object, others: Sequence[object]) -> bool:
    return any(x is other for other in others)


class _Call(Custom):
    """One call of a `Function`. Its operands and results are only the tensors among those."""

    def __init__(self, function: type[Function], args: tuple[Any, ...]) -> None:
        self._function = function
        self._places = [at for at, x in enumerate(args) if isinstance(x, Tensor)]
        self._others = [None if isinstance(x, Tensor) else x for x in args]
        # Only until `forward` has had them. A captured graph calls it again, with arrays.
        self._args: Sequence[Any] | None = args

    def forward(self, needs: Needs, operands: tuple[Any, ...]) -> Result:
        function, args, self._args = self._function, self._args, None
        if args is None:
            arrays = dict(zip(self._places, operands, strict=True))
            args = [
                wrap(around(arrays[i])) if i in arrays else x for i, x in enumerate(self._others)
            ]
        wanted = dict(zip(self._places, needs, strict=True))
        ctx = self._ctx = FunctionCtx()
        ctx.needs_input_grad = tuple([wanted.get(at, False) for at in range(len(args))])
        with lucid.no_grad():
            if function.setup_context is Function.setup_context:
                returned = function.forward(ctx, *args)
            else:
                function.setup_context(ctx, tuple(args), returned := function.forward(*args))
        self._returned = returned
        values = returned if isinstance(returned, tuple) else (returned,)
        self._are_tensors = [isinstance(x, Tensor) for x in values]
        tensors = [x for x in values if isinstance(x, Tensor)]
        outputs = tuple([x._lucid._pinned().view() for x in tensors])
        self._layouts = [(out.shape, out.dtype, device_of(out)) for out in outputs]
        self._shapes = [x.shape if need else None for x, need in zip(operands, needs, strict=True)]

        def saved(x: Tensor) -> _Saved:
            is_result = not _among(x, ctx._constants) and x._lucid.data.dtype.kind in "fc"
            is_result &= _among(x, ctx._dirty) or not _among(x, args)
            position = next((at for at, y in enumerate(tensors) if is_result and x is y), None)
            snapshot = x._lucid._snapshot()
            return _Saved(x if position is None else wrap(snapshot), snapshot, position)

        ctx._saved, ctx._to_save = [None if x is None else saved(x) for x in ctx._to_save], ()
        return outputs, self._backward, tuple([x.snapshot.data for x in ctx._saved if x])

    def delivered(self, results: Sequence[lucid.Tensor]) -> Any:
        """What `forward` returned, with the recorded results for its tensors."""
        ctx, returned, remaining = self._ctx, self._returned, iter(results)

        def recorded(x: Tensor) -> Tensor:
            result = next(remaining)
            if _among(x, ctx._constants):
                result.requires_grad = False
            if not _among(x, ctx._dirty):
                return (
                    wrap(result) if type(x) in PLAIN_TENSORS else wrap(result).as_subclass(type(x))
                )
            if result.requires_grad:
                overwrite(x._lucid, result)
            return x

        values = returned if isinstance(returned, tuple) else (returned,)
        out = [recorded(x) if isinstance(x, Tensor) else x for x in values]
        self._returned, ctx._dirty, ctx._constants = None, (), ()
        return tuple(out) if isinstance(returned, tuple) else out[0]

    def _run(self, grads: Sequence[lucid.Tensor | None]) -> list[lucid.Tensor | None]:
        function, name, ctx = self._function, self._function.__name__, self._ctx
        filled = iter(
            around(placed(np.zeros(shape, dtype), device))
            if grad is None and ctx.materialize_grads
            else grad
            for grad, (shape, dtype, device) in zip(grads, self._layouts, strict=True)
        )
        given = [next(filled) if is_tensor else None for is_tensor in self._are_tensors]
        backward = function.vjp if function.backward is Function.backward else function.backward
        returned = backward(ctx, *[None if x is None else wrap(x) for x in given])
        values, count = returned if isinstance(returned, tuple) else (returned,), len(self._others)
        if len(values) < count or any(x is not None for x in values[count:]):
            raise RuntimeError(f"{name}.backward must return {count} gradients, got {len(values)}")
        results = []
        for at, shape in zip(self._places, self._shapes, strict=True):
            result = None if shape is None else values[at]
            if result is not None and not isinstance(result, Tensor):
                raise TypeError(f"{name}.backward must return tensors, got {type(result).__name__}")
            if result is not None and broadcast_axes(shape, result._lucid.shape) is None:
                raise RuntimeError(
                    f"{name}.backward must return shape {shape} for argument {at}, "
                    f"got {result._lucid.shape}"
                )
            results.append(unwrap(result))
        return results

    def _backward(self, grads: list[Array | None]) -> Grads:
        # Copies both ways: the user's code may write to what it gets and keep what it returns.
        with lucid.no_grad():
            results = self._run([None if x is None else around(_copied(x)) for x in grads])
        return [None if x is None else _copied(x.data) for x in results]

    def backward_with_tensors(
        self, node: Node, needs: Needs, grads: list[Any]
    ) -> list[lucid.Tensor | None]:
        self._ctx._joint = node
        try:
            return self._run([None if x is None else x.clone() for x in grads])
        finally:
            self._ctx._joint = None


class _Final(Function):
    """Its first argument, as a function of the others that cannot be differentiated."""

    @staticmethod
    def forward(ctx: FunctionCtx, x: Tensor, *sources: Tensor) -> Tensor:
        return x

    @staticmethod
    def backward(ctx: FunctionCtx, *grads: Tensor) -> Any:
        raise RuntimeError("a backward marked once_differentiable cannot be differentiated")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that is not recorded, so that a second derivative through it raises."""

    @functools.wraps(backward)
    def unrecorded(ctx: FunctionCtx, *grads: Tensor | None) -> Any:
        with lucid.no_grad():
            returned = backward(ctx, *grads)
        if not lucid.grad_enabled():
            return returned
        values = returned if isinstance(returned, tuple) else (returned,)
        return tuple([x if x is None else _Final.apply(x, *grads) for x in values])

    return unrecorded
