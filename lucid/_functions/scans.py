"""The first-order linear recurrence."""

import numpy as np

from lucid._base.axes import broadcast_axes, check_axis, plain_shape, traced_shape
from lucid._base.checks import check_optional_flag
from lucid._base.dtypes import floating, result_dtype
from lucid._base.modes import modes
from lucid._ops import scans
from lucid._tensor import Tensor, apply, as_operand, beside, wrap
from lucid._tensor.coercion import values_of
from lucid._tensor.fields import Operand

__all__ = ["linear_scan"]


def linear_scan(
    a: Operand, b: Operand, axis: int, initial: Operand | None = None, reverse: bool = False
) -> Tensor:
    """Return every `h[t] = a[t] * h[t - 1] + b[t]` along `axis`, for real or complex numbers.

    `a` and `b` broadcast against each other, so `a` may be one number or one for each channel.
    `initial` is the state before the first step, zero by default, and broadcasts to the result
    without `axis`. With `reverse`, `h[t]` follows from `h[t + 1]`. Subnormal numbers count as zero.
    """
    reverse = check_optional_flag("reverse", reverse)
    given = {"a": a, "b": b} | ({} if initial is None else {"initial": initial})
    operands = [as_operand(name, value) for name, value in given.items()]
    dtype = floating(result_dtype(map(values_of, operands)))
    factors, terms, *first = (
        x.astype(dtype) if isinstance(x, Tensor) else wrap(np.array(x, dtype)) for x in operands
    )
    if model := [x for x in (factors, terms, *first) if x.is_gpu()]:
        factors, terms, *first = (
            x if x.ndim else beside(x, model[0]) for x in (factors, terms, *first)
        )
    try:
        shape = np.broadcast_shapes(factors.data.shape, terms.data.shape)
    except ValueError:
        raise ValueError(
            f"a and b must broadcast together, got shapes {factors.shape} and {terms.shape}"
        ) from None
    axis = check_axis(axis, len(shape))
    state = shape[:axis] + shape[axis + 1 :]
    if first and broadcast_axes(first[0].data.shape, state) is None:
        raise ValueError(
            f"initial must broadcast to {state}, the shape of one step, got {first[0].shape}"
        )
    if modes.watchers:
        shape = traced_shape(shape, factors.shape, terms.shape)
        state = shape[:axis] + shape[axis + 1 :]
    if factors.ndim < len(shape):
        factors = factors.unsqueeze(tuple(range(len(shape) - factors.ndim)))
    terms = terms if list(terms.data.shape) == plain_shape(shape) else terms.broadcast_to(shape)
    start = first[0].broadcast_to(state) if first else None
    return apply(scans.linear_scan, factors, terms, start, axis=axis, reverse=reverse)
