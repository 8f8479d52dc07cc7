"""Fourier transforms, the parts of complex numbers, and frames. All are primitives."""

from lucid._composed.table import Gradients, gradient
from lucid._composed.unary import conjugate
from lucid._functions.creation import zeros_like
from lucid._functions.elementwise import where
from lucid._ops import fourier as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply, wrap


@gradient(ops.fft)
def _fft(needs: Needs, grad: Tensor, result: None, x: Tensor, **options: object) -> Gradients:
    return (apply(ops.fft, grad, **options),)


@gradient(ops.rfft)
def _rfft(
    needs: Needs,
    grads: list[Tensor],
    result: None,
    x: Tensor,
    *,
    axis: int,
    size: int,
    scale: float,
) -> Gradients:
    shares = grads[0] / wrap(ops.mirrored(size, axis, x.ndim, x.data.dtype))
    return (apply(ops.irfft, shares, axis=axis, size=size, scale=scale),)


@gradient(ops.irfft)
def _irfft(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *, axis: int, size: int, scale: float
) -> Gradients:
    (spectrum,) = apply(ops.rfft, grad, axis=axis, size=size, scale=scale)
    return (spectrum * wrap(ops.mirrored(size, axis, x.ndim, grad.data.dtype)),)


@gradient(ops.join_complex)
def _join_complex(needs: Needs, grads: list[Tensor], result: None, *parts: Tensor) -> Gradients:
    return apply(ops.split_complex, grads[0])


@gradient(ops.split_complex)
def _split_complex(needs: Needs, grads: list[Tensor | None], result: None, x: Tensor) -> Gradients:
    given = next(grad for grad in grads if grad is not None)
    return apply(ops.join_complex, *[zeros_like(given) if g is None else g for g in grads])


@gradient(ops.angle)
def _angle(needs: Needs, grad: Tensor, result: None, x: Tensor) -> Gradients:
    return (where(x == 0, 0, grad) * 1j / conjugate(where(x == 0, 1, x)),)


@gradient(ops.frames)
def _frames(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *, size: int, hop: int
) -> Gradients:
    return (apply(ops.overlap_add, grad, hop=hop, length=x.shape[-1]),)


@gradient(ops.overlap_add)
def _overlap_add(
    needs: Needs, grad: Tensor, result: None, x: Tensor, *, hop: int, length: int
) -> Gradients:
    return (apply(ops.frames, grad, size=x.shape[-1], hop=hop),)
