"""Discrete Fourier transforms, computed by NumPy, with derivatives of any order.

`n`, or `s` for several axes, is the signal's length: the input is cut or padded with zeros to suit
it, and -1 in `s` leaves an axis as it is. `norm` says which direction divides by the length:
"backward" (the default), "forward", or both by its root with "ortho". Float64 and complex128 give
results of that precision, and everything else float32 or complex64.
"""

from collections.abc import Sequence

import numpy as np

from lucid._base import spelling as _spelling
from lucid._base.arrays import Array
from lucid._base.axes import AxisLike, check_axes, check_ints
from lucid._base.checks import check_choice, check_int, check_number
from lucid._base.dtypes import DTypeLike, compute_dtype, numpy_dtype
from lucid._functions.complex_numbers import conj
from lucid._functions.creation import tensor
from lucid._ops import fourier as ops
from lucid._tensor import Tensor, apply, as_tensor
from lucid._tensor.fields import Operand

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

# The power of the length by which a forward transform divides. The inverse has the rest.
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}

_Lengths = Sequence[int] | None


def _power(norm: str | None, inverse: bool) -> float:
    power = _POWERS[check_choice("norm", norm, _POWERS)]
    return 1 - power if inverse else power


def _signal(input: Operand, is_complex: bool) -> Tensor:
    x = as_tensor("input", input)
    if x.data.dtype.kind == "c":
        if not is_complex:
            raise TypeError(f"input must be real, got {x.data.dtype}")
        return x
    dtype = compute_dtype(x.data.dtype)
    dtype = np.promote_types(dtype, np.complex64) if is_complex else dtype
    return x if x.data.dtype == dtype else x.astype(dtype)


def _plan(x: Tensor, s: _Lengths, axis: AxisLike, one_sided: bool = False) -> list[tuple[int, int]]:
    """Each axis with its signal's length. The last axis of `x` may hold a `one_sided` spectrum."""
    given = None if s is None else check_ints("s", s, -1)
    if axis is None and given is not None:
        if len(given) > x.ndim:
            raise ValueError(f"s must have at most {x.ndim} lengths for shape {x.shape}, got {s}")
        axis = range(-len(given), 0)
    axes = check_axes(axis, x.ndim)
    given = (-1,) * len(axes) if given is None else given
    if len(given) != len(axes):
        raise ValueError(f"s and axis must be equally long, got {s} and {axis}")
    own = [x.shape[each] for each in axes]
    if one_sided and own:
        own[-1] = 2 * own[-1] - 2
    lengths = [default if n == -1 else n for n, default in zip(given, own, strict=True)]
    if min(lengths, default=1) < 1:
        raise ValueError(f"the signal's lengths must be at least 1, got {lengths} for {x.shape}")
    return list(zip(axes, lengths, strict=True))


def _resized(x: Tensor, axis: int, size: int) -> Tensor:
    missing = size - x.shape[axis]
    if missing > 0:
        return x.pad([(0, missing if each == axis else 0) for each in range(x.ndim)])
    return x[(*[slice(None)] * axis, slice(size))] if missing else x


def _along(x: Tensor, plan: list[tuple[int, int]], power: float, inverse: bool) -> Tensor:
    for axis, n in reversed(plan):
        x = apply(ops.fft, _resized(x, axis, n), axis=axis, inverse=inverse, scale=n**-power)
    return x


def _complex(input: Operand, s: _Lengths, axis: AxisLike, power: float, inverse: bool) -> Tensor:
    x = _signal(input, True)
    plan = _plan(x, s, axis)
    return _along(x, plan, power, inverse) if plan else x.clone()


def _last_apart(plan: list[tuple[int, int]]) -> tuple[list[tuple[int, int]], int, int]:
    if not plan:
        raise ValueError("a real transform needs at least one axis, got none")
    return plan[:-1], *plan[-1]


def _from_real(input: Operand, s: _Lengths, axis: AxisLike, power: float) -> Tensor:
    x = _signal(input, False)
    others, last, n = _last_apart(_plan(x, s, axis))
    (x,) = apply(ops.rfft, _resized(x, last, n), axis=last, size=n, scale=n**-power)
    return _along(x, others, power, False)


