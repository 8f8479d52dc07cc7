"""Ops that combine values into a copy of a tensor, at positions along an axis.

The values have the shape of the positions and the dtype of the tensor.
"""

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array, broadcast_view, cast
from lucid._base.checks import check_room
from lucid._base.dtypes import compute_dtype
from lucid._ops import logic, maps
from lucid._ops.indexing import combined, kept_copy
from lucid._ops.ranges import widest, within
from lucid._ops.record import Grads, Needs, Result, moves_only, op, per_input_element


def _filled(x: Array, axis: int, positions: Array, value: int) -> Array:
    values = broadcast_view(np.array(value, x.dtype), positions.shape)
    return _kernels.scatter("write", x, axis, positions, values)


@op(cost=moves_only, ignores=(0, 1))
def scatter(needs: Needs, x: Array, values: Array, positions: Array, *, axis: int) -> Result:
    """Of the values for one element, the last stays, and only it has a gradient."""
    out = _kernels.scatter("write", x, axis, positions, values)
    positions = kept_copy(positions) if any(needs) else positions

    def vjp(grad: Array) -> Grads:
        grad_values = None
        if needs[1]:
            count = positions.shape[axis]
            steps = np.arange(count, dtype=np.min_scalar_type(count))
            steps = broadcast_view(
                steps.reshape(-1, *[1] * (grad.ndim - 1 - axis)), positions.shape
            )
            blank = broadcast_view(np.zeros((), steps.dtype), grad.shape)
            winners = _kernels.scatter("write", blank, axis, positions, steps)
            stays = logic.is_equal(_kernels.gather(winners, axis, positions), steps)
            grad_values = maps.select(stays, _kernels.gather(grad, axis, positions), 0)
        return _filled(grad, axis, positions, 0) if needs[0] else None, grad_values, None

    return out, vjp, ()


@op(reads_result=True)
def scatter_extreme(
    needs: Needs, x: Array, values: Array, positions: Array, *, axis: int, largest: bool, own: bool
) -> Result:
    """Without `own`, an element that gets values does not compete. Ties share the gradient."""
    start = x if own else _kernels.scatter("write", x, axis, positions, values)
    out = combined("max" if largest else "min", start, axis, positions, values)
    positions = kept_copy(positions) if any(needs) else positions

    def vjp(grad: Array) -> Grads:
        stays = logic.is_equal(x, out) | logic.is_nan(x)
        stays = stays if own else _filled(stays, axis, positions, 0)
        wins = logic.is_equal(values, _kernels.gather(out, axis, positions)) | logic.is_nan(values)
        ties = combined("add", cast(stays, compute_dtype(x.dtype)), axis, positions, wins)
        share = maps.divide(grad, ties)
        grad_values = maps.select(wins, _kernels.gather(share, axis, positions), 0)
        return maps.select(stays, share, 0), grad_values, None

    return out, vjp, (x, values, out)


def _products_before(factors: Array, cells: Array) -> Array:
    """For each factor, the product of the earlier ones in its run of equal cells."""
    products, span = np.ones_like(factors), 1
    products[1:] = np.where(cells[1:] == cells[:-1], factors[:-1], 1)
    while (same := cells[span:] == cells[:-span]).any():
        products[span:] *= np.where(same, products[:-span], 1)
        span *= 2
    return products


@op()
@np.errstate(all="ignore")
def scatter_prod(needs: Needs, x: Array, values: Array, positions: Array, *, axis: int) -> Result:
    cells = _kernels.gather(np.arange(x.size).reshape(x.shape), axis, positions).ravel()
    factors = np.ones(
        x.shape, np.promote_types(x.dtype, np.int64) if x.dtype.kind in "fc" else x.dtype
    )
    np.multiply.at(factors.ravel(), cells, cast(values, factors.dtype).ravel())

    @np.errstate(all="ignore")
    def vjp(grad: Array) -> Grads:
        if x.dtype.kind == "f" and within(maps.absolute(factors), 1e-100, 1e100):
            scale = maps.product(factors, widest(grad), widest(x))
            grad_values = maps.divide(scale.take(cells).reshape(values.shape), widest(values))
            return maps.multiply(widest(grad), factors), grad_values, None
        # This way divides by no factor, so zeros work.
        order, others = cells.argsort(kind="stable"), np.empty(len(cells), factors.dtype)
        runs, lined_up = cells[order], widest(values).ravel()[order]
        after = _products_before(lined_up[::-1], runs[::-1])[::-1]
        others[order] = _products_before(lined_up, runs) * after
        return grad * factors, (others * (grad * x).ravel()[cells]).reshape(values.shape), None

    return cast(factors * x, x.dtype), vjp, (x, values)


@op(cost=per_input_element, ignores=(1,))
def bincount(needs: Needs, x: Array, weights: Array | None, *, minlength: int) -> Result:
    if x.min(initial=0) < 0:
        raise ValueError(f"bincount needs values of at least 0, got {x.min()}")
    size = max(int(x.max()) + 1 if x.size else 0, minlength)
    check_room("the number of bins", size, 8 * size)
    bins = cast(x, np.dtype(np.intp))
    if weights is None:
        return np.bincount(bins, minlength=size), None, ()
    totals = np.bincount(bins, widest(weights), size)
    dtype = weights.dtype if weights.dtype.kind == "f" else np.dtype(np.float64)
    return cast(totals, dtype), lambda grad: (None, grad[x]), (x,)
