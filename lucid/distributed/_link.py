"""This rank's connection to the others. No other module touches MPI.

Every call is non-blocking and followed by `Link.wait`, because a blocking one would spin on a core
that another rank may need, and would wait for ever for a rank that has left.
"""

import hashlib
import os
import pickle
import time
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from lucid._base.arrays import Array

__all__ = ["Announcement", "Channel", "Link"]

_T = TypeVar("_T")

# MPI's requests for the pieces of one transfer.
Request = list[Any]

# Before MPI 4 a count or an offset is an int, and some libraries count bytes in one as well.
_PIECE_BYTES = 1 << 30

_DIGEST_BYTES = 8
_ANNOUNCEMENT_BYTES = 128
_POLLS_PER_ROUND = 32
_LONGEST_NAP = 1e-3
# Seconds of polling before the naps begin. Data moves only while it is polled, so a transfer gets
# far longer than the wait for a late rank does.
_ARRIVAL_PATIENCE = 2e-3
_TRANSFER_PATIENCE = 0.25


def _pieces(values: Array) -> list[Array]:
    flat, step = values.reshape(-1), _PIECE_BYTES // values.itemsize
    return [flat[start : start + step] for start in range(0, flat.size, step)]


_yield_core = getattr(os, "sched_yield", None) or (lambda: time.sleep(0))  # Windows lacks it.


class Channel:
    """A sequence of transfers, which every rank must start in the same order.

    The arrays are C-ordered and in native byte order, and are not to be touched until done.
    """

    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        self._communicator = mpi.COMM_WORLD.Dup()

    def reduce(self, values: Array, op: str = "sum") -> Request:
        """Start combining `values` over the ranks, in place."""
        in_place, combine = self._mpi.IN_PLACE, getattr(self._mpi, op.upper())
        return [self._communicator.Iallreduce(in_place, part, combine) for part in _pieces(values)]

    def broadcast(self, values: Array, source: int) -> Request:
        """Start overwriting `values` with those of rank `source`."""
        return [self._communicator.Ibcast(part.view(np.uint8), source) for part in _pieces(values)]

    def gather(self, own: Array, joined: Array, sizes: Sequence[int] | None = None) -> Request:
        """Start filling `joined` with each rank's `own`. Without `sizes`, all are small."""
        if sizes is None:
            return [self._communicator.Iallgather(own, joined)]
        if joined.nbytes <= _PIECE_BYTES:
            return [self._communicator.Iallgatherv(own, (joined, sizes))]
        parts = np.split(joined, np.cumsum(sizes)[:-1])
        parts[self._communicator.Get_rank()][...] = own
        return [piece for rank, part in enumerate(parts) for piece in self.broadcast(part, rank)]


class Link:
    """Starts transfers, waits for them, and notices ranks that have left.

    An operation is an `Announcement`, then any transfers, then `count_operation`.
    """

    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        self.rank: int = mpi.COMM_WORLD.Get_rank()
        self.size: int = mpi.COMM_WORLD.Get_size()
        self.host: str = mpi.Get_processor_name()
        self.control = Channel(mpi)
        # When a bucket starts depends on timing, so buckets have no fixed place among the rest.
        self.gradients = Channel(mpi)
        self._farewells = mpi.COMM_WORLD.Dup()
        self._operations = 0
        # For each rank that has left, the operations that it had finished.
        self._departed: dict[int, int] = {}

    def count_operation(self) -> None:
        """Note that this rank has done its part in one more operation."""
        self._operations += 1

    def poll(self, requests: Sequence[Request]) -> bool:
        """Move the transfers along, and return whether all are done."""
        return self._mpi.Request.Testall([piece for request in requests for piece in request])

    def wait(self, *requests: Request, patience: float = _TRANSFER_PATIENCE) -> None:
        """Return when the transfers are done, or raise if a rank has left without doing them."""
        naps_from = time.monotonic() + patience
        while True:
            for _ in range(_POLLS_PER_ROUND):
                if self.poll(requests):
                    return
                _yield_core()
            self._read_farewells()
            for rank, operations in self._departed.items():
                if operations <= self._operations:
                    raise RuntimeError(
                        f"rank {rank} has exited while rank {self.rank} waits for it; "
                        "every rank must make the same collective calls and backward passes"
                    )
            if (overdue := time.monotonic() - naps_from) > 0:
                time.sleep(min(overdue / 8, _LONGEST_NAP))

    def gather_objects(self, value: _T) -> list[_T]:
        """Every rank's picklable value."""
        own = np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)
        own_size, sizes = np.array([own.size], np.int64), np.empty(self.size, np.int64)
        self.wait(self.control.gather(own_size, sizes))
        joined = np.empty(sizes.sum(), np.uint8)
        self.wait(self.control.gather(own, joined, sizes.tolist()))
        return [pickle.loads(part.data) for part in np.split(joined, sizes.cumsum()[:-1])]

    def broadcast_object(self, value: Any, source: int) -> Any:
        """The picklable value of rank `source`."""
        sends = self.rank == source
        pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL) if sends else b""
        size = np.array([len(pickled)], np.int64)
        self.wait(self.control.broadcast(size, source))
        data = np.frombuffer(pickled, np.uint8) if sends else np.empty(size[0], np.uint8)
        self.wait(self.control.broadcast(data, source))
        return value if sends else pickle.loads(data.data)

    def leave(self) -> None:
        """Tell the others how far this rank came, and sleep until they have all left too."""
        if self._mpi.Is_finalized():
            return
        others = [rank for rank in range(self.size) if rank != self.rank]
        sends = [self._farewells.isend((self.rank, self._operations), rank) for rank in others]
        while not self.poll([sends]) or len(self._departed) < len(others):
            time.sleep(_LONGEST_NAP)
            self._read_farewells()

    def abort(self) -> None:
        """End every rank, with status 1."""
        if not self._mpi.Is_finalized():
            self._mpi.COMM_WORLD.Abort(1)

    def _read_farewells(self) -> None:
        while self._farewells.iprobe():
            rank, operations = self._farewells.recv()
            self._departed[rank] = operations


class Announcement:
    """Tells every rank what this one is about to do, since MPI would pair up any two transfers.

    `action` is shown if the ranks disagree. `details` must agree too, and may be of any length.
    """

    def __init__(self, link: Link, action: str, details: str = "") -> None:
        self._link = link
        digest = hashlib.blake2b((action + details).encode(), digest_size=_DIGEST_BYTES).digest()
        text = (digest + action.encode()).ljust(_ANNOUNCEMENT_BYTES)
        self._own = np.frombuffer(text, np.uint8, _ANNOUNCEMENT_BYTES)
        self._all = np.empty((link.size, _ANNOUNCEMENT_BYTES), np.uint8)
        self._request = link.control.gather(self._own, self._all)
        self._is_agreed = False

    def is_agreed(self) -> bool:
        """Whether every rank is known by now to have announced the same."""
        if not self._is_agreed and self._link.poll([self._request]):
            self._is_agreed = bool((self._all == self._own).all())
        return self._is_agreed

    def confirm(self) -> None:
        """Wait for every rank. If they disagree, all of them raise."""
        self._link.wait(self._request, patience=_ARRIVAL_PATIENCE)
        if self.is_agreed():
            return
        other = int((self._all != self._all[0]).any(axis=1).argmax())
        first, second = (
            self._all[rank, _DIGEST_BYTES:].tobytes().decode(errors="replace").rstrip()
            for rank in (0, other)
        )
        if first == second:
            second = "the same for other tensors"
        raise RuntimeError(
            f"every rank must make the same call, but rank 0 is at {first} "
            f"and rank {other} at {second}"
        )
