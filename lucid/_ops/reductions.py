"""Rules that reduce along axes. Axes arrive checked and counted from the front."""

import math
from collections.abc import Callable

import numpy as np

from lucid._base.arrays import Array, broadcast_view, cast, copy_into, copy_of, empty_like, sum_over
from lucid._base.dtypes import compute_dtype, floating
from lucid._kernels import cumulative, extremes
from lucid._ops import maps
from lucid._ops.ranges import SAFE_SQUARE, unit_of, widest, within
from lucid._ops.record import Grads, Needs, Result, op, per_input_element

Axes = tuple[int, ...]


def _dropped(kept: Array, axes: Axes, keepdims: bool) -> Array:
    return kept if keepdims else kept.squeeze(axes)


def _count(x: Array, axes: Axes) -> int:
    return math.prod([x.shape[axis] for axis in axes])


def _widened(x: Array) -> Array:
    """`x` in a dtype that is fit for intermediate results."""
    return x if x.dtype.kind == "c" else cast(x, compute_dtype(x.dtype))


def _accumulator(x: Array) -> np.dtype[np.generic]:
    """The dtype of sums and products of `x`."""
    return x.dtype if x.dtype.kind in "fc" else np.dtype(np.int64)


def _spreader(x: Array, kept_shape: tuple[int, ...]) -> Callable[[Array], Grads]:
    """The gradient of a sum, which is broadcast to the shape and the memory layout of `x`."""
    shape = x.shape
    if x.flags.c_contiguous or x.strides[-1] == x.itemsize:
        return lambda grad: (broadcast_view(grad.reshape(kept_shape), shape),)
    layout = empty_like(x, shape=tuple([min(size, 2) for size in shape]))
    return lambda grad: (
        copy_into(empty_like(layout, grad.dtype, shape), grad.reshape(kept_shape)),
    )


@op(cost=per_input_element, ignores=(0,))
def sum(needs: Needs, x: Array, *, axes: Axes, keepdims: bool) -> Result:
    kept = sum_over(x, axes)
    vjp = _spreader(x, kept.shape) if needs[0] else None
    return kept if keepdims else kept.squeeze(axes), vjp, ()


@op(cost=per_input_element, ignores=(0,))
def mean(needs: Needs, x: Array, *, axes: Axes, keepdims: bool) -> Result:
    count = x.size if len(axes) == x.ndim else _count(x, axes)
    kept = sum_over(x if x.dtype.kind in "fc" else cast(x, floating(x.dtype)), axes, count)
    spread = _spreader(x, kept.shape)
    out = kept if keepdims else kept.squeeze(axes)
    return out, lambda grad: spread(maps.divide(grad, count)), ()


@op(cost=lambda out, x, **options: 4 * x.size)
def var(
    needs: Needs, x: Array, *, axes: Axes, keepdims: bool, correction: float, root: bool
) -> Result:
    """The variance, or with `root` the standard deviation."""
    count = _count(x, axes)
    freedom = max(count - correction, 0)
    wide = _widened(x)

    def squared(values: Array) -> Array:
        size = maps.absolute(values) if x.dtype.kind == "c" else values
        return maps.multiply(size, size)

    centre = sum_over(wide, axes, count)
    centred, unit = maps.subtract(wide, centre), None
    spread = sum_over(squared(centred), axes, freedom)
    # Beside a spread this far below the mean, the mean's rounding error would show.
    floor = maps.multiply(squared(centre), 128 * float(np.finfo(spread.dtype).eps))
    if not within(maps.subtract(spread, floor), 1 / SAFE_SQUARE[spread.itemsize]):
        unit = unit_of(wide, axes)
        centred = maps.divide(wide, unit)
        for _ in range(2):  # The second round takes off what the first has left.
            centred = maps.subtract(centred, sum_over(centred, axes, count))
        spread = sum_over(squared(centred), axes, freedom)
    kept = spread = maps.sqrt(spread) if root else spread
    if unit is not None:
        kept = maps.multiply(spread, unit) if root else maps.product(spread, unit, unit)

    def vjp(grad: Array) -> Grads:
        scale = maps.divide(_widened(grad).reshape(kept.shape), freedom if root else freedom / 2)
        if root:
            scale = maps.select(spread == 0, 0, maps.divide(scale, spread))
        elif unit is not None:
            return (maps.product(centred, scale, unit),)
        return (maps.multiply(centred, scale),)

    out = cast(kept, x.dtype) if x.dtype.kind == "f" else kept
    return _dropped(out, axes, keepdims), vjp, (kept,) if root else ()


def _extremes(x: Array, axes: Axes, largest: bool) -> tuple[Array, Array | None]:
    """The extreme values, with the axes kept, and how often each occurs if one pass can tell."""
    if x.dtype.kind != "f" or not x.size or not axes:
        return np.asarray(
            (np.maximum if largest else np.minimum).reduce(x, axes, keepdims=True)
        ), None
    if len(axes) == x.ndim != 1:
        values, _, ties = extremes(x.ravel("K"), 0, largest)
        return values.reshape((1,) * x.ndim), ties
    for axis in sorted(axes, key=lambda axis: -abs(x.strides[axis])):
        x, _, ties = extremes(x, axis, largest)
    return x, ties if len(axes) == 1 else None


