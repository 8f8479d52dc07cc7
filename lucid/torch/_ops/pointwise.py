"""Elementwise functions of one tensor."""

import math
from collections.abc import Callable

import numpy as np

import lucid
from lucid import Tensor, special
from lucid._base.dtypes import floating
from lucid._engine import apply
from lucid._ops import activation, elementary, logic, unary
from lucid._ops.record import Op
from lucid.nn import functional
from lucid.torch import _types as types
from lucid.torch._ops.arithmetic import truncated
from lucid.torch._ops.creation import cast, in_usual_order
from lucid.torch._ops.table import Operand, axis_of, both, function, method
from lucid.torch._writes import in_memory_of, read_only

# The functions that are one op, by all their names.
UNARY: dict[str, Op] = {
    name: op
    for names, op in {
        "abs absolute": unary.absolute,
        "acos arccos": unary.arccos,
        "acosh arccosh": elementary.arccosh,
        "asin arcsin": unary.arcsin,
        "asinh arcsinh": elementary.arcsinh,
        "atan arctan": unary.arctan,
        "atanh arctanh": elementary.arctanh,
        "ceil": unary.ceil,
        "cos": unary.cos,
        "cosh": unary.cosh,
        "erf": unary.erf,
        "exp": unary.exp,
        "expm1": unary.expm1,
        "floor": unary.floor,
        "log": unary.log,
        "log10": elementary.log10,
        "log1p": unary.log1p,
        "log2": unary.log2,
        "neg negative": unary.neg,
        "reciprocal": unary.reciprocal,
        "rsqrt": unary.rsqrt,
        "sigmoid": unary.sigmoid,
        "sin": unary.sin,
        "sinh": unary.sinh,
        "sqrt": unary.sqrt,
        "tan": unary.tan,
        "tanh": unary.tanh,
        "isfinite": logic.isfinite,
        "isinf": logic.isinf,
        "isnan": logic.isnan,
    }.items()
    for name in names.split()
}


def tensor_argument(input: object) -> Tensor:
    """Refuse a number or an array where only a tensor will do."""
    if not isinstance(input, Tensor):
        raise TypeError(f"input must be a tensor, got {type(input).__name__}")
    return input


def _one_op(op: Op) -> Callable[[Tensor], Tensor]:
    return lambda input: apply(op, tensor_argument(input))


for _name, _op in UNARY.items():
    both(_name, writes=not _name.startswith("is"))(_one_op(_op))
for _name in ("digamma", "erfc", "erfinv", "exp2", "i0", "lgamma", "sinc"):
    both(_name, writes=True)(getattr(special, _name))


def floated(x: Tensor) -> Tensor:
    """`x`, with integers as the default float."""
    return tensor_argument(x).astype(floating(x.data.dtype))


@both(writes=True)
def square(input: Tensor) -> Tensor:
    return (input.long() if input.data.dtype.kind == "b" else input).square()


@both(writes=True)
def sign(input: Tensor) -> Tensor:
    out = input.sign()
    return out.nan_to_num() if out.data.dtype.kind == "f" else out


@both(writes=True)
def sgn(input: Tensor) -> Tensor:
    if input.data.dtype.kind != "c":
        return sign(input)
    size = abs(input)
    return (input / size.masked_fill(size == 0, 1)).masked_fill(size == 0, 0)


@both()
def positive(input: Tensor) -> Tensor:
    return input


@both("round", writes=True)
def _round(input: Tensor, *, decimals: int = 0) -> Tensor:
    return input.round(decimals)


@both("trunc fix", writes=True)
def trunc(input: Tensor) -> Tensor:
    return truncated(input)


@both(writes=True)
def frac(input: Tensor) -> Tensor:
    return input - truncated(input)


@both(writes=True)
def deg2rad(input: Tensor) -> Tensor:
    return input * (math.pi / 180)


@both(writes=True)
def rad2deg(input: Tensor) -> Tensor:
    return input * (180 / math.pi)


@both(writes=True)
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    if eps is not None and eps > 0.5:
        return special.logit(lucid.where(input < eps, eps, input.clip(eps, 1 - eps)))
    return special.logit(input, None if eps is None or eps < 0 else eps)


