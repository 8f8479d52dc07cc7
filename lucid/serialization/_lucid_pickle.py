"""The `.lcd` and `.lct` format: lucid-dl's pickle, behind a checksum that other readers skip."""

import pickle
import re
import struct
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from lucid._tensor import Tensor
from lucid.serialization._numpy_pickles import NUMPY_BUILDERS
from lucid.serialization._source import FormatError, Source, check_checksum, check_version
from lucid.serialization._unpickler import Unpickler
from lucid.serialization._values import in_order, snapshots

__all__ = ["read", "recognizes", "write"]

FORMAT_VERSION = 1.1

# Opcodes that push nine bytes, the last four a checksum, and pop them again.
_SIGNATURE = pickle.PROTO + b"\x05" + pickle.SHORT_BINBYTES + b"\x09lucid"
_PREFIX = struct.Struct(f"<{len(_SIGNATURE)}sIc")


class _SummingWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.checksum = 0

    def write(self, data: Any) -> None:
        for piece in snapshots(data):
            self.checksum = zlib.crc32(piece, self.checksum)
            self._file.write(piece)


class _OrderedSet:
    """Pickles as a set with its members in a given order."""

    def __init__(self, kind: type, members: list[Any]) -> None:
        self._reduced = kind, (members,)

    def __reduce__(self) -> tuple[type, tuple[list[Any]]]:
        return self._reduced


def _reproducible(value: Any) -> Any:
    """The value in a form whose pickle does not show hash order, or which values were one object.

    Only arrays stay shared, since those are ties.
    """
    if type(value) in (str, bytes):
        return (value + value[:1])[:-1]
    if type(value) is complex:
        return complex(value.real, value.imag)
    if isinstance(value, dict):
        return type(value)((_reproducible(k), _reproducible(v)) for k, v in value.items())
    if isinstance(value, list | tuple):
        return type(value)(map(_reproducible, value))
    if isinstance(value, set | frozenset):
        return _OrderedSet(type(value), list(map(_reproducible, in_order(value))))
    return value


def write(content: Any, path: Path) -> None:
    """Write a storable dict or array."""
    kind = "Tensor" if isinstance(content, np.ndarray) else type(content).__name__
    envelope = {"type": kind, "format_version": FORMAT_VERSION, "content": _reproducible(content)}
    with open(path, "wb") as file:
        file.seek(_PREFIX.size)
        writer = _SummingWriter(file)
        pickle.dump(envelope, writer, protocol=5)
        file.seek(0)
        file.write(_PREFIX.pack(_SIGNATURE, writer.checksum, pickle.POP))


def recognizes(head: bytes) -> bool:
    """Whether a file that starts with these bytes was written by `write`."""
    return head.startswith(_SIGNATURE)


def _check_leading_version(head: bytes) -> None:
    """Refuse a newer file for its version, before its content fails for a less helpful reason."""
    if found := re.search(rb"(?s)format_version\x94G(.{8})", head.partition(b"content")[0]):
        check_version(struct.unpack(">d", found[1])[0], FORMAT_VERSION)


def read(source: Source) -> Any:
    """Read a dict, or a tensor."""
    if source.peek(1) != pickle.PROTO:
        raise FormatError("it is not a file that lucid saved")
    recorded = None
    if recognizes(source.peek(len(_SIGNATURE))):
        _, recorded, end = _PREFIX.unpack(source.read(_PREFIX.size))
        if end != pickle.POP:
            raise FormatError("its first bytes are damaged")
        source.checksum = 0
    _check_leading_version(source.peek(128))

    envelope = Unpickler(source, NUMPY_BUILDERS).load()
    if not isinstance(envelope, dict) or not {"type", "format_version"} <= envelope.keys():
        raise FormatError("it is a pickle, but not one that lucid saved")
    check_version(envelope["format_version"], FORMAT_VERSION)
    if source.left:
        raise FormatError(f"it is damaged: {source.left} bytes follow its end")
    check_checksum(source.checksum, recorded)

    kind, content = envelope["type"], envelope["content"]
    if kind == "Tensor" and isinstance(content, np.ndarray):
        return Tensor(content)
    if kind in ("dict", "OrderedDict") and isinstance(content, dict):
        return content
    raise FormatError("it holds neither a tensor nor a dict")
