"""The older names of what is in `compiler`."""

import contextlib

from lucid.torch._compile import OptimizedModule
from lucid.torch._errors import missing_from
from lucid.torch._namespaces import constant, placeholders, submodule
from lucid.torch.compiler import (
    allow_in_graph,
    assume_constant_result,
    disable,
    is_compiling,
    reset,
)

__all__ = ["allow_in_graph", "assume_constant_result", "disable", "is_compiling", "reset"]

graph_break = mark_dynamic = maybe_mark_dynamic = mark_static = mark_static_address = constant(None)
submodule(__name__, "eval_frame", OptimizedModule)
submodule(__name__, "config", suppress_errors=False, cache_size_limit=8, recompile_limit=8)
_INDEXING = placeholders("torch._dynamo", "TransformGetItemToIndex")
submodule(__name__, "_trace_wrapped_higher_order_op", **_INDEXING)
submodule(__name__, "utils", disable_cache_limit=contextlib.nullcontext)
_ERRORS = ("TorchDynamoException", "BackendCompilerFailed", "Unsupported")
submodule(__name__, "exc", *[type(name, (RuntimeError,), {}) for name in _ERRORS])
__getattr__ = missing_from("torch._dynamo")
