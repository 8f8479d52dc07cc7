"""Random streams that belong to one epoch or one batch."""

from typing import Any

import numpy as np

from lucid._base.checks import check_int
from lucid._base.generator import generator

__all__ = ["EpochSeeds", "SideStreams"]

# About 2**128 over the golden ratio, which spreads any number of streams over PCG64's period.
_STREAM_SPACING = 0x9E3779B97F4A7C15F39CC0605CEDC835


class EpochSeeds:
    """Gives each pass a seed: from `seed` and the epoch, or else from the library's generator."""

    seed: int | None = None
    epoch: int = 0

    def _set_seed(self, seed: int | None) -> None:
        self.seed = None if seed is None else check_int("seed", seed, 0)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass epoch `epoch`. Passes count from 0 by themselves; use it to resume."""
        self.epoch = check_int("epoch", epoch, 0)

    def _next_seed(self) -> tuple[int, ...]:
        self.epoch += 1
        if self.seed is None:
            return (int(generator().integers(2**63)),)
        return self.seed, self.epoch - 1


class SideStreams:
    """Numbered random streams, which take the place of the library's for the length of a call.

    A batch that is made on a stream of its own is the same whichever process makes it, and
    whatever the model has drawn meanwhile.
    """

    def __init__(self, seed: tuple[int, ...]) -> None:
        self.seed = seed
        self._start = np.random.PCG64(seed).state

    def call(self, stream: int, function: Any, *args: Any) -> Any:
        """Return `function(*args)`, run on a stream."""
        bits: Any = generator().bit_generator
        outer = bits.state
        bits.state = self._start
        bits.advance(stream * _STREAM_SPACING % 2**128)
        try:
            return function(*args)
        finally:
            bits.state = outer
