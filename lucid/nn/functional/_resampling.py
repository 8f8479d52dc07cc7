"""Resizing, warping and rotating images."""

import math
from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import (
    check_choice,
    check_int,
    check_number,
    check_optional_flag,
    check_room,
)
from lucid._ops import grid_sample as sampling_rules
from lucid._ops import images as image_rules
from lucid._ops import interpolate as resizing_rules
from lucid._tensor import Tensor, apply, beside
from lucid.nn.functional._image_checks import (
    check_images,
    check_real,
    ints_per_axis,
    listed,
    per_axis,
)

__all__ = ["affine_grid", "grid_sample", "interpolate", "rotate"]

# The rule that each mode applies along every axis.
RESIZING_MODES = {
    "nearest": "nearest",
    "nearest-exact": "nearest-exact",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
    "area": "area",
}
SAMPLING_MODES = ("bilinear", "nearest", "bicubic")


def check_resizing_mode(mode: str, antialias: bool) -> str:
    """Return the rule of a mode of `interpolate`."""
    rule = RESIZING_MODES[check_choice("mode", mode, RESIZING_MODES)]
    if check_optional_flag("antialias", antialias) and rule not in ("linear", "cubic"):
        raise ValueError(f"antialias needs a linear or bicubic mode, got mode={mode!r}")
    return rule


def check_factor(factor: float) -> float:
    """Return one `scale_factor` as a float."""
    return check_number("scale_factor", factor, 0, open_low=True, open_high=True)


def interpolate(
    input_: Tensor,
    size: int | Sequence[int] | None = None,
    mode: str = "bilinear",
    align_corners: bool = False,
    *,
    scale_factor: float | Sequence[float] | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the 1 to 3 axes after (N, C), to `size` or by `scale_factor` (rounded down).

    `mode` is "nearest", "nearest-exact", "bilinear" (also spelled "linear" or "trilinear"),
    "bicubic" or "area". In the linear and bicubic modes `align_corners` puts the first and last
    outputs on the first and last inputs, and `antialias` widens the filter when shrinking.
    Integers keep their dtype in the nearest modes, and become floats in the others.
    """
    input_ = check_images("interpolate", input_)
    rule = check_resizing_mode(mode, antialias)
    if (size is None) == (scale_factor is None):
        raise ValueError(
            "interpolate needs either size or scale_factor, "
            f"got size={size!r} and scale_factor={scale_factor!r}"
        )
    rank, factors = input_.ndim - 2, None
    if size is None:
        factors = tuple([check_factor(f) for f in per_axis("scale_factor", scale_factor, rank)])
    aligned = check_optional_flag("align_corners", align_corners) and rule in ("linear", "cubic")
    return apply(
        resizing_rules.interpolate,
        input_,
        size=None if size is None else ints_per_axis("size", size, rank, 1),
        scale_factor=factors,
        mode=rule,
        align_corners=aligned,
        antialias=bool(antialias),
    )


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool = True) -> Tensor:
    """Return the grid with which `grid_sample` applies affine maps.

    `theta` (N, 2, 3) and `size` (N, C, H, W) give (N, H, W, 2); `theta` (N, 3, 4) and
    (N, C, D, H, W) give (N, D, H, W, 3). Each matrix maps output coordinates to input ones.
    """
    theta = check_real("affine_grid", "theta", theta)
    shape = [check_int("size", item, 0) for item in listed(size) or ()]
    if len(shape) not in (4, 5):
        raise ValueError(f"affine_grid: size must be (N, C, H, W) or (N, C, D, H, W), got {size!r}")
    batch, _, *sizes = shape
    expected = (batch, len(sizes), len(sizes) + 1)
    if theta.shape not in (expected, (batch, math.prod(expected[1:]))):
        raise ValueError(
            f"affine_grid: theta must have shape {expected} for size {tuple(shape)}, "
            f"got {theta.shape}"
        )
    check_room("size", size, batch * math.prod(sizes) * len(sizes) * theta.data.itemsize)
    return apply(
        sampling_rules.affine_grid,
        theta,
        sizes=sizes,
        align_corners=check_optional_flag("align_corners", align_corners),
    )


def grid_sample(
    input_: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Tensor:
    """Read (N, C, H, W) at the (x, y) points of `grid` (N, H', W', 2), giving (N, C, H', W').

    Volumes (N, C, D, H, W) take (x, y, z) points. -1 and 1 are the centres of the outer pixels
    with `align_corners`, else their outer edges. `mode` is "bilinear", "nearest" or "bicubic";
    `padding_mode`, for what lies outside, is "zeros", "border" or "reflection".
    """
    input_ = check_images("grid_sample", input_, (2, 3))
    grid = check_real("grid_sample", "grid", grid)
    check_choice("mode", mode, SAMPLING_MODES)
    check_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    batch, rank = input_.shape[0], input_.ndim - 2
    if grid.ndim != input_.ndim or (grid.shape[0], grid.shape[-1]) != (batch, rank):
        raise ValueError(
            f"grid_sample: grid must have shape ({batch}, {', '.join('DHW'[-rank:])}, {rank}) "
            f"for input_ of shape {input_.shape}, got {grid.shape}"
        )
    return apply(
        sampling_rules.grid_sample,
        input_,
        grid,
        mode=mode,
        padding=padding_mode,
        align_corners=check_optional_flag("align_corners", align_corners),
    )


def _finite_numbers(name: str, value: object, count: int) -> Array:
    if isinstance(value, Tensor | np.ndarray):
        value = value.tolist()
    values = per_axis(name, value, count)
    return np.array([check_number(name, item, open_low=True, open_high=True) for item in values])


def rotate(
    input_: Tensor,
    angle: float | Sequence[float] | Array,
    center: Sequence[float] | None = None,
    *,
    mode: str = "nearest",
    padding_mode: str = "zeros",
) -> Tensor:
    """Turn (N, C, H, W) counter-clockwise by `angle` degrees: one angle, or one per image.

    `center` is (x, y) in pixels from the top left corner, by default (W / 2, H / 2). `mode` and
    `padding_mode` are those of `grid_sample`.
    """
    input_ = check_images("rotate", input_, (2,))
    batch, _, height, width = input_.shape
    radians = np.radians(_finite_numbers("angle", angle, batch))
    x0, y0 = (width / 2, height / 2) if center is None else _finite_numbers("center", center, 2)
    x0, y0 = x0 - 0.5, y0 - 0.5  # From the centre of the top left pixel.
    # Rounding makes quarter turns exact.
    cos, sin = np.cos(radians).round(15), np.sin(radians).round(15)
    # Each output (x, y) comes from the input at maps @ (1, x, y).
    maps = np.array(
        [[x0 - cos * x0 + sin * y0, cos, -sin], [y0 - sin * x0 - cos * y0, sin, cos]]
    ).transpose(2, 0, 1)
    if (mode, padding_mode) == ("nearest", "zeros"):
        return apply(image_rules.warp_nearest, input_, beside(maps, input_))
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    sources = np.stack([np.ones(x.shape), x, y], -1) @ maps.mT[:, None]
    grid = (2 * sources + 1) / (width, height) - 1
    return grid_sample(input_, beside(grid, input_), mode, padding_mode, align_corners=False)
