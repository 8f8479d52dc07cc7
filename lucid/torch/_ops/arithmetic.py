"""Elementwise functions of several operands: arithmetic, comparisons and logic."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import lucid
from lucid import Tensor
from lucid._base.dtypes import floating, result_dtype
from lucid._base.modes import grad_enabled
from lucid._engine import apply
from lucid._ops import aliasing, arithmetic, logic, unary
from lucid._ops.record import Op
from lucid._tensor import as_operand
from lucid.torch._ops.table import METHODS, Number, Operand, both, function, method
from lucid.torch._types import DType
from lucid.torch._writes import begin_write, in_place

_PLAIN = frozenset((Tensor, int, float, bool))
_OPERANDS = (Tensor, int, float, complex, np.ndarray, np.generic)


def operand(value: object) -> Any:
    """A tensor or a Python number."""
    if type(value) in _PLAIN:
        return value
    if not isinstance(value, _OPERANDS):
        raise TypeError(f"an operand must be a tensor or a number, got {type(value).__name__}")
    return as_operand("an operand", value)


def common_dtype(*operands: Operand) -> DType:
    """The dtype in which the operands combine."""
    return result_dtype([x.data if isinstance(x, Tensor) else x for x in map(operand, operands)])


def in_dtype(x: Operand, dtype: DType) -> Tensor:
    """A tensor or a number as a tensor of `dtype`."""
    return x.astype(dtype) if isinstance(x, Tensor) else Tensor(x, dtype=dtype)


def alike(*operands: Operand, floats: bool = False) -> list[Tensor]:
    """The operands as tensors of the dtype in which they combine; with `floats`, no integer one."""
    dtype = common_dtype(*operands)
    return [in_dtype(x, floating(dtype) if floats else dtype) for x in operands]


def flat_in(out: Tensor, *others: Operand) -> Tensor:
    """`out` as a function of the other tensors too, with a derivative of zero."""
    for x in others:
        if isinstance(x, Tensor) and x.requires_grad and grad_enabled():
            out = apply(unary.tied, out, x)
    return out


def _binary(op: Op, input: Operand, other: Operand) -> Tensor:
    if not isinstance(input, Tensor) and not isinstance(other, Tensor):
        input = in_dtype(input, common_dtype(input, other))
    return apply(op, operand(input), operand(other))


def _are_like_floats(a: Operand, b: Operand) -> bool:
    if type(a) is not Tensor or type(b) is not Tensor:
        return False
    return (dtype := a.data.dtype) is b.data.dtype and dtype.kind == "f"


def _scaled(input: Operand, other: Operand, old_form: tuple[Operand, ...], alpha: Any) -> Operand:
    """`other * alpha`, also from the older order of arguments, `(alpha, other)`."""
    if old_form:
        alpha, (other,) = other, old_form
    if isinstance(alpha, Tensor):
        alpha = alpha.item()
    if alpha == 1:
        return other
    if _are_like_floats(input, other):
        return other * alpha
    dtype = common_dtype(input, other)
    if isinstance(alpha, float) and dtype.kind in "biu":
        raise RuntimeError(f"alpha must be an integer for integer tensors, got {alpha}")
    if dtype.kind == "b":
        alpha = bool(alpha)
    return (other.astype(dtype) if isinstance(other, Tensor) else other) * alpha


@both()
def add(input: Operand, other: Operand, *old_form: Operand, alpha: Operand = 1) -> Tensor:
    return _binary(arithmetic.add, input, _scaled(input, other, old_form, alpha))


@both("sub subtract")
def sub(input: Operand, other: Operand, *old_form: Operand, alpha: Operand = 1) -> Tensor:
    return _binary(arithmetic.sub, input, _scaled(input, other, old_form, alpha))


@function()
def rsub(input: Operand, other: Operand, *, alpha: Operand = 1) -> Tensor:
    return sub(other, input, alpha=alpha)


@both("mul multiply")
def mul(input: Operand, other: Operand) -> Tensor:
    return _binary(arithmetic.multiply, input, other)


def truncated(x: Tensor) -> Tensor:
    """Each element rounded towards zero."""
    return x.clone() if x.data.dtype.kind in "biu" else lucid.where(x < 0, x.ceil(), x.floor())


@both("div divide")
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return _binary(arithmetic.div, input, other)
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if rounding_mode != "trunc":
        raise RuntimeError(f'rounding_mode must be None, "trunc" or "floor", got {rounding_mode!r}')
    a, b = alike(input, other)
    if a.data.dtype.kind in "fc":
        return truncated(a / b)
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


@both(writes=True)
def true_divide(input: Operand, other: Operand) -> Tensor:
    return _binary(arithmetic.div, input, other)


@both(writes=True)
def floor_divide(input: Operand, other: Operand) -> Tensor:
    return _binary(arithmetic.floor_divide, input, other)


@both(writes=True)
def remainder(input: Operand, other: Operand) -> Tensor:
    return _binary(arithmetic.remainder, input, other)


@both(writes=True)
def fmod(input: Operand, other: Operand) -> Tensor:
    a, b = alike(input, other)
    if a.data.dtype.kind != "f":
        rest = a % b
        return lucid.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)
    sign = lucid.where(a < 0, -1, 1).astype(a.data.dtype)
    return (a * sign) % abs(b) * sign


@both("pow", writes=True)
def _pow(input: Operand, exponent: Operand) -> Tensor:
    if isinstance(exponent, Tensor) and common_dtype(input, exponent).kind == "i":
        # The whole part of a negative power is zero, but for the bases 1 and -1.
        (base, exponent), is_negative = alike(input, exponent), exponent < 0
        out = base ** lucid.where(is_negative, exponent % 2, exponent)
        return out.masked_fill(is_negative & (abs(base) != 1), 0)
    return _binary(arithmetic.power, input, exponent)


@both(writes=True)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    wide = np.dtype("c16" if common_dtype(input, exponent).kind == "c" else "f8")
    return in_dtype(input, wide) ** in_dtype(exponent, wide)


def _updating(names: str, op: Op, rule: Callable[..., Tensor]) -> None:
    """Enter an in-place method that makes one pass where nothing is recorded."""
    general, one_pass = in_place(rule), aliasing.in_place[op]
    takes_alpha = op in (arithmetic.add, arithmetic.sub)

    @method(names)
    def update(input: Tensor, other: Operand, *old_form: Operand, **options: Any) -> Tensor:
        if takes_alpha and (options or old_form):
            other, old_form = _scaled(input, other, old_form, options.pop("alpha", 1)), ()
        if options or old_form or input.data.dtype.kind != "f" or begin_write(input, other):
            return general(input, other, *old_form, **options)
        apply(one_pass, input, operand(other))
        return input


_updating("add_", arithmetic.add, add)
_updating("sub_ subtract_", arithmetic.sub, sub)
_updating("mul_ multiply_", arithmetic.multiply, mul)
_updating("div_ divide_", arithmetic.div, div)


def _adding(name: str, combine: Callable[[Operand, Operand], Tensor]) -> None:
    def term(args: tuple[Any, ...], value: Operand, named: dict[str, Tensor]) -> Tensor:
        if named:
            args = (*args, *[named[key] for key in sorted(named)])
        if len(args) not in (2, 3):
            raise TypeError(f"{name} takes tensor1 and tensor2, got {len(args)} arguments")
        # The older order of arguments has the value first.
        value, first, second = args if len(args) == 3 else (value, *args)
        if isinstance(value, Tensor):
            value = value.item()
        if not _are_like_floats(first, second) and common_dtype(first, second).kind in "biu":
            if name == "addcdiv":
                raise RuntimeError("addcdiv does not divide integers")
            value = int(value.real)
        product = combine(first, second)
        if value == 1:
            return product
        if product.requires_grad or product.data.dtype.kind != "f":
            return product * value
        apply(aliasing.in_place[arithmetic.multiply], product, value)
        return product

    @both(name)
    def fused(input: Tensor, *args: Any, value: Operand = 1, **named: Tensor) -> Tensor:
        return input + term(args, value, named)

    @method(f"{name}_")
    def update(input: Tensor, *args: Any, value: Operand = 1, **named: Tensor) -> Tensor:
        return METHODS["add_"](input, term(args, value, named))


_adding("addcmul", mul)
_adding("addcdiv", div)


@both(writes=True)
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    # From the nearer end, so that the weights 0 and 1 give the ends exactly.
    gap = end - input
    if isinstance(weight, Tensor):
        return lucid.where(abs(weight) < 0.5, input + gap * weight, end - gap * (1 - weight))
    return input + gap * weight if abs(weight) < 0.5 else end - gap * (1 - weight)


@both()
def maximum(input: Tensor, other: Tensor) -> Tensor:
    return input.maximum(other)


@both()
def minimum(input: Tensor, other: Tensor) -> Tensor:
    return input.minimum(other)


@both()
def fmax(input: Tensor, other: Tensor) -> Tensor:
    return lucid.where((input >= other) | other.isnan(), input, other)


@both()
def fmin(input: Tensor, other: Tensor) -> Tensor:
    return lucid.where((input <= other) | other.isnan(), input, other)


@both("clamp clip", writes=True)
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    if min is None and max is None:
        raise RuntimeError("clamp needs min or max")
    return input.clip(min, max)


@both(writes=True)
def clamp_min(input: Tensor, min: Operand) -> Tensor:
    return input.clip(min, None)


@both(writes=True)
def clamp_max(input: Tensor, max: Operand) -> Tensor:
    return input.clip(None, max)


@both("atan2 arctan2", writes=True)
def atan2(input: Tensor, other: Tensor) -> Tensor:
    return input.atan2(other)


@both()
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    return input.logaddexp(other)


@both()
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    return (input * math.log(2)).logaddexp(other * math.log(2)) / math.log(2)


@both(writes=True)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    x, exponent = alike(input, other, floats=True)
    return x * 2**exponent


@both(writes=True)
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    return lucid.where(input == 0, values.detach(), (input > 0).astype(input.data.dtype))


def _comparison(names: str, op: Op) -> None:
    @both(names, writes=True)
    def compare(input: Tensor, other: Operand) -> Tensor:
        if isinstance(other, float) and input.data.dtype.kind in "biu":
            input = input.astype(floating(input.data.dtype))
        return apply(op, input, operand(other))


_comparison("eq", logic.equal)
_comparison("ne not_equal", logic.not_equal)
_comparison("lt less", logic.less)
_comparison("le less_equal", logic.less_equal)
_comparison("gt greater", logic.greater)
_comparison("ge greater_equal", logic.greater_equal)


def _logic(word: str, op: Op) -> None:
    @both(f"bitwise_{word}", writes=True)
    def bitwise(input: Operand, other: Operand) -> Tensor:
        if type(input) is type(other) is Tensor and input.data.dtype is other.data.dtype:
            return apply(op, input, other)
        return apply(op, *alike(input, other))

    @both(f"logical_{word}", writes=True)
    def logical(input: Tensor, other: Tensor) -> Tensor:
        return apply(op, input.bool(), other.bool())


_logic("and", logic.bitwise_and)
_logic("or", logic.bitwise_or)
_logic("xor", logic.bitwise_xor)


@both(writes=True)
def bitwise_not(input: Tensor) -> Tensor:
    return ~input


@both(writes=True)
def logical_not(input: Tensor) -> Tensor:
    return input == 0


@both()
def equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and (input == other).all()


@both()
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    if input.data.dtype != other.data.dtype:
        raise RuntimeError(f"dtypes must match, got {input.data.dtype} and {other.data.dtype}")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"rtol and atol must be at least 0, got {rtol} and {atol}")
    a, b = alike(input.detach(), other.detach(), floats=True)
    gap = abs(a - b)
    close = (input == other) | (gap.isfinite() & (gap <= atol + rtol * abs(b)))
    return close | (a.isnan() & b.isnan()) if equal_nan else close


@both()
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return isclose(input, other, rtol, atol, equal_nan).all()


def check_mask(name: str, mask: Tensor) -> Tensor:
    if not isinstance(mask, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(mask).__name__}")
    if mask.data.dtype.char == "?":
        return mask
    if mask.data.dtype.char != "B":
        raise RuntimeError(f"{name} must hold booleans, got {mask.data.dtype}")
    return mask.bool()


@function()
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    if input is None and other is None:
        return METHODS["nonzero"](condition, as_tuple=True)
    return apply(
        arithmetic.where, operand(input), operand(other), check_mask("condition", condition)
    )


@method("where")
def where_method(input: Tensor, condition: Tensor, other: Operand) -> Tensor:
    return where(condition, input, other)


@both(writes=True)
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    if isinstance(value, Tensor):
        if value.ndim:
            raise RuntimeError(f"value must have no axes, got shape {value.shape}")
        value = value.astype(input.data.dtype)
    elif input.data.dtype.kind in "iu":
        value = int(value.real)
    return input.masked_fill(check_mask("mask", mask), value)
