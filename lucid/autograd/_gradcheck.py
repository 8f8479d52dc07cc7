"""Checking gradients against finite differences."""

from collections.abc import Callable, Sequence

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_number, check_optional_flag
from lucid._base.modes import enable_grad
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
            rows.append(np.zeros(x.size) if row is None else np.ravel(row))
    return rows


def _float_outputs(returned: Tensor | Sequence[Tensor]) -> list[Tensor]:
    values = returned if isinstance(returned, tuple | list) else [returned]
    tensors = [check_tensor("a result of func", value) for value in values]
    if any(out.data.dtype.kind == "c" for out in tensors):
        raise TypeError("func must return real tensors, got a complex one")
    return [out for out in tensors if out.data.dtype.kind == "f"]


def gradcheck(
    func: Callable[..., Tensor | Sequence[Tensor]],
    inputs: Tensor | Sequence[object],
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
    raise_exception = check_optional_flag("raise_exception", raise_exception)
    args = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    checked = {i: x for i, x in enumerate(args) if isinstance(x, Tensor) and x.requires_grad}
    if not checked:
        raise ValueError("inputs must hold a tensor that requires a gradient, got none")
    for position, x in checked.items():
        if x.data.dtype != np.float64:
            raise TypeError(f"input {position} must be float64 for exact steps, got {x.data.dtype}")

    def outputs() -> list[Tensor]:
        return _float_outputs(func(*args))

    with enable_grad():
        recorded = outputs()
    if not recorded:
        raise TypeError("func must return a float tensor, got none")
    for position, x in checked.items():
        shape = (sum(out.size for out in recorded), x.size)
        claimed = np.reshape(_recorded_jacobian(recorded, x), shape)
        with enable_grad():  # The function may itself take gradients.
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


def gradgradcheck(
    func: Callable[..., Tensor | Sequence[Tensor]],
    inputs: Tensor | Sequence[object],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """`gradcheck` of the gradients that `create_graph` gives for `func(*inputs)`.

    `grad_outputs` weighs the float outputs. By default it is noise that is checked as an input too.
    """
    args = [inputs] if isinstance(inputs, Tensor) else list(inputs)

    def float_outputs(*given: object) -> list[Tensor]:
        return _float_outputs(func(*given[: len(args)]))

    if grad_outputs is None:
        noise = np.random.default_rng(0)
        with enable_grad():
            shapes = [out.shape for out in float_outputs(*args)]
        grad_outputs = [Tensor(noise.uniform(-1, 1, shape), True) for shape in shapes]
    weights = [grad_outputs] if isinstance(grad_outputs, Tensor) else list(grad_outputs)
    variables = [x for x in args if isinstance(x, Tensor) and x.requires_grad]
    if not variables:
        raise ValueError("inputs must hold a tensor that requires a gradient, got none")

    def slopes(*given: object) -> list[Tensor]:
        outputs = float_outputs(*given)
        if len(weights) != len(outputs):
            raise ValueError(f"grad_outputs must have {len(outputs)} entries, got {len(weights)}")
        pairs = [pair for pair in zip(outputs, weights, strict=True) if pair[0].requires_grad]
        if not pairs:
            raise ValueError("func must return a tensor that requires a gradient, got none")
        ends, seeds = zip(*pairs, strict=True)
        found = grad(ends, variables, seeds, allow_unused=True, create_graph=True)
        each = zip(found if len(variables) > 1 else [found], variables, strict=True)
        return [x * 0 if slope is None else slope for slope, x in each]

    tolerances = {"eps": eps, "atol": atol, "rtol": rtol}
    return gradcheck(slopes, [*args, *weights], **tolerances, raise_exception=raise_exception)
