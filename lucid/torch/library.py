"""Operators of your own, as `torch.ops.namespace.name`. What serves a compiler has no effect."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from lucid.torch import ops
from lucid.torch._errors import missing_from
from lucid.torch._namespaces import submodule
from lucid.torch.autograd import Function

__all__ = ["custom_op", "register_autograd", "register_fake"]
__getattr__ = missing_from("torch.library")

_Call = Callable[..., Any]


class CustomOpDef:
    """A function that may be given a gradient of its own."""

    def __init__(self, function: _Call) -> None:
        functools.update_wrapper(self, function)
        self._function = self._call = function

    @property
    def default(self) -> "CustomOpDef":
        """The only overload."""
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        return self._call(*bound.args, **bound.kwargs)

    def register_fake(self, fn: _Call) -> _Call:
        """Accept a function that gives the results' shapes, which is never needed."""
        return fn

    def register_autograd(self, backward: _Call, /, *, setup_context: _Call | None = None) -> None:
        """Give the operator `backward(ctx, *grads)`, after `setup_context(ctx, inputs, output)`."""

        def forward(ctx: object, *inputs: Any) -> Any:
            output = self._function(*inputs)
            if setup_context is not None:
                setup_context(ctx=ctx, inputs=inputs, output=output)
            return output

        members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        operator: Any = type(self._function.__name__, (Function,), members)
        self._call = operator.apply


def custom_op(
    name: str,
    fn: _Call | None = None,
    /,
    *,
    mutates_args: object,
    device_types: object = None,
    schema: str | None = None,
    tags: object = None,
) -> Any:
    """Make a function the operator "namespace::name". Without `fn` this is a decorator."""
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args)
    space, _, own = name.partition("::")
    if not own:
        raise ValueError(f"name must have the form 'namespace::name', got {name!r}")
    setattr(vars(ops).get(space) or submodule(ops.__name__, space), own, made := CustomOpDef(fn))
    return made


def _found(op: str | CustomOpDef) -> CustomOpDef:
    return functools.reduce(getattr, op.split("::"), ops) if isinstance(op, str) else op  # type: ignore[return-value]


def register_fake(op: str | CustomOpDef, func: _Call | None = None, /) -> _Call:
    """`CustomOpDef.register_fake`, for an operator or its name."""
    return _found(op).register_fake if func is None else func


def register_autograd(
    op: str | CustomOpDef, backward: _Call, /, *, setup_context: _Call | None = None
) -> None:
    """`CustomOpDef.register_autograd`, for an operator or its name."""
    _found(op).register_autograd(backward, setup_context=setup_context)
