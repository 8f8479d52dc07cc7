"""TensorBoard's files: checksummed records, each of which is an event as a protocol buffer."""

import itertools
import os
import socket
import struct
import time

__all__ = ["EventFile", "message"]

_numbers = itertools.count()


def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    shifts = range(0, max(number.bit_length(), 1), 7)
    return bytes([number >> shift & 127 | (shift != shifts[-1]) << 7 for shift in shifts])


def message(*fields: tuple[int, int | float | str | bytes]) -> bytes:
    """Encode fields, each given by its number and value. A float is a double."""
    parts: list[bytes] = []
    for number, value in fields:
        if isinstance(value, int):
            parts += _varint(number << 3), _varint(value)
        elif isinstance(value, float):
            parts += _varint(number << 3 | 1), struct.pack("<d", value)
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += _varint(number << 3 | 2), _varint(len(data)), data
    return b"".join(parts)


def _remainder(byte: int) -> int:
    for _ in range(8):
        byte = byte >> 1 ^ 0x82F63B78 * (byte & 1)
    return byte


_REMAINDERS = list(map(_remainder, range(256)))


def _with_checksum(data: bytes) -> bytes:
    """The data and its CRC-32C, which the format rotates and offsets."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _REMAINDERS[crc & 255 ^ byte] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


class EventFile:
    """A new file in a folder. Each event is written at once, so there is nothing to close."""

    def __init__(self, folder: str, suffix: str) -> None:
        os.makedirs(folder, exist_ok=True)
        origin = f"{int(time.time())}.{socket.gethostname()}.{os.getpid()}.{next(_numbers)}"
        self._path = os.path.abspath(os.path.join(folder, f"events.out.tfevents.{origin}{suffix}"))
        self._append(message((1, time.time()), (3, "brain.Event:2")))

    def _append(self, event: bytes) -> None:
        with open(self._path, "ab") as file:
            file.write(_with_checksum(struct.pack("<Q", len(event))) + _with_checksum(event))

    def add(self, tag: str, content: bytes, step: int | None, walltime: float | None) -> None:
        """Write a summary of one value, whose fields beside the tag are `content`."""
        summary = message((1, message((1, tag)) + content))
        moment = time.time() if walltime is None else float(walltime)
        self._append(message((1, moment), (2, int(step or 0)), (5, summary)))

    def add_summary(self, summary: tuple[str, bytes], global_step: int | None = None) -> None:
        """Write one of the results of `summary.hparams`."""
        self.add(*summary, global_step, None)
