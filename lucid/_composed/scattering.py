"""Ops that combine values into a copy of a tensor, at positions along an axis."""

from lucid._composed.indexing import along
from lucid._composed.precision import widened
from lucid._composed.table import Gradients, composition, gradient
from lucid._functions.creation import arange, ones_like
from lucid._functions.elementwise import where
from lucid._functions.joining import concatenate
from lucid._ops import indexing
from lucid._ops import scattering as ops
from lucid._ops.record import Needs
from lucid._tensor import Tensor, apply


@composition(ops.scatter)
def _scatter(x: Tensor, values: Tensor, positions: Tensor, *, axis: int) -> Tensor:
    index = (indexing.OPERAND,) * x.ndim
    return apply(indexing.setitem, x, values, *along(positions, axis), index=index, copy=True)


@gradient(ops.scatter_extreme)
def _scatter_extreme(
    needs: Needs,
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    values: Tensor,
    positions: Tensor,
    *,
    axis: int,
    largest: bool,
    own: bool,
) -> Gradients:
    stays = (x == result) | x.isnan()
    if not own:
        stays = stays.scatter(axis, positions, False)
    wins = (values == result.gather(axis, positions)) | values.isnan()
    share = widened(grad) / widened(stays, grad).scatter_add(axis, positions, widened(wins, grad))
    return where(stays, share, 0), where(wins, share.gather(axis, positions), 0)


@composition(ops.scatter_prod)
def _scatter_prod(x: Tensor, values: Tensor, positions: Tensor, *, axis: int) -> Tensor:
    # Running products within each element's run of factors, of which the last is written.
    cells, order = arange(x.size).reshape(x.shape).gather(axis, positions).ravel().sort()
    products, span = values.ravel()[order], 1
    while span < positions.shape[axis]:
        earlier = where(cells[span:] == cells[:-span], products[:-span], 1).astype(x.dtype)
        products, span = concatenate([products[:span], products[span:] * earlier]), 2 * span
    return x * ones_like(x).ravel().scatter(0, cells, products).reshape(x.shape)


@gradient(ops.bincount)
def _bincount(
    needs: Needs, grad: Tensor, result: None, x: Tensor, weights: Tensor, *, minlength: int
) -> Gradients:
    return None, grad[x]
