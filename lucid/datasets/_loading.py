"""The way from a data set's files, through the two caches, to its arrays."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lucid.datasets._cache import Cache, Stored, collect
from lucid.datasets._preprocessing import Preprocessing
from lucid.datasets._reading import Block, DataFileError, Notes, Origin, Reader

__all__ = ["Loading"]


def _fingerprint(path: Path) -> list[Any]:
    status = path.stat()
    return [path.name, status.st_size, status.st_mtime_ns]


class Loading:
    """`final` caches the result; `raw` the images before preprocessing, if there is any."""

    def __init__(
        self, folder: Path, name: str, steps: Preprocessing, cache: bool, cache_preprocessed: bool
    ) -> None:
        self.steps, options = steps, steps.options
        self.raw = Cache(folder, name, {}) if cache and options else None
        keeps_result = cache and (cache_preprocessed or not options)
        self.final = Cache(folder, name, options) if keeps_result else None

    def run(self, origins: Sequence[Origin]) -> Stored | None:
        """Load from a cache, or else from the first origin that is sound. None if there is none."""
        sources = [_fingerprint(path) for origin in origins for path in origin.paths]
        if self.final and (stored := self.final.load(sources)):
            return stored
        if self.raw and (raw := self.raw.load(sources)):
            return self._finish(raw.read, sources)
        for origin in origins:
            try:
                raw = self.raw.save(origin.read, sources) if self.raw else None
                return self._finish(raw.read if raw else origin.read, sources)
            except DataFileError as error:
                if origin is origins[-1]:
                    raise
                warnings.warn(f"{error}; trying another form of the data set", stacklevel=4)
        return None

    def _finish(self, read_raw: Reader, sources: list[Any]) -> Stored:
        def read(notes: Notes) -> Iterator[Block]:
            return self.steps(read_raw(notes)) if self.steps.options else read_raw(notes)

        return (self.final.save(read, sources) if self.final else None) or collect(read)
