"""Averaging one model's gradients while one backward pass is still making them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lucid._base.arrays import Array
from lucid._base.modes import modes
from lucid._tensor import Tensor
from lucid.distributed._buckets import fill_buckets
from lucid.distributed._link import Announcement, Link, Request

__all__ = ["Exchange", "Plan", "abandon_failed_exchanges"]

# Oldest first. One pass may reach several models; they take turns on the gradients' channel.
_under_way: list[Exchange] = []


class Plan:
    """Which tensors travel together. It serves for as long as their `layout` stays the same."""

    def __init__(
        self,
        parameters: Sequence[Tensor],
        buffers: Sequence[Tensor],
        capacity: float,
        sparse: Sequence[Tensor] = (),
    ) -> None:
        self.layout = self.layout_of(parameters, buffers)
        # Backward tends to reach the parameters in the reverse of their order.
        trained = [parameter for parameter in reversed(parameters) if parameter.requires_grad]
        # These go without a bucket, so that only the rows that were used travel.
        tables = set(map(id, sparse))
        self.sparse = [parameter for parameter in trained if id(parameter) in tables]
        self.buckets = fill_buckets([p for p in trained if id(p) not in tables], capacity)
        self.buffer_buckets = fill_buckets(buffers, capacity)
        self.bucket_of = {id(t): i for i, bucket in enumerate(self.buckets) for t in bucket.tensors}
        values = sum(parameter.size for parameter in trained)
        self.action = f"backward() of a model with {values:,} trained values"
        self.details = repr((capacity, [entry[1:] for entry in self.layout]))

    @staticmethod
    def layout_of(parameters: Sequence[Tensor], buffers: Sequence[Tensor]) -> list[tuple]:
        """What freezing, casting or replacing a tensor would change."""
        return [(id(t), t.shape, t.data.dtype, t.requires_grad) for t in (*parameters, *buffers)]


class Exchange:
    """Starts each bucket once it and those before it are complete, and ends with the pass.

    Every rank sends every bucket, whichever parameters it used. No `.grad` changes until the end.
    """

    def __init__(self, link: Link, plan: Plan) -> None:
        abandon_failed_exchanges()
        self._link, self._plan = link, plan
        self._announcement = Announcement(link, plan.action, plan.details)
        self._awaited = [set(map(id, bucket.tensors)) for bucket in plan.buckets]
        self._sums: list[Array] = []
        self._requests: list[Request] = []
        # Buckets that grew after they were sent, which takes a pass nested in this one.
        self._outdated = [False] * len(plan.buckets)
        # The outermost pass, since a nested one ends before the gradients are complete.
        self._pass = modes.passes[0]
        self._pass.append(self._finish)
        _under_way.append(self)

    def is_running(self) -> bool:
        """Whether its backward pass is the one that this thread is in."""
        return bool(modes.passes) and modes.passes[0] is self._pass

    def add(self, parameter: Tensor) -> None:
        """Note that a parameter's gradient is complete, and move the transfers along."""
        if (position := self._plan.bucket_of.get(id(parameter))) is None:
            return
        self._awaited[position].discard(id(parameter))
        self._outdated[position] |= position < len(self._sums)
        if _under_way[0] is self and self._announcement.is_agreed():
            while len(self._sums) < len(self._awaited) and not self._awaited[len(self._sums)]:
                self._send_next()
        # MPI moves data only during its own calls.
        self._link.poll(self._requests)

    def abandon(self) -> None:
        """Do this rank's part without using the result, and have the others raise."""
        self._complete(failed=True)
        self._link.count_operation()

    def _send(self, position: int) -> Array:
        flat = self._plan.buckets[position].pack_grads(1 / self._link.size)
        self._requests.append(self._link.gradients.reduce(flat))
        return flat

    def _send_next(self) -> None:
        self._sums.append(self._send(len(self._sums)))

    def _complete(self, failed: bool) -> list[bool]:
        """Send the rest and wait. Returns what holds on any rank: failed, outdated..., used..."""
        _under_way.remove(self)
        self._announcement.confirm()
        while len(self._sums) < len(self._awaited):
            self._send_next()
        used = [t.grad is not None for bucket in self._plan.buckets for t in bucket.tensors]
        flags = np.array([failed, *self._outdated, *used], np.uint8)
        self._link.wait(*self._requests, self._link.gradients.reduce(flags, "max"))
        return flags.astype(bool).tolist()

    def _finish(self) -> None:
        link, plan = self._link, self._plan
        flags = iter(self._complete(failed=False))
        if next(flags):
            link.count_operation()
            raise RuntimeError("backward failed on another rank, so no gradient was averaged")
        for position in range(len(plan.buckets)):
            if next(flags):
                self._sums[position] = self._send(position)
        buffers = [bucket.pack_values() for bucket in plan.buffer_buckets]
        link.wait(*self._requests, *[link.gradients.broadcast(flat, 0) for flat in buffers])
        gathered = link.gather_objects([table.grad for table in plan.sparse]) if plan.sparse else []
        link.count_operation()

        for table, *grads in zip(plan.sparse, *gathered, strict=True):
            if shares := [grad / link.size for grad in grads if grad is not None]:
                table.grad = sum(shares[1:], shares[0])

        for bucket, flat in zip(plan.buckets, self._sums, strict=True):
            bucket.unpack_grads(flat, flags)
        if link.rank:
            for bucket, flat in zip(plan.buffer_buckets, buffers, strict=True):
                bucket.unpack_values(flat)
        # The pass refers to this exchange, and that cycle must not keep the gradients alive.
        self._sums.clear()
        self._requests.clear()


def abandon_failed_exchanges() -> None:
    """Wind up what a backward pass left behind when it raised, so that the ranks stay in step."""
    while _under_way and not _under_way[0].is_running():
        _under_way[0].abandon()
