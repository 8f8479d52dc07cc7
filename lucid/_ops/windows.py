"""Where the windows of convolution and pooling lie on an image of a given size."""

from functools import lru_cache

from lucid._ops.channels_last import WindowAxis, Windows

__all__ = ["Ints", "padding_pair", "sliding_windows", "transposed_windows"]

Ints = tuple[int, ...]


def padding_pair(padding: Ints | str, axis: int, extent: int) -> tuple[int, int]:
    """The padding before and after an axis, for a window that covers `extent` positions."""
    if isinstance(padding, str):
        return (extent - 1) // 2, extent // 2
    return padding[axis], padding[axis]


@lru_cache(maxsize=512)
def sliding_windows(
    layer: str,
    sizes: Ints,
    kernel: Ints,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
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


def transposed_windows(
    layer: str,
    sizes: Ints,
    kernel: Ints,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    output_padding: Ints,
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
