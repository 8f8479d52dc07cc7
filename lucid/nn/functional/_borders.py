"""Padding, and sliding patches."""

import math
from collections.abc import Sequence

from lucid._base.checks import check_choice, check_int, check_room
from lucid._base.fitting import check_fill
from lucid._ops import borders as rules
from lucid._ops.windows import sliding_windows
from lucid._tensor import Tensor, apply, check_tensor
from lucid.nn.functional._image_checks import Sizes, check_images, ints_per_axis, listed

__all__ = ["fold", "pad", "unfold"]

PADDING_MODES = ("constant", "reflect", "replicate", "circular")


def _widest_border(size: int, before: int, after: int, mode: str) -> int | None:
    """How much an axis can be extended by on one side; None if there is no limit."""
    if mode == "reflect":
        return max(size - 1, 0)
    if mode == "circular":
        return size + min(before, 0) + min(after, 0)
    return 0 if mode == "replicate" and size == 0 else None


def pad(
    input_: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Pad the last axes: `pad` is (left, right), then (top, bottom), and so on. Negative crops.

    `mode` is "constant" (`value`, by default 0), "reflect" (without repeating the edge),
    "replicate" or "circular". This is PyTorch's order; `lucid.pad` has NumPy's.
    """
    input_ = check_tensor("input_", input_)
    check_choice("mode", mode, PADDING_MODES)
    amounts = listed(pad)
    if amounts is None or len(amounts) % 2 or len(amounts) > 2 * input_.ndim:
        raise ValueError(
            f"pad must hold two integers for each of the last axes of shape {input_.shape}, "
            f"got {pad!r}"
        )
    amounts = [check_int("pad", item) for item in amounts] + [0] * (2 * input_.ndim - len(amounts))
    widths = list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    for axis, (size, (before, after)) in enumerate(zip(input_.shape, widths, strict=True)):
        if size + min(before, 0) + min(after, 0) < 0:
            raise ValueError(f"pad={pad!r} crops more than axis {axis} of shape {input_.shape} has")
        widest = _widest_border(size, before, after, mode)
        if widest is not None and max(before, after) > widest:
            raise ValueError(
                f"pad must be at most {widest} on axis {axis} of shape {input_.shape} "
                f"with mode={mode!r}, got {(before, after)}"
            )
    sizes = [size + sum(width) for size, width in zip(input_.shape, widths, strict=True)]
    index_bytes = 0 if mode == "constant" else 16 * sum(sizes)
    check_room("pad", pad, math.prod(sizes) * input_.data.itemsize + index_bytes)
    if mode == "constant":
        fill = 0 if value is None else check_fill("value", value, input_.data.dtype)
        return apply(rules.pad_constant, input_, widths=widths, value=fill)
    if value:
        raise ValueError(f"pad: value needs mode='constant', got {value!r} with mode={mode!r}")
    return apply(rules.pad_repeating, input_, widths=widths, mode=mode)


def patches(
    input_: Tensor, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, *, as_rows: bool
) -> Tensor:
    """What `unfold` and `nn.Unfold` share: they differ in the layout of the result."""
    rank = input_.ndim - 2
    kernel = ints_per_axis("filter_size", kernel, rank, 1)
    stride = ints_per_axis("stride", stride, rank, 1)
    padding = ints_per_axis("padding", padding, rank, 0)
    dilation = ints_per_axis("dilation", dilation, rank, 1)
    for size, k, width, gap in zip(input_.shape[2:], kernel, padding, dilation, strict=True):
        if gap * (k - 1) >= size + 2 * width:
            raise ValueError(
                f"unfold: a kernel of size {kernel} with dilation {dilation} is larger than "
                f"input_ of shape {input_.shape} with padding {padding}"
            )
    return apply(
        rules.unfold,
        input_,
        kernel=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        as_rows=as_rows,
    )


def unfold(
    input_: Tensor, filter_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> Tensor:
    """Return each sliding patch of (N, C, ...) as a row, giving (N * L, C * k).

    L is the number of patches in an image, and k the number of places in the filter.
    `nn.Unfold` gives PyTorch's (N, C * k, L).
    """
    input_ = check_images("unfold", input_)
    return patches(input_, filter_size, stride, padding, dilation, as_rows=True)


def fold(
    input_: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Add the patches ([N,] C * k, L) that `nn.Unfold` cuts into images ([N,] C, *output_size)."""
    input_, size = check_tensor("input_", input_), ints_per_axis("output_size", output_size, 2, 1)
    kernel = ints_per_axis("kernel_size", kernel_size, 2, 1)
    stride = ints_per_axis("stride", stride, 2, 1)
    padding = ints_per_axis("padding", padding, 2, 0)
    dilation = ints_per_axis("dilation", dilation, 2, 1)
    windows = sliding_windows("fold", size, kernel, stride, padding, dilation)
    places, length = math.prod(kernel), math.prod(axis.output for axis in windows)
    if input_.ndim not in (2, 3) or input_.shape[-2] % places or input_.shape[-1] != length:
        raise ValueError(
            f"fold: input_ must have shape ([N,] C * {places}, {length}) for output_size {size}, "
            f"got {input_.shape}"
        )
    geometry = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    if input_.ndim == 2:
        return apply(rules.fold, input_[None], size=size, **geometry)[0]
    return apply(rules.fold, input_, size=size, **geometry)