@both(writes=True)
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    if input.data.dtype.kind == "c":
        parts = lucid.view_as_real(input).nan_to_num(nan, posinf, neginf)
        return lucid.view_as_complex(parts)
    return input.nan_to_num(nan, posinf, neginf)


@both()
def isposinf(input: Tensor) -> Tensor:
    return input == math.inf


@both()
def isneginf(input: Tensor) -> Tensor:
    return input == -math.inf


@both()
def isreal(input: Tensor) -> Tensor:
    if input.data.dtype.kind == "c":
        return lucid.imag(input) == 0
    return lucid.ones_like(input, dtype=bool)


@both(writes=True)
def relu(input: Tensor) -> Tensor:
    return functional.relu(input)


@both()
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    return input.masked_fill(abs(input) <= lambd, 0)


@both()
def softmax(input: Tensor, dim: int, dtype: types.dtype | None = None) -> Tensor:
    return _normalised(cast(input, dtype), dim, False)


@both()
def log_softmax(input: Tensor, dim: int, dtype: types.dtype | None = None) -> Tensor:
    return _normalised(cast(input, dtype), dim, True)


def _normalised(x: Tensor, dim: int, logarithm: bool) -> Tensor:
    if x.data.dtype.kind != "f":
        raise RuntimeError(f"{'log_' * logarithm}softmax needs floats, got {x.data.dtype}")
    return in_usual_order(apply(activation.softmax, x, axis=axis_of(x, dim), logarithm=logarithm))


@function()
def polygamma(n: int, input: Tensor) -> Tensor:
    return special.polygamma(n, input)


@method("polygamma", writes=True)
def polygamma_method(input: Tensor, n: int) -> Tensor:
    return special.polygamma(n, input)


@both(writes=True)
def mvlgamma(input: Tensor, p: int) -> Tensor:
    return special.multigammaln(input, p)


@both(writes=True)
def igamma(input: Tensor, other: Tensor) -> Tensor:
    return special.gammainc(input, other)


@both(writes=True)
def igammac(input: Tensor, other: Tensor) -> Tensor:
    return special.gammaincc(input, other)


@both(writes=True)
def xlogy(input: Operand, other: Operand) -> Tensor:
    return special.xlogy(input, other)


@function()
def real(input: Tensor) -> Tensor:
    if input.data.dtype.kind != "c":
        return input
    return in_memory_of(input, np.real, lambda: lucid.real(input))


@function()
def imag(input: Tensor) -> Tensor:
    if input.data.dtype.kind != "c":
        raise RuntimeError(f"imag needs a complex tensor, got {input.data.dtype}")
    return in_memory_of(input, np.imag, lambda: lucid.imag(input))


@both("conj conj_physical", writes=True)
def conj(input: Tensor) -> Tensor:
    return lucid.conj(input) if input.data.dtype.kind == "c" else input


@both("resolve_conj resolve_neg")
def resolved(input: Tensor) -> Tensor:
    return input


@both()
def angle(input: Tensor) -> Tensor:
    return lucid.angle(floated(input))


@function("complex")
def _complex(real: Tensor, imag: Tensor) -> Tensor:
    return lucid.complex(real, imag)


@function()
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    return lucid.polar(abs, angle)


@function()
def view_as_real(input: Tensor) -> Tensor:
    if (array := input.data).dtype.kind != "c":
        raise RuntimeError(f"view_as_real needs a complex tensor, got {array.dtype}")
    code = array.dtype.char.lower()
    return in_memory_of(input, lambda x: x[..., None].view(code), lambda: lucid.view_as_real(input))


@function()
def view_as_complex(input: Tensor) -> Tensor:
    array = input.data
    if array.dtype.char not in "fd" or array.shape[-1:] != (2,) or not array.size:
        return lucid.view_as_complex(input)
    if array.strides[-1] != array.itemsize:
        # lucid picks its own layouts, so these pairs may be neighbours in PyTorch.
        return read_only(lucid.view_as_complex(input))
    code = array.dtype.char.upper()
    return in_memory_of(input, lambda x: x.view(code)[..., 0], lambda: lucid.view_as_complex(input))


@method()
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    slopes = weight.reshape((-1, *[1] * (input.ndim - 2)) if input.ndim > 1 else ())
    return lucid.where(input > 0, input, input * slopes)