def _extreme(name: str, x: Array, axes: Axes, keepdims: bool) -> Result:
    """The largest or smallest values. Ties share the gradient equally."""
    if not x.size and not _count(x, axes):
        raise ValueError(f"{name} needs at least one value, got shape {x.shape} and axes {axes}")
    values, ties = _extremes(x, axes, name == "max")
    kept = cast(values, x.dtype)

    def vjp(grad: Array) -> Grads:
        grad = grad.reshape(kept.shape)
        if ties is not None and within(values):
            share = maps.divide(_widened(grad), cast(ties, values.dtype))
            return (maps.where_equal(cast(share, x.dtype), x, kept),)
        chosen = maps.where_equal(1, _widened(x), kept)
        if np.isnan(kept).any():
            chosen = maps.add(chosen, np.isnan(x))
        return (maps.select(chosen, maps.divide(grad, sum_over(chosen, axes)), 0),)

    return _dropped(kept, axes, keepdims), vjp, (x, kept)


@op(cost=per_input_element, reads_result=True)
def amax(needs: Needs, x: Array, *, axes: Axes, keepdims: bool) -> Result:
    return _extreme("max", x, axes, keepdims)


@op(cost=per_input_element, reads_result=True)
def amin(needs: Needs, x: Array, *, axes: Axes, keepdims: bool) -> Result:
    return _extreme("min", x, axes, keepdims)


@op(cost=lambda out, x, **options: 4 * x.size)
def logsumexp(needs: Needs, x: Array, *, axes: Axes, keepdims: bool) -> Result:
    if x.dtype.kind == "c":
        raise TypeError(f"logsumexp needs a real tensor, got {x.dtype}")
    wide = _widened(x)
    peak = _extremes(wide, axes, True)[0] if x.size else sum_over(wide, axes)
    gaps, is_plain = maps.subtract(wide, peak), within(peak)
    if not is_plain:
        # Infinities share their line's gradient, and a line of minus infinities has none.
        gaps = maps.select(np.isinf(wide), np.where(wide > 0, 0, wide), gaps)
    terms = maps.exp(gaps)
    total = sum_over(terms, axes)

    def vjp(grad: Array) -> Grads:
        grad = grad.reshape(total.shape)
        if is_plain:
            return (maps.multiply(terms, maps.divide(grad, total)),)
        return (
            maps.select((total != 0) & (grad != 0), maps.quotient_times(terms, total, grad), 0),
        )

    out = cast(maps.add(maps.log(total), peak), floating(x.dtype))
    return _dropped(out, axes, keepdims), vjp, ()


def shifted(x: Array, exponents: Array | None) -> Array:
    """`x * 2**exponents`, in two steps since the power alone may be out of range."""
    if exponents is None:
        return x
    exponents = exponents.clip(-2046, 2046)
    return x * np.exp2(exponents // 2) * np.exp2(exponents - exponents // 2)


def running_product(x: Array, axis: int) -> tuple[Array, Array | None]:
    """The running products in double precision, as the arguments of `shifted`."""
    x = widest(x)
    try:
        with np.errstate(over="raise", under="raise"):
            return np.cumprod(x, axis), None
    except FloatingPointError:
        # Each factor gives up the power of two that keeps the product so far near one.
        exponents = np.rint(np.cumsum(np.nan_to_num(np.log2(abs(x)), posinf=0, neginf=0), axis))
        return np.cumprod(shifted(x, -np.diff(exponents, axis=axis, prepend=0)), axis), exponents


def _products_before(x: Array) -> tuple[Array, Array | None]:
    """Along the last axis, the product of all earlier values."""
    return running_product(np.concatenate([np.ones_like(x[..., :1]), x[..., :-1]], -1), -1)


def products_of_others(x: Array) -> Array:
    """Along the last axis, the product of all other values. It divides by none, so zeros work."""
    (before, early), (after, late) = _products_before(x), _products_before(x[..., ::-1])
    if early is None and late is None:
        return before * after[..., ::-1]
    exponents = np.add(0 if early is None else early, 0 if late is None else late[..., ::-1])
    return shifted(before * after[..., ::-1], exponents)


@op(cost=per_input_element)
def prod(needs: Needs, x: Array, *, axes: Axes, keepdims: bool) -> Result:
    if x.dtype.kind != "f" or not x.size or len(axes) != 1:
        return _product(x, axes, keepdims)
    last = (*[slice(None)] * axes[0], slice(-1, None))
    kept = cumulative("product", axes[0], compute_dtype(x.dtype), x)[last].copy("K")

    def vjp(grad: Array) -> Grads:
        # A product of moderate size has no factor of zero, and has lost no digits.
        if within(maps.absolute(kept), 1e-30, 1e30):
            slopes = maps.quotient_times(kept, _widened(x), _widened(grad).reshape(kept.shape))
            if within(slopes):
                return (slopes,)
        return _product(x, axes, keepdims)[1](grad)

    return _dropped(copy_of(kept, x.dtype), axes, keepdims), vjp, (x,)


@np.errstate(all="ignore")
def _product(
    x: Array, axes: Axes, keepdims: bool
) -> tuple[Array, Callable[[Array], Grads], tuple[Array]]:
    """`prod` for any dtype, axes and range."""
    dtype, last = _accumulator(x), range(x.ndim - len(axes), x.ndim)
    shape = tuple([1 if axis in axes else size for axis, size in enumerate(x.shape)])

    def lines() -> Array:
        return np.moveaxis(x, axes, last).reshape(math.prod(shape), _count(x, axes))

    try:
        with np.errstate(over="raise", under="raise"):
            kept = np.multiply.reduce(x, axes, np.promote_types(dtype, np.int64), keepdims=True)
    except FloatingPointError:
        kept = shifted(*running_product(lines(), 1))[:, -1].reshape(shape)

    @np.errstate(all="ignore")
    def vjp(grad: Array) -> Grads:
        others = products_of_others(lines()).reshape(np.moveaxis(x, axes, last).shape)
        return (np.moveaxis(others, last, axes) * grad.reshape(shape),)

    return _dropped(np.asarray(kept, dtype), axes, keepdims), vjp, (x,)
