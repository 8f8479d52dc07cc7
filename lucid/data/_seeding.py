"""Random streams that belong to one epoch or one batch."""

from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np

from lucid._base.checks import check_int
from lucid._base.generator import Generator, Stream, check_generator, draw_from, generator

__all__ = ["EpochSeeds", "SideStreams", "check_seed"]

_T = TypeVar("_T")

# About 2**128 over the golden ratio, which spreads any number of streams over PCG64's period.
_STREAM_SPACING = 0x9E3779B97F4A7C15F39CC0605CEDC835


def check_seed(seed: int | None, generator: Generator | None) -> int | None:
    """Return the seed, of a call that may give a seed or a generator."""
    if check_generator(generator) is not None and seed is not None:
        raise ValueError(f"give only one of seed and generator, got {seed!r} and {generator!r}")
    return None if seed is None else check_int("seed", seed, 0)


class EpochSeeds:
    """Gives each pass a seed: from `seed` and the epoch, or else from a generator."""

    seed: int | None = None
    generator: Generator | None = None
    epoch: int = 0

    def _set_seed(self, seed: int | None, generator: Generator | None = None) -> None:
        self.seed, self.generator = check_seed(seed, generator), generator

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass epoch `epoch`. Passes count from 0 by themselves; use it to resume."""
        self.epoch = check_int("epoch", epoch, 0)

    def _next_seed(self) -> tuple[int, ...]:
        self.epoch += 1
        if self.seed is None:
            return (int(draw_from(self.generator, generator).integers(2**63)),)
        return self.seed, self.epoch - 1


class SideStreams:
    """Numbered random streams, which a thread draws from in place of the library's.

    A batch that is made on a stream of its own is the same whichever process makes it, and
    whatever the model or another thread has drawn meanwhile.
    """

    def __init__(self, seed: tuple[int, ...]) -> None:
        self.seed = seed
        self._start = np.random.PCG64(seed).state
        # Generators of finished calls. Making one takes longer than a small batch does.
        self._idle: list[np.random.Generator] = []

    def _generator(self, number: int) -> np.random.Generator:
        try:
            random = self._idle.pop()
        except IndexError:
            random = np.random.default_rng(0)
        bits = cast("np.random.PCG64", random.bit_generator)
        bits.state = self._start
        bits.advance(number * _STREAM_SPACING % 2**128)
        return random

    def stream(self, number: int) -> Stream:
        """Return a stream, at its start."""
        return Stream(lambda: self._generator(number))

    def call(self, number: int, function: Callable[..., _T], *args: object) -> _T:
        """Return `function(*args)`, run on a stream."""
        stream = self.stream(number)
        result = stream.run(function, *args)
        if stream.made is not None and stream.seed is None:
            self._idle.append(stream.made)
        return result
