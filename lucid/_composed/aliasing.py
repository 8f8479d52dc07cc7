"""Writes to a whole tensor, and between a base and its views."""

from lucid._composed.table import Operand, composition, no_gradient
from lucid._ops import aliasing as ops
from lucid._ops import indexing
from lucid._ops.record import Op
from lucid._tensor import Tensor, apply

no_gradient(ops.write)


@composition(ops.read_view)
def _read_view(base: Tensor, *, window: ops.Window) -> Tensor:
    arrays = window.positions()
    if not arrays:
        return base.reshape(window.view.shape)
    return apply(indexing.take, base, *arrays, index=(indexing.OPERAND,) * len(arrays))


@composition(ops.write_view)
def _write_view(base: Tensor, values: Tensor, *, window: ops.Window, copy: bool) -> Tensor:
    arrays = window.positions()
    index = (indexing.OPERAND,) * len(arrays)
    return apply(indexing.setitem, base, values, *arrays, index=index, copy=True)


def _enter(binary: Op, in_place: Op) -> None:
    @composition(in_place)
    def _(x: Tensor, b: Operand) -> Tensor:
        return apply(ops.write, x, apply(binary, x, b))


for _binary, _in_place in ops.in_place.items():
    _enter(_binary, _in_place)
