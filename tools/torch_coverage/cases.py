"""The operators, and the ways to call each."""

import fnmatch
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

import lucid.torch as ours
from tools.torch_coverage.twins import rebound

_PRIVATE = "_[!_]* torch.* jiterator* native_* *_backward slice bmm.triton* hash_tensor masked.*"
_SPARSE = "sparse.* to_sparse"
_RANDOM = """
    bernoulli cauchy exponential geometric log_normal multinomial normal* rand* uniform *_lowrank
    *dropout* *.rrelu *.fractional_max_pool* *.multi_head_attention_forward
"""
_UNINITIALISED = "*empty* resize_*"
_LEFT_OUT = f"{_PRIVATE} {_SPARSE} {_RANDOM} {_UNINITIALISED}".split()
# Larger samples of special values take long, and show nothing more.
_MOST_ELEMENTS = 5000

FORMS = {
    "function": "the samples, as they are",
    "method": "as a method",
    "in-place": "as a method that writes to a copy of the input",
    "strided": "with gaps between the elements in memory",
    "out": "with out=",
    "keywords": "with each argument by name",
    "special": "values on the longer list of samples, with infinities, NaN and mixed dtypes",
    "second": "with second derivatives",
    "errors": "the samples that must raise",
}
Function = Callable[..., Any]


class Case(NamedTuple):
    """One call in both libraries. `steady` removes what the result does not define."""

    mine: Function
    theirs: Function
    args: list[Any]
    kwargs: dict[str, Any]
    steady: Function


def full_name(op: Any) -> str:
    return f"{op.name}.{op.variant_test_name}" if op.variant_test_name else op.name


@functools.cache
def operators() -> list[Any]:
    """The public, deterministic operators on dense tensors."""
    from torch.testing._internal.common_methods_invocations import op_db

    def is_left_out(op: Any) -> bool:
        return any(fnmatch.fnmatchcase(full_name(op), pattern) for pattern in _LEFT_OUT)

    return [op for op in op_db if not is_left_out(op)]


def _our_function(op: Any) -> Function:
    if isinstance(op.op, types.FunctionType) and op.op.__module__.startswith("torch.testing"):
        return rebound(op.op)
    is_function = "." in op.name or callable(getattr(torch, op.name, None))
    if op.name.startswith("__") or not is_function:
        return _method(op.name)
    return lambda *args, **kwargs: functools.reduce(getattr, op.name.split("."), ours)(
        *args, **kwargs
    )


def _method(name: str) -> Function:
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def _in_place(name: str) -> Function:
    def write(x: Any, *args: Any, **kwargs: Any) -> Any:
        target = x.clone()
        getattr(target, f"{name}_")(*args, **kwargs)
        return target

    return write


def _into(function: Function, package: Any) -> Function:
    def write(*args: Any, **kwargs: Any) -> Any:
        first = function(*args, **kwargs)
        if isinstance(first, package.Tensor):
            out = first.new_empty(0)
        else:
            out = tuple([x.new_empty(0) for x in first])
        function(*args, **kwargs, out=out)
        return out

    return write


def _namings(op: Any, count: int) -> Iterator[list[str]]:
    """Names for the first `count` arguments, from each of the operator's signatures."""
    if inspect.isfunction(op.op):
        lists = [list(inspect.signature(op.op).parameters)]
    else:
        packet = getattr(torch.ops.aten, getattr(op.op, "__name__", ""), None)
        schemas = [getattr(packet, x)._schema for x in packet.overloads()] if packet else []
        lists = [[x.name for x in each.arguments if not x.kwarg_only] for each in schemas]
    found = {tuple(names[:count]) for names in lists if len(names) >= count}
    for names in sorted(found):
        yield ["input" if name == "self" else name for name in names]


def _samples(op: Any, dtype: torch.dtype, form: str) -> Iterator[Any]:
    if form == "errors":
        errors = op.error_inputs("cpu", set_seed=False) if op.error_inputs_func else ()
        return (each.sample_input for each in errors)
    if form == "special":
        found = op.reference_inputs("cpu", dtype, False, set_seed=False)
        return (x for x in found if getattr(x.input, "numel", int)() <= _MOST_ELEMENTS)
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    found = op.sample_inputs("cpu", dtype, has_gradient and form != "out", set_seed=False)
    return (x.noncontiguous() for x in found) if form == "strided" else found


def cases(op: Any, dtype: torch.dtype, form: str) -> Iterator[Case]:
    """The calls of an operator in one of the `FORMS`."""
    mine, theirs = _our_function(op), op.op
    if form in ("method", "in-place"):
        variant = op.method_variant if form == "method" else op.inplace_variant
        if variant is None or "." in op.name or hasattr(op.op, "__code__"):
            return
        mine = theirs = (_method if form == "method" else _in_place)(op.name)
    elif form == "out":
        if not op.supports_out:
            return
        mine, theirs = _into(mine, ours), _into(theirs, torch)
    elif form == "special" and op.reference_inputs_func is None:
        return
    for sample in _samples(op, dtype, form):
        if sample.kwargs.get("dropout_p"):
            continue
        args, steady = [sample.input, *sample.args], sample.output_process_fn_grad
        if form != "keywords":
            yield Case(mine, theirs, args, sample.kwargs, steady)
        elif not op.name.startswith("__"):
            for names in _namings(op, len(args)):
                named = dict(zip(names, args, strict=True))
                yield Case(mine, theirs, [], named | sample.kwargs, steady)
