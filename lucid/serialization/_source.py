"""Reading from a file whose claims about sizes cannot be trusted."""

import os
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from lucid._base.arrays import Array

__all__ = [
    "BFLOAT16",
    "Allowance",
    "FormatError",
    "Source",
    "check_checksum",
    "check_shape",
    "check_version",
    "read_values",
]

# Stands for bfloat16, which NumPy lacks.
BFLOAT16 = np.dtype([("bfloat16", "<u2")])

# Bytes read at once: few enough to be in the cache still when they are summed or widened.
_CHUNK = 1 << 18


class FormatError(Exception):
    """A file cannot be loaded. The message continues "cannot load PATH: "."""


def check_version(version: Any, supported: float) -> None:
    """Refuse a format version that is newer than the supported one."""
    if type(version) not in (int, float) or not version >= 1:
        raise FormatError("it has no valid format version")
    if version > supported:
        raise FormatError(
            f"its format version is {version}, and this lucid reads up to {supported}; "
            "upgrade lucid to open it"
        )


def check_checksum(found: int | None, recorded: int | None) -> None:
    """Refuse a file whose contents do not have the checksum that it records."""
    if found != recorded:
        raise FormatError("its checksum is wrong, so it was damaged or changed after it was saved")


def check_shape(shape: Any) -> tuple[int, ...]:
    """Return a shape or strides as a tuple, if an array could have them."""
    if not (
        isinstance(shape, tuple | list)
        and len(shape) <= 64
        and all(type(size) is int and 0 <= size < 2**63 for size in shape)
    ):
        raise FormatError("it holds an array with an impossible shape")
    return tuple(shape)


class Allowance:
    """How much of something a file may ask for, so that a small one cannot ask for a lot."""

    def __init__(self, what: str, amount: int) -> None:
        self._what = what
        self._left = amount

    def spend(self, amount: int) -> None:
        """Take `amount` from what is left."""
        self._left -= amount
        if self._left < 0:
            raise FormatError(f"it claims far more {self._what} than a file of its size can hold")


class Source:
    """An open file that refuses a read past its end before allocating anything for it.

    `checksum` is the CRC-32 of the bytes read since it was last set, or None to keep none.
    """

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path = path
        self.file = file
        self.size = self.left = file.seek(0, os.SEEK_END)
        file.seek(0)
        self.checksum: int | None = None
        # Generous enough for bfloat16, compression and expanded views.
        self.memory = Allowance("data", 8 * self.size + (1 << 26))
        self.steps = Allowance("values", 4 * self.size + (1 << 16))

    def seek(self, position: int) -> None:
        """Go to a position in the file."""
        self.left = self.size
        self._claim(position)
        self.file.seek(position)

    def _claim(self, count: int) -> None:
        if not 0 <= count <= self.left:
            raise FormatError(
                f"it is truncated or damaged: it needs {count} more bytes and has {self.left}"
            )
        self.left -= count

    def peek(self, count: int) -> bytes:
        """Up to `count` bytes, without moving on."""
        data = self.file.read(count)
        self.file.seek(self.size - self.left)
        return data

    def read(self, count: int) -> bytes:
        """Exactly `count` bytes."""
        self._claim(count)
        data = self.file.read(count)
        if self.checksum is not None:
            self.checksum = zlib.crc32(data, self.checksum)
        return data

    def read_line(self, encoding: str = "utf-8") -> str:
        """A line of a pickle, without its end."""
        length = len(self.file.readline())
        self.file.seek(self.size - self.left)
        return self.read(length or 1)[:-1].decode(encoding)

    def read_values(self, dtype: np.dtype[Any], count: int) -> Array:
        """A new vector of `count` values."""
        self._claim(count * dtype.itemsize)
        values, self.checksum = read_values(self.file, dtype, count, self.checksum)
        return values


def read_values(
    file: Any, dtype: np.dtype[Any], count: int, checksum: int | None = None
) -> tuple[Array, int | None]:
    """Read little-endian values straight into a new vector. Return it and the updated checksum."""
    widen = dtype == BFLOAT16
    values = np.empty(count, np.float32 if widen else dtype)
    step = _CHUNK // dtype.itemsize
    for start in range(0, count, step):
        part = values[start : start + step]
        raw = np.empty(len(part), np.uint16) if widen else part
        if file.readinto(raw.view(np.uint8).data) != raw.nbytes:
            raise FormatError("it is truncated")
        if checksum is not None:
            checksum = zlib.crc32(raw.data, checksum)
        if widen:
            # A bfloat16 is the upper half of a float32.
            np.left_shift(raw, 16, out=part.view(np.uint32), dtype=np.uint32)
    return values, checksum
