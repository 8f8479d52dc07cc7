"""Hints for PyTorch's compiler. Only `disable` has an effect here."""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from lucid._engine import outside_ops
from lucid.torch._errors import missing_from
from lucid.torch._namespaces import constant, decorator

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "cudagraph_mark_step_begin",
    "disable",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "reset",
]


def disable(fn: Callable[..., Any] | None = None, *args: object, **options: object) -> Any:
    """Mark a function whose Python must always run, so that its compiled callers run eagerly."""
    if not isinstance(fn, FunctionType | MethodType):
        return fn if callable(fn) else disable

    @functools.wraps(fn)
    def disabled(*args: object, **kwargs: object) -> Any:
        outside_ops("calls a function for which compilation is disabled")
        return fn(*args, **kwargs)

    return disabled


is_compiling = is_dynamo_compiling = is_exporting = constant(False)
allow_in_graph = assume_constant_result = decorator
reset = cudagraph_mark_step_begin = constant(None)
__getattr__ = missing_from("torch.compiler")
