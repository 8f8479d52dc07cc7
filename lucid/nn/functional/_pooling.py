"""Max, average and adaptive pooling."""

from collections.abc import Sequence

from lucid._base.checks import check_int, check_optional_flag
from lucid._base.modes import grad_enabled
from lucid._ops import pooling as rules
from lucid._tensor import Tensor, apply
from lucid.nn.functional._image_checks import Sizes, per_axis
from lucid.nn.functional._windows import batched, check_sizes

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]

# None keeps the size of the input.
OutputSize = int | Sequence[int | None] | None


def check_window(
    dims: int, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes = 1
) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """Return the arguments of a pooling window with one integer for each axis."""
    kernel = check_sizes("kernel_size", kernel_size, dims)
    steps = kernel if stride is None else check_sizes("stride", stride, dims)
    margins = check_sizes("padding", padding, dims, 0)
    if any(margins) and any(2 * m > taps for m, taps in zip(margins, kernel, strict=True)):
        raise ValueError(f"padding must be at most half the kernel_size {kernel}, got {margins}")
    return kernel, steps, margins, check_sizes("dilation", dilation, dims)


def check_output_size(dims: int, output_size: OutputSize) -> list[int | None]:
    """Return the output size of adaptive pooling with one entry for each axis."""
    sizes = per_axis("output_size", output_size, dims)
    return [None if size is None else check_int("output_size", size, 1) for size in sizes]


def pool(
    dims: int,
    kind: str,
    input_: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> Tensor:
    """The "max", "mean" or "padded_mean" of windows over `dims` spatial axes."""
    layer = f"{'max' if kind == 'max' else 'avg'}_pool{dims}d"
    image = batched(layer, input_, dims)
    kernel, steps, margins, gaps = check_window(dims, kernel_size, stride, padding, dilation)
    options: rules.Options = {
        "kind": kind,
        "kernel": kernel,
        "stride": steps,
        "padding": margins,
        "dilation": gaps,
        "ceil_mode": check_optional_flag("ceil_mode", ceil_mode),
    }
    if kind == "max" and image.requires_grad and grad_enabled() and image.is_cpu():
        maxima, choices = apply(rules.maxima_and_choices, image, **options)
        out = apply(rules.chosen_maxima, image, maxima, choices, **options)
    else:
        out = apply(rules.max_pool if kind == "max" else rules.mean_pool, image, **options)
    return out if input_.ndim == dims + 2 else out[0]


def mean_kind(count_include_pad: bool) -> str:
    """The kind of `pool` that averages with or without the padding."""
    return "padded_mean" if check_optional_flag("count_include_pad", count_include_pad) else "mean"


def pool_adaptively(dims: int, kind: str, input_: Tensor, output_size: OutputSize) -> Tensor:
    """The "max" or "mean" of `output_size` windows that together cover the image."""
    image = batched(f"adaptive_{'max' if kind == 'max' else 'avg'}_pool{dims}d", input_, dims)
    op = rules.adaptive_max_pool if kind == "max" else rules.adaptive_mean_pool
    out = apply(op, image, kind=kind, size=tuple(check_output_size(dims, output_size)))
    return out if input_.ndim == dims + 2 else out[0]


def max_pool1d(
    input_: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The maximum of each window of `input_` ([N,] C, L), as in `max_pool2d`."""
    return pool(1, "max", input_, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input_: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The maximum of each window of `input_` ([N,] C, H, W).

    The stride defaults to the kernel size, and padding never wins. `ceil_mode` keeps a last window
    that is only partly filled. The first of equal maxima gets the gradient.
    """
    return pool(2, "max", input_, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool3d(
    input_: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The maximum of each window of `input_` ([N,] C, D, H, W), as in `max_pool2d`."""
    return pool(3, "max", input_, kernel_size, stride, padding, dilation, ceil_mode)


def avg_pool1d(
    input_: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `input_` ([N,] C, L), as in `avg_pool2d`."""
    return pool(1, mean_kind(count_include_pad), input_, kernel_size, stride, padding, 1, ceil_mode)


def avg_pool2d(
    input_: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `input_` ([N,] C, H, W).

    The stride defaults to the kernel size. Padding counts as zeros, unless `count_include_pad` is
    False. `ceil_mode` keeps a last window that is only partly filled.
    """
    return pool(2, mean_kind(count_include_pad), input_, kernel_size, stride, padding, 1, ceil_mode)


def avg_pool3d(
    input_: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `input_` ([N,] C, D, H, W), as in `avg_pool2d`."""
    return pool(3, mean_kind(count_include_pad), input_, kernel_size, stride, padding, 1, ceil_mode)


def adaptive_max_pool1d(input_: Tensor, output_size: OutputSize) -> Tensor:
    """Resize `input_` ([N,] C, L) to `output_size` with the maxima of even windows."""
    return pool_adaptively(1, "max", input_, output_size)


def adaptive_max_pool2d(input_: Tensor, output_size: OutputSize) -> Tensor:
    """Resize `input_` ([N,] C, H, W) to `output_size` with the maxima of even windows."""
    return pool_adaptively(2, "max", input_, output_size)


def adaptive_max_pool3d(input_: Tensor, output_size: OutputSize) -> Tensor:
    """Resize `input_` ([N,] C, D, H, W) to `output_size` with the maxima of even windows."""
    return pool_adaptively(3, "max", input_, output_size)


def adaptive_avg_pool1d(input_: Tensor, output_size: OutputSize) -> Tensor:
    """Resize `input_` ([N,] C, L) to `output_size` with the means of even windows."""
    return pool_adaptively(1, "mean", input_, output_size)


def adaptive_avg_pool2d(input_: Tensor, output_size: OutputSize) -> Tensor:
    """Resize `input_` ([N,] C, H, W) to `output_size` with the means of even windows."""
    return pool_adaptively(2, "mean", input_, output_size)


def adaptive_avg_pool3d(input_: Tensor, output_size: OutputSize) -> Tensor:
    """Resize `input_` ([N,] C, D, H, W) to `output_size` with the means of even windows."""
    return pool_adaptively(3, "mean", input_, output_size)
