"""What the image transforms do to a batch (N, C, H, W)."""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, cast
from lucid._base.dtypes import compute_dtype, floating
from lucid._ops import maps
from lucid._ops.record import Grads, Needs, Result, moves_only, op

__all__ = ["crop", "grayscale", "standardize", "warp_nearest"]

# The shares of red, green and blue in brightness, from ITU-R BT.601.
_LUMA = np.array([0.299, 0.587, 0.114]).reshape(3, 1, 1)


@op(cost=moves_only)
def crop(needs: Needs, x: Array, *, windows: Array, size: tuple[int, int], fill: float) -> Result:
    """Cut each image to `size` at its row (top, left, flip rows, flip columns) of `windows`."""
    old_size = x.shape[2:]

    def vjp(grad: Array) -> Grads:
        # The image is a window on the result, mirrored alike.
        corners, flips = windows[:, :2], windows[:, 2:]
        back = np.where(flips, corners + size - old_size, -corners)
        return (_kernels.crop(grad, np.hstack([back, flips]), *old_size),)

    return _kernels.crop(x, windows, *size, fill), vjp, ()


@op(cost=moves_only)
def warp_nearest(needs: Needs, x: Array, *, maps: Array) -> Result:
    """Read each image at the pixels nearest to (column, row) = map @ (1, column, row), or zero."""
    shape, size = x.shape, x.size

    def vjp(grad: Array) -> Grads:
        # Warping the pixels' numbers tells which were read. Zero stands for none.
        sources = _kernels.warp_nearest(np.arange(1, size + 1).reshape(shape), maps)
        total = np.zeros(size + 1, np.promote_types(grad.dtype, np.float32))
        np.add.at(total, sources.reshape(-1), cast(grad, total.dtype).reshape(-1))
        return (total[1:].reshape(shape),)

    return _kernels.warp_nearest(x, maps), vjp, ()


@op()
def standardize(needs: Needs, x: Array, *, mean: Array, std: Array) -> Result:
    """`(x - mean) / std` with one value of each per channel. Integers become floats."""
    dtype = compute_dtype(x.dtype)
    divisors = std.astype(dtype).reshape(-1, 1, 1)
    out = maps.subtract(cast(x, dtype), mean.astype(dtype).reshape(-1, 1, 1))
    if not maps.divide.update(out, divisors):
        out = maps.divide(out, divisors)
    return cast(out, floating(x.dtype)), lambda grad: (maps.divide(grad, divisors),), ()


@op()
def grayscale(needs: Needs, x: Array, *, chosen: Array) -> Result:
    """Give all three channels of the chosen images their brightness."""
    luma = _LUMA.astype(compute_dtype(x.dtype))
    out = x.copy()
    brightness = (x[chosen] * luma).sum(1, keepdims=True)
    out[chosen] = brightness if x.dtype.kind == "f" else np.rint(brightness)

    def vjp(grad: Array) -> Grads:
        grad = grad.copy()
        grad[chosen] = grad[chosen].sum(1, keepdims=True) * luma
        return (grad,)

    return out, vjp, ()
