"""The library's own random stream. Everything random draws from it."""

from __future__ import annotations

import numpy as np

__all__ = ["current_seed", "generator", "reseed"]

_generator: np.random.Generator | None = None
_seed: int | None = None


def generator() -> np.random.Generator:
    """Return the current generator. It is made on first use, as `np.random` is slow to import."""
    global _generator
    if _generator is None:
        _generator = np.random.default_rng()
    return _generator


def reseed(seed: int) -> None:
    """Start the stream again from `seed`."""
    global _generator, _seed
    _generator, _seed = np.random.default_rng(seed), seed


def current_seed() -> int | None:
    """The last seed given, or None."""
    return _seed
