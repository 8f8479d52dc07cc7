"""Short ways for the commonest calls, on plain tensors with plain arguments.

Each does what its general form does, and hands over to that for anything else, errors included.
"""

import functools
from collections.abc import Callable
from typing import Any

from lucid import Tensor
from lucid._engine import apply
from lucid._ops import arithmetic, indexing, shapes
from lucid._ops.matmul import matmul
from lucid._ops.record import Op
from lucid.torch._bridge import PLAIN_TENSORS, PUBLIC_FORMS, TensorBase, translated, wrap
from lucid.torch._errors import LUCID_ERRORS
from lucid.torch._fast_writes import fast_writes
from lucid.torch._meta import with_meta
from lucid.torch._ops import FUNCTIONS, METHODS
from lucid.torch._ops.pointwise import UNARY
from lucid.torch._ties import is_view_in_pytorch, tie
from lucid.torch._types import Size

__all__ = ["FAST_FUNCTIONS", "FAST_METHODS", "fast_binary", "fast_matmul", "fast_unary"]

Call = Callable[..., Any]
_MAY_COPY = ("contiguous", "flatten", "ravel", "reshape", "reshape_as", "view", "view_as")
_SLOT = vars(TensorBase)["_lucid"]
_SHAPES = frozenset((tuple, list, Size))


def fast_unary(op: Op, general: Call) -> Call:
    """`general`, for a function that is `op` of one tensor."""

    @functools.wraps(general)
    def call(input: Any, **options: Any) -> Any:
        if type(input) in PLAIN_TENSORS and not options:
            try:
                return wrap(apply(op, input._lucid))
            except LUCID_ERRORS:
                pass
        return general(input, **options)

    return call


def fast_binary(op: Op, general: Call, reflected: bool = False) -> Call:
    """`general`, for an operator that is `op` of a tensor and a tensor or a number."""

    def call(self: Any, other: Any) -> Any:
        if type(self) in PLAIN_TENSORS:
            kind = type(other)
            try:
                if kind is float or kind is int:
                    if reflected:
                        return wrap(apply(op, other, self._lucid))
                    return wrap(apply(op, self._lucid, other))
                if kind in PLAIN_TENSORS and not reflected and op is not arithmetic.power:
                    return wrap(apply(op, self._lucid, other._lucid))
            except LUCID_ERRORS:
                pass
        return general(self, other)

    return functools.wraps(general)(call)


def fast_matmul(general: Call) -> Call:
    """`general`, for a product of two tensors."""

    @functools.wraps(general)
    def call(input: Any, other: Any, **options: Any) -> Any:
        if type(input) in PLAIN_TENSORS and type(other) in PLAIN_TENSORS and not options:
            a, b = input._lucid, other._lucid
            if a.data.dtype is b.data.dtype:
                try:
                    return wrap(apply(matmul, a, b))
                except LUCID_ERRORS:
                    pass
        return general(input, other, **options)

    return call


def _reshaping(general: Call, may_copy: bool) -> Call:
    @functools.wraps(general)
    def call(input: Any, *sizes: Any, **options: Any) -> Any:
        if type(input) in PLAIN_TENSORS and sizes and not options:
            x = input._lucid
            shape = tuple(sizes[0]) if len(sizes) == 1 and type(sizes[0]) in _SHAPES else sizes
            for size in shape:
                if type(size) is not int or size < -1:
                    break
            else:
                if x.data.flags.c_contiguous or (may_copy and x._holder.data.flags.c_contiguous):
                    try:
                        return wrap(apply(shapes.reshape, x, shape=shape))
                    except LUCID_ERRORS:
                        pass
        return general(input, *sizes, **options)

    return call


def _has_own_values(x: object) -> bool:
    """Whether this is a tensor, and not of a kind that hides `_lucid`, as bfloat16 does."""
    return getattr(type(x), "_lucid", None) is _SLOT


def _tying(general: Call) -> Call:
    """`general`, for a function that may copy a tensor where PyTorch's shares its memory."""
    name = general.__name__

    @functools.wraps(general)
    def call(*args: Any, **options: Any) -> Any:
        out = general(*args, **options)
        input: Any = args[0] if args else options.get("input")
        if out is input or not (_has_own_values(input) and _has_own_values(out)):
            return out
        x, result = input._lucid, out._lucid
        if result._holder is x._holder or x.is_gpu() or not x.data.size:
            return out
        shape = None if name in ("contiguous", "ravel") else result.data.shape
        is_view = name.startswith("view") and result.data.dtype == x.data.dtype
        if result.data.flags.c_contiguous and (is_view or is_view_in_pytorch(x, shape)):
            tie(input, out)
        return out

    return call


def _reducing(general: Call, rule: Callable[..., Tensor]) -> Call:
    @functools.wraps(general)
    def call(input: Any, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
        if type(input) in PLAIN_TENSORS and not options and (dim is None or type(dim) is int):
            x = input._lucid
            if x.data.dtype.kind == "f":
                try:
                    return wrap(rule(x, dim, keepdim))
                except LUCID_ERRORS:
                    pass
        if dim is None and not keepdim:
            return general(input, **options)
        return general(input, **options, **({} if dim is None else {"dim": dim}), keepdim=keepdim)

    return call


def _indexing(general: Call) -> Call:
    @functools.wraps(general)
    def call(self: Any, index: Any) -> Any:
        if type(self) not in PLAIN_TENSORS:
            return general(self, index)
        if type(index) is int:
            return wrap(apply(indexing.getitem, self._lucid, index=(index, ...)))
        parts = index if type(index) is tuple else (index,)
        tail: tuple[Any, ...] = (...,)
        for part in parts:
            if type(part) is slice:
                start, stop = part.start, part.stop
                if (
                    not (part.step is None or (type(part.step) is int and part.step > 0))
                    or not (start is None or type(start) is int)
                    or not (stop is None or type(stop) is int)
                ):
                    return general(self, index)
            elif part is ...:
                tail = ()
            elif type(part) is not int and part is not None:
                return general(self, index)
        return wrap(apply(indexing.getitem, self._lucid, index=parts + tail))

    return call


def _shortened(table: dict[str, Call]) -> dict[str, Call]:
    general = {name: translated(rule, name) for name, rule in table.items()}
    inner = dict(general)
    general |= {name: _tying(general[name]) for name in _MAY_COPY if name in table}
    short = {name: fast_unary(op, general[name]) for name, op in UNARY.items()}
    short["matmul"] = fast_matmul(general["matmul"])
    short["reshape"] = _reshaping(general["reshape"], True)
    short["sum"] = _reducing(general["sum"], Tensor.sum)
    short["mean"] = _reducing(general["mean"], Tensor.mean)
    if table is METHODS:
        short["view"] = _reshaping(general["view"], False)
        short["__getitem__"] = _indexing(general["__getitem__"])
        short |= fast_writes(general)
    for name, outer in (general | short).items():
        if outer is not inner[name]:
            PUBLIC_FORMS[inner[name]] = outer
    return with_meta(general | short)


# Every function and method, in its short way if it has one.
FAST_FUNCTIONS, FAST_METHODS = _shortened(FUNCTIONS), _shortened(METHODS)
# Pickle finds a function by these, as when a module keeps `torch.tanh` for its activation.
for _name, _function in FAST_FUNCTIONS.items():
    _function.__module__, _function.__qualname__ = "lucid.torch", _name
