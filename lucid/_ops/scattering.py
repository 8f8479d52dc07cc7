"""Ops that combine values into a copy of a tensor, at positions along an axis.

The values have the shape of the positions and the dtype of the tensor.
"""

import numpy as np

from lucid._base.arrays import Array, cast, copy_of
from lucid._base.checks import check_room
from lucid._ops.indexing import along, check_positions
from lucid._ops.ranges import widest
from lucid._ops.record import Grads, Needs, Result, moves_only, op, per_input_element


def _cells(shape: tuple[int, ...], positions: Array, axis: int) -> Array:
    """For each of the flattened positions, the element of the flattened tensor that it names."""
    check_positions(positions, shape[axis])
    return np.ravel_multi_index(along(positions, axis), shape).ravel()


@op(cost=moves_only, ignores=(0, 1))
def scatter(needs: Needs, x: Array, values: Array, positions: Array, *, axis: int) -> Result:
    """Of the values for one element, the last stays, and only it has a gradient."""
    check_positions(positions, x.shape[axis])
    index, out = along(positions.copy() if any(needs) else positions, axis), copy_of(x)
    out[index] = values

    def vjp(grad: Array) -> Grads:
        grad_x = copy_of(grad)
        grad_x[index] = 0
        steps = np.indices(index[axis].shape, sparse=True)[axis]
        winners = np.empty(grad.shape, np.intp)
        winners[index] = steps
        return grad_x, np.where(winners[index] == steps, grad[index], 0), None

    return out, vjp, ()


@op(reads_result=True)
@np.errstate(all="ignore")
def scatter_extreme(
    needs: Needs, x: Array, values: Array, positions: Array, *, axis: int, largest: bool, own: bool
) -> Result:
    """Without `own`, an element that gets values does not compete. Ties share the gradient."""
    cells, out = _cells(x.shape, positions, axis), x.copy("C")
    if not own:
        out.ravel()[cells] = values.ravel()
    (np.maximum if largest else np.minimum).at(out.ravel(), cells, values.ravel())

    @np.errstate(all="ignore")
    def vjp(grad: Array) -> Grads:
        stays = ((x == out) | (x != x)).ravel()
        if not own:
            stays[cells] = False
        wins = (values.ravel() == out.ravel()[cells]) | (values != values).ravel()
        share = grad.ravel() / (np.bincount(cells[wins], minlength=x.size) + stays)
        grad_values = np.where(wins, share[cells], 0).reshape(values.shape)
        return np.where(stays, share, 0).reshape(x.shape), grad_values, None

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
    cells = _cells(x.shape, positions, axis)
    factors = np.ones(
        x.shape, np.promote_types(x.dtype, np.int64) if x.dtype.kind in "fc" else x.dtype
    )
    np.multiply.at(factors.ravel(), cells, cast(values, factors.dtype).ravel())

    @np.errstate(all="ignore")
    def vjp(grad: Array) -> Grads:
        # It divides by no factor, so zeros work.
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
