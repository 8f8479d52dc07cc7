"""Taking complex tensors apart and putting them together. Every result is a copy."""

import math

from lucid._base.dtypes import floating
from lucid._functions.elementwise import where
from lucid._functions.joining import stack
from lucid._ops import fourier, unary
from lucid._tensor import Tensor, apply, as_tensor
from lucid._tensor.fields import Operand

__all__ = ["angle", "complex", "conj", "imag", "polar", "real", "view_as_complex", "view_as_real"]


def _is_complex(x: Tensor) -> bool:
    return x.data.dtype.kind == "c"


def _parts(input: Operand) -> tuple[Tensor, Tensor]:
    if not _is_complex(x := as_tensor("input", input)):
        raise TypeError(f"input must be complex, got {x.data.dtype}")
    return apply(fourier.split_complex, x)


def _floats(**named: Operand) -> list[Tensor]:
    tensors = [as_tensor(name, value) for name, value in named.items()]
    dtypes = [x.data.dtype for x in tensors]
    if len(set(dtypes)) > 1 or dtypes[0].char not in "fd":
        found = " and ".join(map(str, dtypes))
        raise TypeError(f"{' and '.join(named)} must be all float32 or all float64, got {found}")
    return tensors


def real(input: Operand) -> Tensor:
    """Return the real part. A real tensor is its own."""
    return _parts(x)[0] if _is_complex(x := as_tensor("input", input)) else x


def imag(input: Operand) -> Tensor:
    """Return the imaginary part of a complex tensor."""
    return _parts(input)[1]


def conj(input: Operand) -> Tensor:
    """Return the complex conjugate. A real tensor is its own."""
    return apply(unary.conjugate, x)[0] if _is_complex(x := as_tensor("input", input)) else x


def angle(input: Operand) -> Tensor:
    """Return the phase in [-π, π]. At zero, its gradient is zero."""
    if _is_complex(x := as_tensor("input", input)):
        return apply(fourier.angle, x)
    signs = x.astype(floating(x.data.dtype)).sign()
    return where(signs < 0, math.pi, signs * 0)


def complex(real: Operand, imag: Operand) -> Tensor:
    """Return `real + 1j * imag`, for two tensors of float32 or of float64 that broadcast."""
    return apply(fourier.join_complex, *_floats(real=real, imag=imag))[0]


def polar(abs: Operand, angle: Operand) -> Tensor:
    """Return `abs * exp(1j * angle)`, for two tensors of float32 or of float64 that broadcast."""
    size, phase = _floats(abs=abs, angle=angle)
    return complex(size * phase.cos(), size * phase.sin())


def view_as_real(input: Operand) -> Tensor:
    """Return a copy of a complex tensor with a new last axis: the real and the imaginary part."""
    return stack(_parts(input), -1)


def view_as_complex(input: Operand) -> Tensor:
    """Return a complex tensor of the pairs along the last axis. It undoes `view_as_real`."""
    (pairs,) = _floats(input=input)
    if pairs.shape[-1:] != (2,):
        raise ValueError(f"input must have shape (..., 2), got {pairs.shape}")
    return complex(*pairs.unbind(-1))
