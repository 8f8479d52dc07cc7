"""Convolution, pooling and resampling."""

from typing import Any

import numpy as np

from lucid._base.dtypes import compute_dtype
from lucid._capture.sizes import Size
from lucid._composed import compositions
from lucid._composed.precision import narrowed, widened
from lucid._composed.taps import picked
from lucid._functions.creation import arange
from lucid._ops import borders, conv, grid_sample, interpolate, pooling
from lucid._ops.activation import activations
from lucid._ops.windows import Ints, padding_pair
from lucid._tensor import Tensor, apply
from lucid.deploy._onnx.graph import Graph, Shape, Wire
from lucid.deploy._onnx.table import lowering, translation


def _windows(kernel: Shape, stride: Ints, padding: Ints | str, dilation: Ints) -> dict[str, Any]:
    """The attributes that place windows."""
    extents = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True)]
    pairs = [padding_pair(padding, axis, extent) for axis, extent in enumerate(extents)]
    pads = [pair[side] for side in (0, 1) for pair in pairs]
    return {"kernel_shape": kernel, "strides": stride, "pads": pads, "dilations": dilation}


def _has_fixed_kernel(x: Tensor, weight: Tensor, *_: object, **options: object) -> bool:
    """Reading the sizes of filters that are an input fixes them."""
    return all(map(int, weight.shape))


@translation(conv.conv, conv.conv_transpose, when=_has_fixed_kernel)
def _conv(
    g: Graph,
    x: Wire,
    weight: Wire,
    bias: Wire | None,
    *,
    groups: int,
    output_padding: Ints | None = None,
    **options: Any,
) -> Wire:
    inputs = [each.to(g.dtype) for each in (x, weight, bias) if each is not None]
    attributes = {"group": groups, **_windows(weight.shape[2:], **options)}
    if output_padding is None:
        return g.node("Conv", *inputs, **attributes)
    if any(extra >= step for extra, step in zip(output_padding, options["stride"], strict=True)):
        raise NotImplementedError("its output_padding must be less than its stride")
    return g.node("ConvTranspose", *inputs, output_padding=output_padding, **attributes)


@lowering(conv.conv_batch_norm_relu)
def _conv_batch_norm_relu(*operands: Tensor | None, relu: bool, **options: object) -> Tensor:
    out: Any = compositions[conv.conv_batch_norm](*operands, relu=False, **options)
    return apply(activations["relu"], out)


@translation(borders.fold)
def _fold(g: Graph, x: Wire, *, size: Shape, kernel: Ints, **options: Ints) -> Wire:
    attributes = _windows(kernel, **options)
    return x.op("Col2Im", size, attributes.pop("kernel_shape"), **attributes)


def _is_plain_pool(x: Tensor, *, kernel: Ints, padding: Ints, **_: object) -> bool:
    fits = all(width < int(taps) for width, taps in zip(padding, kernel, strict=True))
    return fits and x.data.dtype.kind == "f"


@translation(pooling.max_pool, pooling.mean_pool, when=_is_plain_pool)
def _pool(g: Graph, x: Wire, *, kind: str, ceil_mode: bool, **options: Any) -> Wire:
    attributes = {"ceil_mode": int(ceil_mode), **_windows(**options)}
    if kind == "max":
        return x.op("MaxPool", **attributes)
    return x.op("AveragePool", count_include_pad=int(kind == "padded_mean"), **attributes)


def _is_global(x: Tensor, *, kind: str, size: Shape) -> bool:
    return all(count == 1 for count in size) and x.data.dtype.kind == "f"


@translation(pooling.adaptive_mean_pool, pooling.adaptive_max_pool, when=_is_global)
def _global_pool(g: Graph, x: Wire, *, kind: str, size: Shape) -> Wire:
    return x.op("GlobalMaxPool" if kind == "max" else "GlobalAveragePool")


def _adaptive_windows(inputs: int, outputs: int) -> tuple[Tensor, Tensor]:
    """Where each window starts and ends, as columns."""
    windows = arange(outputs).unsqueeze(1)
    return windows * inputs // outputs, ((windows + 1) * inputs + (outputs - 1)) // outputs


@lowering(pooling.adaptive_mean_pool, pooling.adaptive_max_pool)
def _adaptive_pool(x: Tensor, *, kind: str, size: Shape) -> Tensor:
    """Axis by axis, with the taps of windows whose places follow from free sizes."""
    out = x if kind == "max" else widened(x)
    for axis, outputs in enumerate(size, 2):
        if outputs is None:
            continue
        starts, ends = _adaptive_windows(x.shape[axis], outputs)
        taps = starts + arange((x.shape[axis] - 1) // outputs + 2)
        values = picked(out, axis, taps.minimum(ends - 1))
        if kind == "max":
            out = values.max(axis + 1)
        else:
            weights = (taps < ends).astype(out.dtype) / (ends - starts).astype(out.dtype)
            out = (values * weights[(..., *[None] * (x.ndim - axis - 1))]).sum(axis + 1)
    return out if kind == "max" else narrowed(out, x)


def _resizes_alike(x: Tensor, *, scale_factor: Shape | None, mode: str, **options: Any) -> bool:
    """Whether Resize reads the same inputs. With fractions, its rounding may choose others."""
    is_whole = scale_factor is not None and all(float(f).is_integer() for f in scale_factor)
    if options["antialias"] or x.data.dtype.kind != "f":
        return False
    if mode == "nearest":
        return is_whole
    is_smooth = mode == "linear" or (mode == "cubic" and x.ndim == 4)
    return is_smooth and (is_whole or scale_factor is None or options["align_corners"])


@translation(interpolate.interpolate, when=_resizes_alike)
def _resize(
    g: Graph,
    x: Wire,
    *,
    size: Shape,
    scale_factor: Shape,
    mode: str,
    align_corners: bool,
    **_: bool,
) -> Wire:
    places = (
        "asymmetric" if mode == "nearest" else "align_corners" if align_corners else "half_pixel"
    )
    # ONNX Runtime interpolates linearly in two or three axes.
    extra = [2] if x.ndim == 3 else []
    sizes = size or [
        (g.cast(n, np.dtype(float)) * factor).op("Floor")
        if isinstance(n, Size)
        else int(n * factor)
        for n, factor in zip(x.shape[2:], scale_factor, strict=True)
    ]
    out = x.to(compute_dtype(g.dtype)).unsqueezed(*extra)
    out = out.op(
        "Resize",
        *(None, None, [*x.shape[:2], *[1] * len(extra), *sizes]),
        mode=mode,
        coordinate_transformation_mode=places,
        nearest_mode="floor",
    )
    return out.op("Squeeze", extra) if extra else out


@lowering(interpolate.interpolate, when=lambda x, size, mode, **_: size and mode == "nearest")
def _nearest(x: Tensor, *, size: Shape, **_: object) -> Tensor:
    for axis, outputs in enumerate(size, 2):
        positions = arange(outputs, dtype=np.float32) * (x.shape[axis] / outputs)
        x = picked(x, axis, positions.long().minimum(x.shape[axis] - 1))
    return x


@translation(grid_sample.grid_sample, when=lambda x, grid, **_: x.data.dtype.kind == "f")
def _grid_sample(
    g: Graph, x: Wire, grid: Wire, *, mode: str, padding: str, align_corners: bool
) -> Wire:
    x = x.to(compute_dtype(g.dtype))
    mode = {"bilinear": "linear", "bicubic": "cubic"}.get(mode, mode)
    return x.op(
        "GridSample",
        x.like(grid),
        mode=mode,
        padding_mode=padding,
        align_corners=int(align_corners),
    )