def _to_real(input: Operand, s: _Lengths, axis: AxisLike, power: float) -> Tensor:
    x = _signal(input, True)
    others, last, n = _last_apart(_plan(x, s, axis, one_sided=True))
    x = _along(_resized(x, last, n // 2 + 1), others, power, True)
    return apply(ops.irfft, x, axis=last, size=n, scale=n**-power)


def _one(n: int | None, axis: int) -> tuple[_Lengths, int]:
    return None if n is None else (check_int("n", n, 1),), check_int("axis", axis)


def fft(input: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """Return the discrete Fourier transform along one axis."""
    return fftn(input, *_one(n, axis), norm)


def fft2(
    input: Operand, s: _Lengths = None, axis: AxisLike = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `fftn`, by default along the last two axes."""
    return fftn(input, s, axis, norm)


def fftn(
    input: Operand, s: _Lengths = None, axis: AxisLike = None, norm: str | None = None
) -> Tensor:
    """Return `fft` along several axes, by default all."""
    return _complex(input, s, axis, _power(norm, False), False)


def ifft(input: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `fft`."""
    return ifftn(input, *_one(n, axis), norm)


def ifft2(
    input: Operand, s: _Lengths = None, axis: AxisLike = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `ifftn`, by default along the last two axes."""
    return ifftn(input, s, axis, norm)


def ifftn(
    input: Operand, s: _Lengths = None, axis: AxisLike = None, norm: str | None = None
) -> Tensor:
    """Return the inverse of `fftn`."""
    return _complex(input, s, axis, _power(norm, True), True)


def rfft(input: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """Return `fft` of a real signal: the `n // 2 + 1` frequencies that are not negative."""
    return rfftn(input, *_one(n, axis), norm)


def rfft2(
    input: Operand, s: _Lengths = None, axis: AxisLike = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `rfftn`, by default along the last two axes."""
    return rfftn(input, s, axis, norm)


def rfftn(
    input: Operand, s: _Lengths = None, axis: AxisLike = None, norm: str | None = None
) -> Tensor:
    """Return `fftn` of a real signal, one-sided along the last of the axes."""
    return _from_real(input, s, axis, _power(norm, False))


def irfft(input: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `rfft`. An odd length must be given as `n`."""
    return irfftn(input, *_one(n, axis), norm)


def irfft2(
    input: Operand, s: _Lengths = None, axis: AxisLike = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `irfftn`, by default along the last two axes."""
    return irfftn(input, s, axis, norm)


def irfftn(
    input: Operand, s: _Lengths = None, axis: AxisLike = None, norm: str | None = None
) -> Tensor:
    """Return the inverse of `rfftn`. An odd last length must be given in `s`."""
    return _to_real(input, s, axis, _power(norm, True))


def hfft(input: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """Return `fft` of a Hermitian signal, given by its first half. The result is real."""
    return hfftn(input, *_one(n, axis), norm)


def hfft2(
    input: Operand, s: _Lengths = None, axis: AxisLike = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `hfftn`, by default along the last two axes."""
    return hfftn(input, s, axis, norm)


def hfftn(
    input: Operand, s: _Lengths = None, axis: AxisLike = None, norm: str | None = None
) -> Tensor:
    """Return `fftn` of a Hermitian signal, given by half of the last of the axes."""
    return _to_real(conj(input), s, axis, _power(norm, False))


def ihfft(input: Operand, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """Return the inverse of `hfft`."""
    return ihfftn(input, *_one(n, axis), norm)


def ihfft2(
    input: Operand, s: _Lengths = None, axis: AxisLike = (-2, -1), norm: str | None = None
) -> Tensor:
    """Return `ihfftn`, by default along the last two axes."""
    return ihfftn(input, s, axis, norm)


def ihfftn(
    input: Operand, s: _Lengths = None, axis: AxisLike = None, norm: str | None = None
) -> Tensor:
    """Return the inverse of `hfftn`."""
    return conj(_from_real(input, s, axis, _power(norm, True)))


def _frequencies(
    bins: Array, n: int, d: float, dtype: DTypeLike | None, requires_grad: bool
) -> Tensor:
    if (chosen := numpy_dtype(float if dtype is None else dtype)).kind not in "fc":
        raise TypeError(f"dtype must be a float or complex type, got {dtype!r}")
    if check_number("d", d) == 0:
        raise ValueError(f"d must not be zero, got {d!r}")
    return tensor(bins / (max(n, 1) * float(d)), requires_grad, dtype=chosen)


def fftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Return the frequency of each bin of `fft`, for `n` samples that lie `d` apart."""
    bins = np.arange(n := check_int("n", n, 0))
    bins[(n + 1) // 2 :] -= n
    return _frequencies(bins, n, d, dtype, requires_grad)


def rfftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Return the frequency of each bin of `rfft`, for `n` samples that lie `d` apart."""
    return _frequencies(np.arange(check_int("n", n, 0) // 2 + 1), n, d, dtype, requires_grad)


def _shifted(input: Operand, axis: AxisLike, sign: int) -> Tensor:
    x = as_tensor("input", input)
    axes = check_axes(axis, x.ndim)
    return x.roll([sign * (x.shape[each] // 2) for each in axes], axes) if axes else x.clone()


def fftshift(input: Operand, axis: AxisLike = None) -> Tensor:
    """Move the frequency zero to the middle of the axes, by default of all."""
    return _shifted(input, axis, 1)


def ifftshift(input: Operand, axis: AxisLike = None) -> Tensor:
    """Undo `fftshift`."""
    return _shifted(input, axis, -1)


_spelling.explain_keywords(globals())
