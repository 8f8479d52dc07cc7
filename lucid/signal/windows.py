"""Windows of `M` points, computed in float64.

They are symmetric, as for filters. With `sym=False` they are periodic, as for spectra: the first
`M` points of the symmetric window of `M + 1`.
"""

from collections.abc import Callable, Sequence

import numpy as np

from lucid import special
from lucid._base.arrays import Array
from lucid._base.checks import check_flag, check_int, check_number
from lucid._base.dtypes import DTypeLike, numpy_dtype
from lucid._functions.creation import tensor
from lucid._tensor import Tensor

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


def _window(
    shape: Callable[[Array, float], Array],
    M: int,
    sym: bool,
    dtype: DTypeLike | None,
    requires_grad: bool,
) -> Tensor:
    """`shape` gets each point's offset from the middle, and the offset of the ends."""
    count, chosen = check_int("M", M, 0), numpy_dtype(float if dtype is None else dtype)
    if chosen.kind != "f":
        raise TypeError(f"dtype must be a float type, got {dtype!r}")
    half = (count - check_flag("sym", sym)) / 2
    values = shape(np.arange(count) - half, half) if count > 1 else np.ones(count)
    return tensor(values, requires_grad, dtype=chosen)


def general_cosine(
    M: int,
    *,
    a: Sequence[float],
    sym: bool = True,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return the sum of `(-1)^k a[k] cos(2πkn / (M - 1))` over k."""
    if not isinstance(a, Sequence) or not a:
        raise ValueError(f"a must be a sequence of at least one number, got {a!r}")
    weights = [check_number("a", weight) for weight in a]

    def shape(offsets: Array, half: float) -> Array:
        return np.cos(np.outer(offsets / half * np.pi, range(len(weights)))) @ weights

    return _window(shape, M, sym, dtype, requires_grad)


def general_hamming(
    M: int,
    *,
    alpha: float = 0.54,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return `alpha - (1 - alpha) cos(2πn / (M - 1))`."""
    a = check_number("alpha", alpha), 1 - alpha
    return general_cosine(M, a=a, sym=sym, dtype=dtype, requires_grad=requires_grad)


def hamming(
    M: int, *, sym: bool = True, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Return Hamming's window, a raised cosine that ends at 0.08."""
    return general_hamming(M, sym=sym, dtype=dtype, requires_grad=requires_grad)


def hann(
    M: int, *, sym: bool = True, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Return Hann's window, a raised cosine that ends at zero."""
    return general_hamming(M, alpha=0.5, sym=sym, dtype=dtype, requires_grad=requires_grad)


def blackman(
    M: int, *, sym: bool = True, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Return Blackman's window of three cosines."""
    return general_cosine(M, a=(0.42, 0.5, 0.08), sym=sym, dtype=dtype, requires_grad=requires_grad)


def nuttall(
    M: int, *, sym: bool = True, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Return Nuttall's window of four cosines, with the lowest side lobes."""
    a = (0.3635819, 0.4891775, 0.1365995, 0.0106411)
    return general_cosine(M, a=a, sym=sym, dtype=dtype, requires_grad=requires_grad)


def bartlett(
    M: int, *, sym: bool = True, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Return a triangle that ends at zero."""
    return _window(lambda n, half: 1 - abs(n) / half, M, sym, dtype, requires_grad)


def cosine(
    M: int, *, sym: bool = True, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """Return the upper half of a cosine wave."""
    return _window(lambda n, half: np.cos(np.pi * n / (2 * half + 1)), M, sym, dtype, requires_grad)


def gaussian(
    M: int,
    *,
    std: float = 1.0,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a bell whose standard deviation is `std` points."""
    std = check_number("std", std, 0, open_low=True)
    return _window(lambda n, half: np.exp(-0.5 * (n / std) ** 2), M, sym, dtype, requires_grad)


def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return `exp(-|n - center| / tau)`. Only with `sym=False` may the centre leave the middle."""
    tau = check_number("tau", tau, 0, open_low=True)
    if center is not None and sym:
        raise ValueError(f"center must be None for a symmetric window, got {center!r}")
    peak = None if center is None else check_number("center", center)

    def shape(offsets: Array, half: float) -> Array:
        return np.exp(-abs(offsets if peak is None else offsets + half - peak) / tau)

    return _window(shape, M, sym, dtype, requires_grad)


def kaiser(
    M: int,
    *,
    beta: float = 12.0,
    sym: bool = True,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return Kaiser's window. A larger `beta` gives lower side lobes and a wider main lobe."""
    beta = check_number("beta", beta, 0, open_high=True)

    def shape(offsets: Array, half: float) -> Array:
        heights = beta * np.sqrt(1 - (offsets / half) ** 2)
        scaled = special.i0e(np.append(heights, beta)).numpy()
        return scaled[:-1] / scaled[-1] * np.exp(heights - beta)

    return _window(shape, M, sym, dtype, requires_grad)
