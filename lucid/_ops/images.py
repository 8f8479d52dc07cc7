"""What the image transforms do to a batch (N, C, H, W)."""

import numpy as np

from lucid import _kernels
from lucid._arrays import cast
from lucid._dtypes import compute_dtype, floating
from lucid._ops import maps
from lucid._rules import Array, Grads, Needs, Result, moves_only

__all__ = ["crop", "grayscale", "nearest_pixels", "standardize"]

# The shares of red, green and blue in brightness, from ITU-R BT.601.
_LUMA = np.array([0.299, 0.587, 0.114]).reshape(3, 1, 1)


@moves_only
def crop(needs: Needs, x: Array, *, windows: Array, size: tuple[int, int], fill: float) -> Result:
    """Cut each image to `size` at its row (top, left, flip rows, flip columns) of `windows`."""
    old_size = x.shape[2:]

    def vjp(grad: Array) -> Grads:
        # The image is a window on the result, mirrored alike.
        corners, flips = windows[:, :2], windows[:, 2:]
        back = np.where(flips, corners + size - old_size, -corners)
        return (_kernels.crop(grad, np.hstack([back, flips]), *old_size),)

    return _kernels.crop(x, windows, *size, fill), vjp, ()


@moves_only
def nearest_pixels(needs: Needs, x: Array, *, rows: Array, cols: Array) -> Result:
    """The pixels nearest to positions (N, H', W'), or zero outside. It overwrites the positions."""
    batch, channels, height, width = x.shape
    # In a frame of zeros, whatever lies outside can be read from the frame.
    corners = np.tile([-1, -1, 0, 0], (batch, 1))
    framed = _kernels.crop(x, corners, height + 2, width + 2)
    shape, plane = framed.shape, (height + 2) * (width + 2)
    for positions, size in (rows, height), (cols, width):
        np.rint(positions, out=positions).clip(-1, size, out=positions)
    rows *= width + 2
    rows += cols
    starts = np.arange(batch * channels).reshape(batch, channels, 1, 1) * plane + width + 3
    sources = starts + rows.astype(np.intp)[:, None]

    def vjp(grad: Array) -> Grads:
        total = np.zeros(shape, grad.dtype)
        np.add.at(total.reshape(-1), sources.reshape(-1), grad.reshape(-1))
        return (total[:, :, 1:-1, 1:-1],)

    return framed.take(sources), vjp, ()


def standardize(needs: Needs, x: Array, *, mean: Array, std: Array) -> Result:
    """`(x - mean) / std` with one value of each per channel. Integers become floats."""
    dtype = compute_dtype(x.dtype)
    divisors = std.astype(dtype).reshape(-1, 1, 1)
    out = maps.subtract(cast(x, dtype), mean.astype(dtype).reshape(-1, 1, 1))
    if not maps.divide.update(out, divisors):
        out = maps.divide(out, divisors)
    return cast(out, floating(x.dtype)), lambda grad: (maps.divide(grad, divisors),), ()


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
