"""Random tensors, from the library's own generator.

The same generator drives initialisation, dropout, shuffling and transforms. NumPy's global
stream is neither used nor changed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.axes import Sizes, check_shape, unpacked
from lucid._base.checks import check_int, check_number
from lucid._base.dtypes import DTypeLike, compute_dtype, floating, numpy_dtype
from lucid._base.generator import current_seed, generator, reseed
from lucid._tensor import Tensor, as_tensor, wrap

__all__ = [
    "bernoulli",
    "get_seed",
    "get_state",
    "multinomial",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "seed",
    "set_state",
    "uniform",
]


def seed(seed: int) -> None:
    """Start the random stream again from a non-negative integer."""
    reseed(check_int("seed", seed, 0))


def get_seed() -> int | None:
    """Return the last seed that was set, or None."""
    return current_seed()


def get_state() -> dict[str, Any]:
    """Return the generator's state, as a dict of plain values that a checkpoint can hold."""
    return dict(generator().bit_generator.state)


def set_state(state: dict[str, Any]) -> None:
    """Continue the stream from a state that `get_state` gave."""
    trial = type(generator().bit_generator)(0)
    try:
        trial.state = state
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        raise ValueError(f"state must come from get_state(), got {state!r}") from error
    generator().bit_generator.state = trial.state


def _float_dtype(dtype: DTypeLike | None) -> np.dtype[Any]:
    chosen = numpy_dtype(float if dtype is None else dtype)
    if chosen.kind != "f":
        raise TypeError(f"dtype must be a float type, got {dtype!r}")
    return chosen


def _finite(name: str, value: Any, minimum: float = -np.inf) -> float:
    return check_number(name, value, minimum, open_low=minimum == -np.inf, open_high=True)


def _uniform(low: float, high: float, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    values = _kernels.empty(shape, compute_dtype(dtype))
    generator().random(dtype=values.dtype, out=values)
    if (low, high) != (0, 1):
        values *= high - low
        values += low
    # Rounding may reach the upper bound, which is excluded.
    top = np.nextafter(dtype.type(high), dtype.type(low))
    values = cast(values, dtype)
    return np.minimum(values, top, out=values)


def _normal(mean: float, std: float, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    values = _kernels.empty(shape, compute_dtype(dtype))
    generator().standard_normal(dtype=values.dtype, out=values)
    if (mean, std) != (0, 1):
        values *= std
        values += mean
    return cast(values, dtype)


def rand(
    *args: Any,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Draw from [0, 1), as `rand(2, 3)` or `rand((2, 3))`."""
    return uniform(0, 1, unpacked(args), requires_grad, keep_grad, device, dtype=dtype)


def randn(
    *args: Any,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Draw from the standard normal distribution, as `randn(2, 3)` or `randn((2, 3))`."""
    return normal(0, 1, unpacked(args), requires_grad, keep_grad, device, dtype=dtype)


def uniform(
    low: float = 0,
    high: float = 1,
    size: Sizes = 1,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Draw from [low, high)."""
    low = _finite("low", low)
    values = _uniform(
        low, _finite("high", high, low), check_shape(size, "size"), _float_dtype(dtype)
    )
    return Tensor(values, requires_grad, keep_grad, device=device)


def normal(
    mean: float | Tensor = 0.0,
    std: float | Tensor = 1.0,
    size: Sizes | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Draw from a normal distribution.

    `mean` and `std` may be tensors, which no gradient reaches. `size` defaults to the shape that
    they broadcast to, and to (1,) for two numbers.
    """
    if not isinstance(mean, Tensor | np.ndarray) and not isinstance(std, Tensor | np.ndarray):
        shape = check_shape(1 if size is None else size, "size")
        values = _normal(_finite("mean", mean), _finite("std", std, 0), shape, _float_dtype(dtype))
        return Tensor(values, requires_grad, keep_grad, device=device)
    centre, spread = np.broadcast_arrays(as_tensor("mean", mean).data, as_tensor("std", std).data)
    if not (spread >= 0).all():
        raise ValueError(f"std must be at least 0, got {spread.min()}")
    if dtype is None:
        dtype = floating((centre if isinstance(mean, Tensor | np.ndarray) else spread).dtype)
    shape = centre.shape if size is None else check_shape(size, "size")
    spread = np.broadcast_to(spread, shape)
    values = _normal(0, 1, shape, _float_dtype(dtype))
    values *= spread
    values += centre
    return Tensor(values, requires_grad, keep_grad, device=device)


def randint(
    low: int,
    high: int | None,
    size: Sizes = 1,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
) -> Tensor:
    """Draw int64 values from [low, high), or from [0, low) if `high` is None."""
    if high is None:
        low, high = 0, low
    low = check_int("low", low)
    values = generator().integers(low, check_int("high", high, low + 1), check_shape(size, "size"))
    return Tensor(values, requires_grad, keep_grad, device=device)


def permutation(
    n: int,
    dtype: DTypeLike = int,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = "cpu",
) -> Tensor:
    """Return 0 to n - 1 in a random order."""
    n, dtype = check_int("n", n, 0), numpy_dtype(dtype)
    return Tensor(generator().permutation(n), requires_grad, keep_grad, dtype, device)


def bernoulli(
    probs: Any, requires_grad: bool = False, keep_grad: bool = False, device: str = "cpu"
) -> Tensor:
    """Draw a float one with each of the probabilities, and otherwise a zero."""
    chances = as_tensor("probs", probs).data
    outside = chances[~((chances >= 0) & (chances <= 1))]
    if outside.size:
        raise ValueError(f"probs must be in [0, 1], got {outside[0]}")
    hits = np.asarray(generator().random(chances.shape) < chances)
    return Tensor(hits, requires_grad, keep_grad, floating(chances.dtype), device)


def multinomial(probs: Any, num_samples: int = 1, replacement: bool = False) -> Tensor:
    """Draw indices with the given weights, which need not add up to one.

    Weights of shape (n,) give (num_samples,), and (rows, n) give (rows, num_samples).
    """
    weights = as_tensor("probs", probs).data.astype(np.float64)
    count = check_int("num_samples", num_samples, 1)
    if weights.ndim not in (1, 2):
        raise ValueError(f"probs must have shape (n,) or (rows, n), got {weights.shape}")
    invalid = weights[~(np.isfinite(weights) & (weights >= 0))]
    if invalid.size:
        raise ValueError(f"probs must be finite and at least 0, got {invalid[0]}")
    rows, needed = np.atleast_2d(weights), 1 if replacement else count
    fewest = np.count_nonzero(rows, 1).min(initial=needed)
    if fewest < needed:
        raise ValueError(f"probs must have {needed} positive weights in each row, got {fewest}")
    if count == 1 or replacement:
        totals = (rows / rows.max(1, keepdims=True, initial=0)).cumsum(1)
        points = generator().random((len(rows), count)) * totals[:, -1:]
        picks = [total.searchsorted(at, "right") for total, at in zip(totals, points, strict=True)]
    else:
        # A race of exponential waiting times orders the indices as repeated draws would.
        with np.errstate(divide="ignore"):
            waits = np.log(generator().standard_exponential(rows.shape)) - np.log(rows)
        picks = list(waits.argsort(1)[:, :count])
    return wrap(np.array(picks, np.int64).reshape(*weights.shape[:-1], count))
