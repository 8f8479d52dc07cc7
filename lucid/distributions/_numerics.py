"""Small formulas that several distributions and transforms share."""

import numpy as np

from lucid._base.dtypes import compute_dtype, floating, result_dtype
from lucid._functions.creation import tensor
from lucid._functions.elementwise import where
from lucid._ops import draws, variates
from lucid._tensor import Tensor, apply, as_operand, beside
from lucid._tensor.fields import Operand

Shape = tuple[int, ...]


def as_floats(**named: Operand) -> list[Tensor]:
    """The arguments as tensors of the float dtype in which they combine."""
    operands = [as_operand(name, value) for name, value in named.items()]
    dtype = floating(result_dtype(getattr(x, "data", x) for x in operands))
    if dtype.kind == "c":
        raise TypeError(f"{' and '.join(named)} must be real, got {dtype}")
    tensors = [x if isinstance(x, Tensor) else tensor(x, dtype=dtype) for x in operands]
    model = next((x for x in tensors if x.is_gpu()), tensors[0])
    return [cast(x if x.ndim else beside(x, model), dtype) for x in tensors]


def joint_shape(**shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        names, found = " and ".join(shapes), " and ".join(map(str, shapes.values()))
        raise ValueError(f"{names} must broadcast together, got shapes {found}") from None


def broadcast(**named: Operand) -> list[Tensor]:
    """The arguments as float tensors of one dtype and shape."""
    tensors = as_floats(**named)
    shape = joint_shape(**{name: x.shape for name, x in zip(named, tensors, strict=True)})
    return [spread(x, shape) for x in tensors]


def spread(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else x.broadcast_to(shape)


def cast(x: Tensor, dtype: np.dtype[np.generic]) -> Tensor:
    return x if x.data.dtype == dtype else x.astype(dtype)


def exact(x: Tensor) -> Tensor:
    """`x` in float64, and so on the CPU."""
    return (x.to("cpu") if x.is_gpu() else x).double()


def widened(x: Tensor) -> Tensor:
    return cast(x, compute_dtype(x.data.dtype))


def sum_last(x: Tensor, count: int) -> Tensor:
    return x.sum(range(-count, 0)) if count else x


def diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1)


def softplus(x: Tensor) -> Tensor:
    is_positive = x > 0
    return where(is_positive, x, 0) + where(is_positive, -x, x).exp().log1p()


def log1p_square(x: Tensor) -> Tensor:
    """`log(1 + x**2)`, also where the square would overflow."""
    unit = abs(x.detach()).clip(1, float(np.finfo(x.data.dtype).max))
    return 2 * unit.log() + ((x / unit).square() + (unit.reciprocal().square() - 1)).log1p()


def weighted(weights: Tensor, logs: Tensor) -> Tensor:
    """The product, where a weight of zero silences an infinity or NaN, and its gradient too."""
    return weights * where((weights == 0) & ~logs.isfinite(), 0, logs)


def inside_unit(x: Tensor) -> Tensor:
    """`x`, moved off the ends of [0, 1] to where its logarithms are finite."""
    limits = np.finfo(x.data.dtype)
    return x.clip(float(limits.tiny), 1 - float(limits.epsneg))


def normal_noise(shape: Shape, like: Tensor) -> Tensor:
    noise = apply(draws.normal, 0.0, 1.0, shape=shape, dtype=like.data.dtype)
    return beside(noise, like)


def uniform_noise(shape: Shape) -> Tensor:
    """Values in (0, 1). They are float64, which reaches far into the tails."""
    return apply(draws.uniform, low=0, high=1, shape=shape, dtype=np.dtype(float)).clip(2.0**-54)


def log_gamma_noise(concentration: Tensor, shape: Shape) -> Tensor:
    """Logarithms of gamma variates in float64, with the implicit gradient."""
    return apply(variates.log_gamma_variate, spread(exact(concentration), shape))
