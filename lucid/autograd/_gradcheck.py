"""Checking gradients against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_number
from lucid._base.modes import enable_grad, no_grad
from lucid._tensor import Tensor, check_tensor
from lucid.autograd._passes import grad


class GradcheckError(RuntimeError):
    """A gradient differs from its finite-difference estimate."""


def _numeric_jacobian(outputs: Callable[[], list[Tensor]], x: Array, eps: float) -> list[Array]:
    """For each element of `x`, the slope of every element of the outputs."""

    def values_at(index: tuple[int, ...], value: float) -> Array:
        x[index] = value
        return np.concatenate([out.data.ravel() for out in outputs()], dtype=np.float64)

    slopes = []
    for index in np.ndindex(x.shape):
        middle = float(x[index])
        try:
            above, below = values_at(index, middle + eps), values_at(index, middle - eps)
        finally:
            x[index] = middle
        with np.errstate(all="ignore"):
            slopes.append((above - below) / (2 * eps))
    return slopes


def _recorded_jacobian(outputs: list[Tensor], x: Tensor) -> list[Array]:
    """For each element of the outputs, its gradient for `x`."""
    rows = []
    for out in outputs:
        for index in np.ndindex(out.shape):
            seed = np.zeros_like(out.data)
            seed[index] = 1
            row = grad(out, x, seed, True, allow_unused=True) if out.requires_grad else None
            rows.append(np.zeros(x.size) if row is None else row.ravel())
    return rows


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Return True if the gradients of `func(*inputs)` agree with central differences.

    Every input that requires a gradient is checked, and must be float64. A mismatch raises
    `GradcheckError`, or returns False without `raise_exception`. No `.grad` changes.
    """
    eps = check_number("eps", eps, 0, open_low=True)
    atol, rtol = check_number("atol", atol, 0), check_number("rtol", rtol, 0)
    args = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    checked = {i: x for i, x in enumerate(args) if isinstance(x, Tensor) and x.requires_grad}
    if not checked:
        raise ValueError("inputs must hold a tensor that requires a gradient, got none")
    for position, x in checked.items():
        if x.data.dtype != np.float64:
            raise TypeError(f"input {position} must be float64 for exact steps, got {x.data.dtype}")

    def outputs() -> list[Tensor]:
        returned = func(*args)
        values = returned if isinstance(returned, tuple | list) else [returned]
        tensors = [check_tensor("a result of func", value) for value in values]
        if any(out.data.dtype.kind == "c" for out in tensors):
            raise TypeError("func must return real tensors, got a complex one")
        return [out for out in tensors if out.data.dtype.kind == "f"]

    with enable_grad():
        recorded = outputs()
    if not recorded:
        raise TypeError("func must return a float tensor, got none")
    for position, x in checked.items():
        shape = (sum(out.size for out in recorded), x.size)
        claimed = np.reshape(_recorded_jacobian(recorded, x), shape)
        with no_grad():
            measured = np.reshape(_numeric_jacobian(outputs, x.data, eps), shape[::-1]).T
        wrong = np.argwhere(~np.isclose(claimed, measured, rtol, atol))
        if len(wrong) and raise_exception:
            row, column = wrong[0]
            raise GradcheckError(
                f"for output element {row} and element {column} of input {position}, backward "
                f"gives {claimed[row, column]:.6g} but finite differences "
                f"{measured[row, column]:.6g} ({len(wrong)} of {claimed.size} entries differ)"
            )
        if len(wrong):
            return False
    return True
