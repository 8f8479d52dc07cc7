"""The geometry of a window that slides over an image, as the kernels take it."""

from typing import NamedTuple

__all__ = ["WindowAxis", "Windows"]


class WindowAxis(NamedTuple):
    """Tap t of output position o lies on input position `o * stride + t * dilation - padding`."""

    input: int
    output: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0


Windows = tuple[WindowAxis, ...]
