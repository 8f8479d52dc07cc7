"""Packs. Recurrent nodes take a padded batch with its lengths, and never see a pack's rows.

The nodes that make the rows, the batch sizes and the order are there for any other op that reads
them, and are dropped otherwise.
"""

from typing import NamedTuple

from lucid._capture.sizes import Number
from lucid._ops import sequences
from lucid.deploy._onnx.arithmetic import selected, top_places
from lucid.deploy._onnx.graph import INT64, Graph, Wire
from lucid.deploy._onnx.table import translation

__all__ = ["Pack", "pack_padded", "pad_packed", "time_first"]


def time_first(x: Wire, ndim: int, batch_first: bool) -> Wire:
    """A batch with its first two axes in order. This is its own inverse."""
    return x.transposed(1, 0, *range(2, ndim)) if batch_first else x


def _inverse(order: Wire) -> Wire:
    return order.op("ScatterElements", order, order.graph.count(order.length(0)))


class Pack(NamedTuple):
    """`lengths` and padded batches (steps, batch, ...) are in the caller's order."""

    sizes: Wire
    order: Wire
    lengths: Wire

    @classmethod
    def of(cls, sizes: Wire, order: Wire | None) -> "Pack":
        g = sizes.graph
        if (known := g.notes.get((sizes.name, order and order.name))) is not None:
            return known
        ranks = g.count(sizes.at(0) if order is None else order.length(0))
        lengths = (ranks < sizes.unsqueezed(1)).to(INT64).op("ReduceSum", [0], keepdims=0)
        return cls(sizes, order or ranks, lengths.at(_inverse(order or ranks)))

    def running(self, steps: Wire | Number) -> Wire:
        """Whether each sequence has each step."""
        return self.sizes.graph.count(steps).unsqueezed(1) < self.lengths

    def rows_of(self, padded: Wire) -> Wire:
        g = padded.graph
        places = self.running(padded.length(0)).at(self.order, 1).op("NonZero")
        columns = places.at(0).unsqueezed(1), self.order.at(places.at(1)).unsqueezed(1)
        rows = padded.op("GatherND", g.node("Concat", *columns, axis=1))
        g.notes[rows.name, self.lengths.name] = padded
        return rows

    def padded(self, rows: Wire) -> Wire:
        """The batch, with at least the longest sequence's steps, and anything as its padding."""
        g = rows.graph
        if (known := g.notes.get((rows.name, self.lengths.name))) is not None:
            return known
        starts = self.sizes.op("CumSum", 0, exclusive=1).unsqueezed(1)
        return rows.at((starts + _inverse(self.order)).op("Min", rows.length(0) - 1))


@translation(sequences.pack_padded)
def pack_padded(
    g: Graph, padded: Wire, lengths: Wire, *, batch_first: bool, with_order: bool, **_: bool
) -> list[Wire]:
    order = top_places(g, lengths, k=lengths.length(0), axis=0, largest=True)
    running = g.count(lengths.op("ReduceMax", keepdims=0)).unsqueezed(1) < lengths
    sizes = running.to(INT64).op("ReduceSum", [1], keepdims=0)
    pack = g.notes[sizes.name, order.name if with_order else None] = Pack(sizes, order, lengths)
    rows = pack.rows_of(time_first(padded, padded.ndim, batch_first))
    return [rows, sizes, order, _inverse(order)][: 4 if with_order else 2]


@translation(sequences.pad_packed)
def pad_packed(
    g: Graph,
    data: Wire,
    sizes: Wire,
    order: Wire | None,
    *,
    total_length: Number | None,
    batch_first: bool,
    padding: Number,
) -> list[Wire]:
    pack = Pack.of(sizes, order)
    padded = pack.padded(data)
    steps = pack.lengths.op("ReduceMax", keepdims=0) if total_length is None else total_length
    padded = padded.at(g.count(steps).op("Min", padded.length(0) - 1))
    is_real = pack.running(steps).unsqueezed(*range(2, data.ndim + 1))
    padded = selected(is_real, padded, padding, data.dtype)
    return [time_first(padded, data.ndim + 1, batch_first), pack.lengths]
