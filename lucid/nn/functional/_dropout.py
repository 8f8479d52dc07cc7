"""Dropout of values, channels, blocks and whole samples."""

import math

from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._base.generator import Generator, draw_from
from lucid._base.modes import modes
from lucid._ops import dropout as rules
from lucid._ops.staging import memory_order
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn.functional._activation import SELU_ALPHA, SELU_SCALE

__all__ = [
    "alpha_dropout",
    "drop_block",
    "drop_path",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
]

# The limit of selu at minus infinity.
_SELU_FLOOR = -SELU_ALPHA * SELU_SCALE


def new_key() -> Tensor | int:
    """The operand from which an op derives its mask: a plain number if nothing is watching."""
    return apply(rules.random_key) if modes.watchers else rules.draw_key()


def dropout(
    input_: Tensor, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> Tensor:
    """Zero each value with probability `p`, and scale the others by `1 / (1 - p)`."""
    # The usual call is spared the checks, which take as long as a small tensor's kernel.
    if not (type(input_) is Tensor and type(p) is float and 0 < p < 1 and training is True):
        input_, p = check_tensor("input_", input_), check_number("p", p, 0, 1)
        if not check_optional_flag("training", training) or p == 0:
            return input_
    scale, order = rules.keep_scale(p), memory_order(input_.data)
    key = new_key() if generator is None else draw_from(generator, new_key)
    return apply(rules.dropout, input_, key, p=p, scale=scale, order=order)


def alpha_dropout(
    input_: Tensor, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> Tensor:
    """Dropout for `selu` networks, which keeps a mean of zero and a variance of one.

    A dropped value is set to the lowest value of `selu`, and then all are scaled and shifted.
    """
    input_, p = check_tensor("input_", input_), check_number("p", p, 0, 1)
    if not check_optional_flag("training", training) or p == 0:
        return input_
    scale = math.sqrt(rules.keep_scale(p) / (1 + p * _SELU_FLOOR**2))
    shift = -scale * p * _SELU_FLOOR
    fill = scale * _SELU_FLOOR + shift
    key, order = draw_from(generator, new_key), memory_order(input_.data)
    return apply(rules.dropout, input_, key, p=p, scale=scale, order=order, shift=shift, fill=fill)


def _drop_slices(input_: Tensor, leading_axes: int, p: float, scale: float) -> Tensor:
    """Make one choice for each index of the leading axes."""
    factors = apply(rules.slice_factors, input_, axes=leading_axes, p=p, scale=scale)
    return apply(rules.apply_mask, input_, factors)


def _drop_channels(input_: Tensor, p: float, training: bool, spatial_axes: int) -> Tensor:
    input_, p = check_tensor("input_", input_), check_number("p", p, 0, 1)
    leading_axes = input_.ndim - spatial_axes
    if spatial_axes == 2 and input_.ndim in (2, 3):
        leading_axes = 2  # PyTorch takes these as a batch, and models rely on it.
    if leading_axes not in (1, 2):
        raise ValueError(
            f"dropout{spatial_axes}d: input_ must have shape (batch, channels, ...) with "
            f"{spatial_axes} spatial axes, got {input_.shape}"
        )
    if not check_optional_flag("training", training) or p == 0:
        return input_
    return _drop_slices(input_, leading_axes, p, rules.keep_scale(p))


def dropout1d(
    input_: Tensor, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> Tensor:
    """Dropout of whole channels of (N, C, L) or (C, L)."""
    return draw_from(generator, _drop_channels, input_, p, training, 1)


def dropout2d(
    input_: Tensor, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> Tensor:
    """Dropout of whole channels of (N, C, H, W)."""
    return draw_from(generator, _drop_channels, input_, p, training, 2)


def dropout3d(
    input_: Tensor, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> Tensor:
    """Dropout of whole channels of (N, C, D, H, W) or (C, D, H, W)."""
    return draw_from(generator, _drop_channels, input_, p, training, 3)


def drop_path(
    input_: Tensor,
    p: float = 0.1,
    scale_by_keep: bool = True,
    *,
    training: bool = True,
    generator: Generator | None = None,
) -> Tensor:
    """Zero each sample of a batch with probability `p`: stochastic depth, on a residual branch.

    With `scale_by_keep`, the other samples are scaled by `1 / (1 - p)`.
    """
    input_, p = check_tensor("input_", input_), check_number("p", p, 0, 1)
    scale_by_keep = check_optional_flag("scale_by_keep", scale_by_keep)
    if input_.ndim == 0:
        raise ValueError("drop_path: input_ must have shape (batch, ...), got ()")
    if not check_optional_flag("training", training) or p == 0:
        return input_
    scale = rules.keep_scale(p) if scale_by_keep else 1.0
    return draw_from(generator, _drop_slices, input_, 1, p, scale)


def drop_block(
    input_: Tensor,
    block_size: int,
    p: float = 0.1,
    eps: float = 1e-7,
    *,
    training: bool = True,
    generator: Generator | None = None,
) -> Tensor:
    """Zero squares of side `block_size` in each channel of (N, C, H, W) (Ghiasi et al., 2018).

    The squares lie wholly inside the image, and are cut to its size if it is smaller. They would
    cover a share `p` of it if none overlapped. The rest is divided by `eps` plus the share kept.
    """
    input_, p = check_tensor("input_", input_), check_number("p", p, 0, 1)
    block_size, eps = check_int("block_size", block_size, 1), check_number("eps", eps, 0)
    if input_.ndim != 4:
        raise ValueError(f"drop_block: input_ must have shape (N, C, H, W), got {input_.shape}")
    if not check_optional_flag("training", training) or p == 0 or input_.data.size == 0:
        return input_
    factors = draw_from(
        generator, apply, rules.block_factors, input_, size=block_size, p=p, eps=eps
    )
    return apply(rules.apply_mask, input_, factors)
