"""Checks the arguments of convolution and pooling, and works out where their windows lie."""

from functools import lru_cache
from typing import Any

from lucid._base.checks import check_choice
from lucid._ops.channels_last import WindowAxis, Windows
from lucid._tensor import Tensor, check_tensor
from lucid.nn.functional._image_checks import Sizes, ints_per_axis, listed

__all__: list[str] = []

Padding = Sizes | str

_SPATIAL_NAMES = {1: "L", 2: "H, W", 3: "D, H, W"}


def check_sizes(name: str, value: Any, dims: int, minimum: int = 1) -> tuple[int, ...]:
    """Return `value` as one integer for each of `dims` spatial axes. `(n,)` counts as `n`."""
    if type(value) is tuple and len(value) == dims:
        for size in value:
            if type(size) is not int or size < minimum:
                break
        else:
            return value
    if type(value) is int and value >= minimum:
        return (value,) * dims
    sizes = listed(value)
    return ints_per_axis(name, sizes[0] if sizes and len(sizes) == 1 else value, dims, minimum)


def check_padding(value: Any, dims: int) -> tuple[int, ...] | str:
    """Return a convolution's padding as "same", or as one integer for each axis."""
    if not isinstance(value, str):
        return check_sizes("padding", value, dims, 0)
    return value if check_choice("padding", value, ("same", "valid")) == "same" else (0,) * dims


def batched(layer: str, input_: Tensor, dims: int) -> Tensor:
    """Return the input with a batch axis, which a single image is given."""
    input_ = check_tensor("input_", input_)
    shape = input_.data.shape
    if len(shape) - dims not in (1, 2) or 0 in shape[-dims - 1 :]:
        names = _SPATIAL_NAMES[dims]
        raise ValueError(
            f"{layer}: input_ must have shape (N, C, {names}) or (C, {names}), "
            f"where only N may be 0, got {shape}"
        )
    return input_ if len(shape) == dims + 2 else input_[None]


def padding_pair(padding: tuple[int, ...] | str, axis: int, extent: int) -> tuple[int, int]:
    """The padding before and after an axis, for a window that covers `extent` positions."""
    if isinstance(padding, str):
        return (extent - 1) // 2, extent // 2
    return padding[axis], padding[axis]


@lru_cache(maxsize=512)
def sliding_windows(
    layer: str,
    sizes: tuple[int, ...],
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...] | str,
    dilation: tuple[int, ...],
    ceil_mode: bool = False,
) -> Windows:
    """The windows over an image. `ceil_mode` adds a last one that hangs over the padding."""
    windows = []
    for axis, (size, taps, step, gap) in enumerate(
        zip(sizes, kernel, stride, dilation, strict=True)
    ):
        extent = (taps - 1) * gap + 1
        before, after = padding_pair(padding, axis, extent)
        room = size + before + after - extent
        count = room // step + 1
        if ceil_mode and room % step and count * step < size + before:
            count += 1
        if count < 1:
            raise ValueError(
                f"{layer}: the kernel of size {kernel} with dilation {dilation} is larger than "
                f"the input of size {sizes} with padding {padding}"
            )
        windows.append(WindowAxis(size, count, taps, step, gap, before))
    return tuple(windows)


@lru_cache(maxsize=512)
def transposed_windows(
    layer: str,
    sizes: tuple[int, ...],
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...] | str,
    dilation: tuple[int, ...],
    output_padding: tuple[int, ...],
) -> Windows:
    """The windows of the convolution whose output has the given sizes."""
    windows = []
    for axis, (size, taps, step, gap, extra) in enumerate(
        zip(sizes, kernel, stride, dilation, output_padding, strict=True)
    ):
        if extra >= max(step, gap):
            raise ValueError(
                f"{layer}: output_padding must be less than the stride {stride} or the dilation "
                f"{dilation}, got {output_padding}"
            )
        extent = (taps - 1) * gap + 1
        before, after = padding_pair(padding, axis, extent)
        length = (size - 1) * step + extent + extra - before - after
        if length < 1:
            raise ValueError(
                f"{layer}: padding {padding} leaves no output for an input of size {sizes} and a "
                f"kernel of size {kernel}"
            )
        windows.append(WindowAxis(length, size, taps, step, gap, before))
    return tuple(windows)
