"""Random tensors, from the library's own generator.

The same generator drives initialisation, dropout, shuffling and transforms. NumPy's global
stream is neither used nor changed. Each function also takes a `Generator` to draw from instead.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lucid._base.axes import Sizes, check_shape, unpacked
from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._base.devices import OWN_DEVICE, check_device
from lucid._base.dtypes import (
    DTypeLike,
    floating,
    numpy_dtype,
)
from lucid._base.fitting import check_fit
from lucid._base.generator import Generator, State, current_seed, draw_from, reseed, restore
from lucid._base.generator import generator as _library_generator
from lucid._ops import draws
from lucid._tensor import Tensor, apply, as_tensor
from lucid._tensor.fields import Operand

__all__ = [
    "Generator",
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


def get_state() -> State:
    """Return the generator's state, as a dict of plain values that a checkpoint can hold."""
    return dict(_library_generator().bit_generator.state)


def set_state(state: State) -> None:
    """Continue the stream from a state that `get_state` gave."""
    restore(_library_generator(), state)


def _float_dtype(dtype: DTypeLike | None) -> np.dtype[Any]:
    chosen = numpy_dtype(float if dtype is None else dtype)
    if chosen.kind != "f":
        raise TypeError(f"dtype must be a float type, got {dtype!r}")
    return chosen


def _finite(name: str, value: object, minimum: float = -np.inf) -> float:
    return check_number(name, value, minimum, open_low=minimum == -np.inf, open_high=True)


def _check_settings(requires_grad: bool, keep_grad: bool, device: str) -> None:
    """Before the draw, so that a refused call leaves the stream where it was."""
    check_optional_flag("requires_grad", requires_grad)
    check_optional_flag("keep_grad", keep_grad)
    check_device(device)


def _check_bound(name: str, value: float, dtype: np.dtype[Any]) -> None:
    if abs(value) > float(np.finfo(dtype).max):
        raise ValueError(f"{name} must fit dtype {dtype}, got {value!r}")


def rand(
    *args: Sizes,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
    dtype: DTypeLike | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from [0, 1), as `rand(2, 3)` or `rand((2, 3))`."""
    return uniform(
        0, 1, unpacked(args), requires_grad, keep_grad, device, dtype=dtype, generator=generator
    )


def randn(
    *args: Sizes,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
    dtype: DTypeLike | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from the standard normal distribution, as `randn(2, 3)` or `randn((2, 3))`."""
    return normal(
        0, 1, unpacked(args), requires_grad, keep_grad, device, dtype=dtype, generator=generator
    )


def uniform(
    low: float = 0,
    high: float = 1,
    size: Sizes = 1,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
    *,
    dtype: DTypeLike | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from [low, high)."""
    _check_settings(requires_grad, keep_grad, device)
    low, shape, chosen = _finite("low", low), check_shape(size, "size"), _float_dtype(dtype)
    high = _finite("high", high, low)
    _check_bound("low", low, chosen)
    _check_bound("high", high, chosen)
    values = draw_from(
        generator, apply, draws.uniform, low=low, high=high, shape=shape, dtype=chosen
    )
    return values._configured(requires_grad, keep_grad, device)


def normal(
    mean: float | Tensor = 0.0,
    std: float | Tensor = 1.0,
    size: Sizes | None = None,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
    *,
    dtype: DTypeLike | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from a normal distribution.

    `mean` and `std` may be tensors, which no gradient reaches. `size` defaults to the shape that
    they broadcast to, and to (1,) for two numbers.
    """
    _check_settings(requires_grad, keep_grad, device)
    operands: list[float | Tensor]
    if isinstance(mean, Tensor | np.ndarray) or isinstance(std, Tensor | np.ndarray):
        centre, spread = as_tensor("mean", mean), as_tensor("std", std)
        operands, shape = [centre, spread], np.broadcast_shapes(centre.shape, spread.shape)
        if dtype is None:
            model = centre if isinstance(mean, Tensor | np.ndarray) else spread
            dtype = floating(model.data.dtype)
    else:
        operands, shape = [_finite("mean", mean), _finite("std", std, 0)], (1,)
    shape = shape if size is None else check_shape(size, "size")
    values = draw_from(
        generator, apply, draws.normal, *operands, shape=shape, dtype=_float_dtype(dtype)
    )
    return values._configured(requires_grad, keep_grad, device)


def randint(
    low: int,
    high: int | None,
    size: Sizes = 1,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw int64 values from [low, high), or from [0, low) if `high` is None."""
    if high is None:
        low, high = 0, low
    _check_settings(requires_grad, keep_grad, device)
    low = check_int("low", low)
    high, shape = check_int("high", high, low + 1), check_shape(size, "size")
    return draw_from(generator, apply, draws.randint, low=low, high=high, shape=shape)._configured(
        requires_grad, keep_grad, device
    )


def permutation(
    n: int,
    dtype: DTypeLike = int,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Return 0 to n - 1 in a random order."""
    _check_settings(requires_grad, keep_grad, device)
    n, chosen = check_int("n", n, 0), numpy_dtype(dtype)
    check_fit("n - 1", max(n - 1, 0), chosen)
    if chosen.kind in "fc" and n - 1 > 2 ** (np.finfo(chosen).nmant + 1):
        raise ValueError(f"n - 1 must fit dtype {chosen}, got {n - 1}")
    return (
        draw_from(generator, apply, draws.permutation, count=n)
        .astype(chosen)
        ._configured(requires_grad, keep_grad, device)
    )


def bernoulli(
    probs: Operand,
    requires_grad: bool = False,
    keep_grad: bool = False,
    device: str = OWN_DEVICE,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw a float one with each of the probabilities, and otherwise a zero."""
    _check_settings(requires_grad, keep_grad, device)
    return draw_from(generator, apply, draws.bernoulli, as_tensor("probs", probs))._configured(
        requires_grad, keep_grad, device
    )


def multinomial(
    probs: Operand,
    num_samples: int = 1,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw indices with the given weights, which need not add up to one.

    Weights of shape (n,) give (num_samples,), and (rows, n) give (rows, num_samples).
    """
    weights, count = as_tensor("probs", probs), check_int("num_samples", num_samples, 1)
    if weights.ndim not in (1, 2):
        raise ValueError(f"probs must have shape (n,) or (rows, n), got {weights.shape}")
    replacement = check_optional_flag("replacement", replacement)
    return draw_from(
        generator, apply, draws.multinomial, weights, count=count, replacement=replacement
    )
