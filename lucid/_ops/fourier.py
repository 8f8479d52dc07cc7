"""Discrete Fourier transforms, the parts of complex numbers, and frames of a signal.

A transform is a plain sum, times `scale`. Ops that are not holomorphic return tuples.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lucid._base.arrays import Array, contiguous, copy_into
from lucid._kernels import empty
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Result, moves_only, op


def _cost(out: Array | tuple[Array], x: Array, *, axis: int, **options: object) -> int:
    """The customary 5 n log2(n) for complex numbers, and half of that for real ones."""
    result = out[0] if isinstance(out, tuple) else out
    longer = max(x, result, key=lambda array: array.shape[axis])
    rate = 5 if x.dtype == result.dtype else 2.5
    return int(rate * longer.size * math.log2(longer.shape[axis]))


def _run(transform: Callable[..., Array], x: Array, size: int, axis: int, scale: float) -> Array:
    # Unless it has to scale, NumPy takes its float64 loop for float32 too, which is slower.
    norm = "backward" if transform in (np.fft.ifft, np.fft.irfft) else "forward"
    with np.errstate(all="ignore"):
        out = transform(x, size, axis, norm)
        if not math.isclose(scale * size, 1, rel_tol=1e-15):
            parts = out[..., None].view(out.real.dtype)
            parts *= scale * size
    return out


def _complex(x: Array, axis: int, inverse: bool, scale: float) -> Array:
    return _run(np.fft.ifft if inverse else np.fft.fft, x, x.shape[axis], axis, scale)


@op(cost=_cost, ignores=(0,))
def fft(needs: Needs, x: Array, *, axis: int, inverse: bool, scale: float) -> Result:
    """Its matrix is symmetric, so the gradient is the same transform."""
    return _complex(x, axis, inverse, scale), lambda g: (_complex(g, axis, inverse, scale),), ()


def mirrored(size: int, axis: int, ndim: int, dtype: np.dtype[np.generic]) -> Array:
    """How many bins of the whole spectrum each bin of the one-sided one stands for."""
    counts = np.ones(size // 2 + 1, dtype)
    counts[1 : (size + 1) // 2] = 2
    return counts.reshape(-1, *[1] * (ndim - 1 - axis))


@op(cost=_cost, ignores=(0,))
def rfft(needs: Needs, x: Array, *, axis: int, size: int, scale: float) -> Result:
    """`x` has `size` values along the axis."""
    shares = 1 / mirrored(size, axis, x.ndim, x.dtype) if needs[0] else 1

    def vjp(grads: list[Array | None]) -> Grads:
        return (_run(np.fft.irfft, maps.multiply(grads[0], shares), size, axis, scale),)

    return (_run(np.fft.rfft, x, size, axis, scale),), vjp, ()


@op(cost=_cost, ignores=(0,))
def irfft(needs: Needs, x: Array, *, axis: int, size: int, scale: float) -> Result:
    """`x` has `size // 2 + 1` values along the axis."""

    def vjp(grad: Array) -> Grads:
        spectrum = _run(np.fft.rfft, grad, size, axis, scale)
        return (maps.multiply(spectrum, mirrored(size, axis, grad.ndim, grad.dtype)),)

    return _run(np.fft.irfft, x, size, axis, scale), vjp, ()


def _joined(real: Array, imag: Array) -> Array:
    shape = np.broadcast_shapes(real.shape, imag.shape)
    out = empty(shape, np.promote_types(real.dtype, np.complex64))
    out.real, out.imag = real, imag
    return out


def _part(part: Array) -> Array:
    return copy_into(empty(part.shape, part.dtype), part)


@op(cost=moves_only, ignores=(0, 1))
def join_complex(needs: Needs, real: Array, imag: Array) -> Result:
    return (_joined(real, imag),), lambda grads: (_part(grads[0].real), _part(grads[0].imag)), ()


@op(cost=moves_only, ignores=(0,))
def split_complex(needs: Needs, x: Array) -> Result:
    zero = np.zeros((), x.real.dtype)

    def vjp(grads: list[Array | None]) -> Grads:
        return (_joined(*[zero if grad is None else grad for grad in grads]),)

    return (_part(x.real), _part(x.imag)), vjp, ()


@op()
def angle(needs: Needs, x: Array) -> Result:
    def vjp(grad: Array) -> Grads:
        with np.errstate(all="ignore"):
            return (np.where(x == 0, 0, 1j * grad / x.conj()),)

    return np.asarray(np.angle(x)), vjp, (x,)


def _frames(x: Array, size: int, hop: int) -> Array:
    return _part(sliding_window_view(x, size, -1)[..., ::hop, :])


def _overlap_add(frames: Array, hop: int, length: int) -> Array:
    *batch, count, size = frames.shape
    out = np.zeros((*batch, length), frames.dtype)
    frames = contiguous(frames)
    with np.errstate(all="ignore"):
        if count * hop < size:
            for number in range(count):
                out[..., number * hop : number * hop + size] += frames[..., number, :]
            return out
        # Within one hop of their starts, the frames do not overlap.
        places = sliding_window_view(out, size, -1, writeable=True)[..., ::hop, :][..., :count, :]
        for start in range(0, size, hop):
            stretch = places[..., start : start + hop]
            stretch += frames[..., start : start + hop]
    return out


@op(cost=moves_only, ignores=(0,))
def frames(needs: Needs, x: Array, *, size: int, hop: int) -> Result:
    """(..., length) to (..., count, size): every whole frame that starts at a multiple of `hop`."""
    length = x.shape[-1]
    return _frames(x, size, hop), lambda grad: (_overlap_add(grad, hop, length),), ()


@op(ignores=(0,))
def overlap_add(needs: Needs, x: Array, *, hop: int, length: int) -> Result:
    """The sum of the frames that `frames` would cut from `length` values, each in its place."""
    size = x.shape[-1]
    return _overlap_add(x, hop, length), lambda grad: (_frames(grad, size, hop),), ()
