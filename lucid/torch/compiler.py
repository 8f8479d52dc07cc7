"""Hints for PyTorch's compiler, which have no effect here."""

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

is_compiling = is_dynamo_compiling = is_exporting = constant(False)
allow_in_graph = assume_constant_result = disable = decorator
reset = cudagraph_mark_step_begin = constant(None)
__getattr__ = missing_from("torch.compiler")
