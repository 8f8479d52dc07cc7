"""Functions that fill a tensor in place, outside the graph, and return it."""

import math

import numpy as np

import lucid
from lucid import no_grad, random, special
from lucid.nn import init as plain
from lucid.torch._bridge import unwrap, wrap
from lucid.torch._errors import missing_from
from lucid.torch._ops.draws import Generator, source
from lucid.torch._tensor import Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]
__getattr__ = missing_from("torch.nn.init")


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for an activation's loss of variance."""
    return plain.calculate_gain(nonlinearity.replace("conv_transpose", "conv"), param)


def _check_axes(tensor: Tensor, least: int, most: int = 64) -> None:
    if not least <= tensor.ndim <= most:
        expected = f"at least {least}" if most == 64 else f"{least} to {most}"
        raise ValueError(f"tensor must have {expected} axes, got shape {tuple(tensor.shape)}")


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    _check_axes(tensor, 2)
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _filled(tensor: Tensor, values: lucid.Tensor) -> Tensor:
    with no_grad():
        return tensor.copy_(wrap(values))


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly from [a, b)."""
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies in [a, b]."""
    if a > b or std <= 0:
        raise ValueError(f"expected a <= b and a positive std, got {a=}, {b=} and {std=}")
    # Only the lower tail of the distribution function is precise, so the upper one is mirrored.
    scale = -std if a > mean else std
    low, high = (math.erfc((mean - end) / scale / math.sqrt(2)) / 2 for end in (a, b))
    shares = random.rand(tuple(tensor.shape), dtype=lucid.Float64, generator=source(generator))
    return _filled(tensor, (special.ndtri(low + shares * (high - low)) * scale + mean).clip(a, b))


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    with no_grad():
        return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return _no_grad_fill_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return _no_grad_fill_(tensor, 0)


def eye_(tensor: Tensor) -> Tensor:
    """Make a matrix the identity."""
    _check_axes(tensor, 2, 2)
    return _filled(tensor, lucid.eye(*tensor.shape))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make each group of a convolution's filters pass its input on unchanged."""
    _check_axes(tensor, 3, 5)
    outputs, inputs, *kernel = tensor.shape
    if outputs % groups:
        raise ValueError(f"groups must divide the {outputs} filters, got {groups}")
    values = np.zeros(tensor.shape, bool)
    centres: tuple[slice | int, ...] = slice(None), slice(None), *[size // 2 for size in kernel]
    values[centres] = np.tile(np.eye(outputs // groups, inputs), (groups, 1))
    return _filled(tensor, lucid.Tensor(values))


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / (sum(_calculate_fan_in_and_fan_out(tensor)) or 1))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, a) / math.sqrt(_calculate_correct_fan(tensor, mode) or 1)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly, with a variance of 2 gain² / (fan_in + fan_out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return _no_grad_uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw normally, with a variance of 2 gain² / (fan_in + fan_out)."""
    return _no_grad_normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw uniformly, with a variance of gain² / fan."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return _no_grad_uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw normally, with a variance of gain² / fan."""
    return _no_grad_normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Draw a matrix (first axis, the others) with orthogonal rows or columns, times `gain`."""
    _check_axes(tensor, 2)
    values = lucid.zeros_like(unwrap(tensor))
    plain.orthogonal(values, gain, generator=source(generator))
    return _filled(tensor, values)


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Draw a matrix normally, and zero the share `sparsity` of each column."""
    _check_axes(tensor, 2, 2)
    shape, stream = tuple(tensor.shape), source(generator)
    zeroed = random.rand(shape, generator=stream).argsort(0) < math.ceil(sparsity * shape[0])
    return _filled(tensor, (random.randn(shape, generator=stream) * std).masked_fill(zeroed, 0))


# Older and private names that packages use. They keep working while the public ones are patched.
uniform = _no_grad_uniform_ = uniform_
normal = _no_grad_normal_ = normal_
constant = _no_grad_fill_ = constant_
_no_grad_trunc_normal_, _no_grad_zero_ = trunc_normal_, zeros_
eye, dirac, orthogonal, sparse = eye_, dirac_, orthogonal_, sparse_
xavier_uniform, xavier_normal = xavier_uniform_, xavier_normal_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_
