"""What the image transforms do to a batch (N, C, H, W)."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.dtypes import compute_dtype, floating
from lucid._base.generator import generator
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Result, moves_only, op, without_gradient

__all__ = [
    "LUMA",
    "centred",
    "crop",
    "grayscale",
    "random_angles",
    "random_choices",
    "random_offsets",
    "standardize",
    "warp_nearest",
]

# The shares of red, green and blue in brightness, from ITU-R BT.601.
LUMA = np.array([0.299, 0.587, 0.114]).reshape(3, 1, 1)


@without_gradient
def random_angles(x: Array, *, low: float, high: float) -> Array:
    """An angle for each image, drawn evenly from a range."""
    return generator().uniform(low, high, len(x))


@without_gradient
def random_choices(x: Array, *, p: float) -> Array:
    """For each image, True with probability `p`."""
    return generator().random(len(x)) < p


@without_gradient
def random_offsets(x: Array, *, axis: int, size: int, before: int, after: int) -> Array:
    """For each image, where a window of `size` starts along an axis that counts as padded."""
    return generator().integers(before + x.shape[axis] + after - size + 1, size=len(x)) - before


def centred(old: int, new: int) -> int:
    """Where a window in the middle starts. An odd margin, cut or added, is wider at the end."""
    return int((old - new) / 2)


@op(cost=moves_only, ignores=(0,))
def crop(
    needs: Needs,
    x: Array,
    top: Array | int | None,
    left: Array | int | None,
    flip_rows: Array | None,
    flip_cols: Array | None,
    *,
    size: tuple[int, ...] | None,
    fill: float,
) -> Result:
    """Cut a window out of each image and mirror it. None is the middle, no flip, the whole size."""
    old_size, windows = x.shape[2:], np.zeros((len(x), 4), np.int64)
    height, width = size = size or old_size
    if top is None and size != old_size:
        top = centred(old_size[0], height)
    if left is None and size != old_size:
        left = centred(old_size[1], width)
    for column, values in enumerate((top, left, flip_rows, flip_cols)):
        if values is not None:
            windows[:, column] = values

    def vjp(grad: Array) -> Grads:
        # The image is a window on the result, mirrored alike.
        corners, flips = windows[:, :2], windows[:, 2:]
        back = np.where(flips, corners + size - old_size, -corners)
        return _kernels.crop(grad, np.hstack([back, flips]), *old_size), *[None] * 4

    return _kernels.crop(x, windows, height, width, fill), vjp, ()


@op(cost=moves_only, ignores=(0,))
def warp_nearest(needs: Needs, x: Array, maps: Array) -> Result:
    """Read each image at the pixels nearest to (column, row) = map @ (1, column, row), or zero."""
    shape, size = x.shape, x.size

    def vjp(grad: Array) -> Grads:
        # Warping the pixels' numbers tells which were read. Zero stands for none.
        sources = _kernels.warp_nearest(np.arange(1, size + 1).reshape(shape), maps)
        total = np.zeros(size + 1, np.promote_types(grad.dtype, np.float32))
        np.add.at(total, sources.reshape(-1), cast(grad, total.dtype).reshape(-1))
        return total[1:].reshape(shape), None

    return _kernels.warp_nearest(x, maps), vjp, ()


@op(ignores=(0, 1))
def standardize(needs: Needs, x: Array, mean: Array, std: Array) -> Result:
    """`(x - mean) / std` with one value of each per channel. Integers become floats."""
    dtype = compute_dtype(x.dtype)
    divisors = std.astype(dtype).reshape(-1, 1, 1)
    out = maps.subtract(cast(x, dtype), mean.astype(dtype).reshape(-1, 1, 1))
    if not maps.divide.update(out, divisors):
        out = maps.divide(out, divisors)
    return cast(out, floating(x.dtype)), lambda grad: (maps.divide(grad, divisors), None, None), ()


@op(ignores=(0,))
def grayscale(needs: Needs, x: Array, chosen: Array) -> Result:
    """Give all three channels of the chosen images their brightness."""
    luma = LUMA.astype(compute_dtype(x.dtype))
    out = x.copy()
    brightness = (x[chosen] * luma).sum(1, keepdims=True)
    out[chosen] = brightness if x.dtype.kind == "f" else np.rint(brightness)

    def vjp(grad: Array) -> Grads:
        grad = grad.copy()
        grad[chosen] = grad[chosen].sum(1, keepdims=True) * luma
        return grad, None

    return out, vjp, ()
