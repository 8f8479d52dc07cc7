"""What the rules on images share: their memory layout, and the windows that slide over them."""

from typing import Any, NamedTuple

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._ops.staging import computable

__all__ = ["WindowAxis", "Windows", "as_image", "before_relu", "laid_out"]


class WindowAxis(NamedTuple):
    """Tap t of output position o lies on input position `o * stride + t * dilation - padding`."""

    input: int
    output: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0


Windows = tuple[WindowAxis, ...]


def as_image(array: Array, dtype: np.dtype[Any]) -> Array:
    """The array channels-last, in the precision in which kernels work on `dtype`."""
    return _kernels.channels_last(computable(array, dtype))


def laid_out(grad: Array, c_order: bool) -> Array:
    """The gradient of an image, in C order if the image was, since its source will want that."""
    if not c_order or grad.flags.c_contiguous:
        return grad
    return _kernels.copy_into(_kernels.empty(grad.shape, grad.dtype), grad)


def before_relu(grad: Array, out: Array) -> Array:
    """The gradient of the input of a ReLU whose result was the channels-last `out`."""
    grad = np.moveaxis(as_image(grad, out.dtype), 1, -1)
    return np.moveaxis(_kernels.activate("relu", np.moveaxis(out, 1, -1), grad), -1, 1)
