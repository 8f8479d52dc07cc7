"""The `.safetensors` format. One metadata entry holds all that is not an array.

The library validates every file that is written or read, but does neither here. Its writer puts
metadata in a random order and cannot sum what it writes. Its reader maps the whole file beside the
arrays that it returns, and cannot give bfloat16 to NumPy.
"""

import functools
import json
import math
import re
import zlib
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from lucid._base.arrays import Array
from lucid.serialization._outline import NamedArrays, from_outline, to_outline
from lucid.serialization._source import (
    BFLOAT16,
    FormatError,
    Source,
    check_checksum,
    check_shape,
    check_version,
)
from lucid.serialization._values import snapshots

__all__ = ["read", "recognizes", "restore_ties", "write"]

# Version 1.1 may name an array twice. A file without ties is written as version 1.
FORMAT_VERSION = 1.1

# Hugging Face's loaders refuse metadata that does not name a framework which they know.
_FRAMEWORK = {"format": "pt"}
_ENTRY = "lucid"
_BEFORE_CHECKSUM = ',"crc32":'

_DTYPES = {
    "BOOL": np.dtype(bool),
    "BF16": BFLOAT16,
    "C64": np.dtype(np.complex64),
    **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def _label(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """What the checksum covers of an array besides its bytes, as in "float32[2,3]"."""
    return f"{dtype.name}[{','.join(map(str, shape))}]".encode()


def _compact(document: object) -> str:
    return json.dumps(document, separators=(",", ":"))


def _validate(path: Path) -> None:
    with safe_open(path, framework="numpy"):
        pass


def _entries(arrays: dict[str, Array]) -> dict[str, dict[str, Any]]:
    """Where each array goes. The widest items come first, so that all are aligned."""
    entries, start = {}, 0
    for name, array in sorted(arrays.items(), key=lambda pair: -pair[1].itemsize):
        offsets = start, start + array.nbytes
        entries[name] = {
            "dtype": _CODES[array.dtype],
            "shape": array.shape,
            "data_offsets": offsets,
        }
        start += array.nbytes
    return entries


def write(content: Any, path: Path) -> None:
    """Write a storable dict."""
    named = NamedArrays()
    outline = to_outline(content, named)
    document = {"format_version": FORMAT_VERSION if named.ties else 1, "content": outline}
    text = _compact(document).removesuffix("}")
    entries = _entries(named.arrays)

    def header(checksum: int) -> bytes:
        metadata = {**named.ties, **_FRAMEWORK, _ENTRY: f"{text}{_BEFORE_CHECKSUM}{checksum}}}"}
        return _compact({"__metadata__": metadata, **entries}).encode()

    # The header comes first and is known last, so it gets room for the longest checksum.
    header_size = -(-len(header(2**32 - 1)) // 8) * 8
    checksum = zlib.crc32(text.encode())
    with open(path, "wb") as file:
        for name, array in named.arrays.items():
            checksum = zlib.crc32(_label(array.dtype, array.shape), checksum)
            file.seek(8 + header_size + entries[name]["data_offsets"][0])
            for piece in snapshots(array):
                checksum = zlib.crc32(piece, checksum)
                file.write(piece)
        file.seek(0)
        file.write(header_size.to_bytes(8, "little") + header(checksum).ljust(header_size))
    try:
        _validate(path)
    except SafetensorError as error:
        raise ValueError(f"cannot save obj as safetensors: {error}") from error


def restore_ties(state: dict[str, Any], metadata: Mapping[str, object]) -> None:
    """Add the names that the library's `save_model` dropped, and mapped onto the one it kept."""
    stored = set(state)
    for dropped, kept in sorted(metadata.items()):
        if isinstance(kept, str) and kept in stored and dropped not in _FRAMEWORK:
            state.setdefault(dropped, state[kept])


def recognizes(head: bytes) -> bool:
    """Whether a file that starts with these bytes looks like a safetensors file."""
    return head[4:9] == b"\0\0\0\0{"


def _our_entry(metadata: dict[str, str]) -> str | None:
    if _ENTRY in metadata:
        return metadata[_ENTRY]
    # With its key damaged, a checkpoint would pass for another library's flat dict.
    ours = (t for t in metadata.values() if re.match(r'\{"format_version":[\d.]+,"content":', t))
    return next((text for text in ours if _BEFORE_CHECKSUM in text), None)


def read(source: Source) -> Any:
    """Read a checkpoint, or another library's file as a flat dict."""
    try:
        _validate(source.path)
    except SafetensorError as error:
        raise FormatError(f"it is damaged or is no safetensors file ({error!s:.200})") from None
    header_size = int.from_bytes(source.read(8), "little")
    header = json.loads(source.read(header_size))
    metadata = header.pop("__metadata__", None) or {}
    text = _our_entry(metadata)

    @functools.cache
    def take_array(name: str) -> Array:
        if name not in header:
            raise FormatError(f"it is damaged: the array {name!r:.200} is missing")
        entry = header.pop(name)
        if entry["dtype"] not in _DTYPES:
            raise FormatError(f"the array {name!r} has the unsupported dtype {entry['dtype']}")
        dtype, shape = _DTYPES[entry["dtype"]], check_shape(entry["shape"])
        if source.checksum is not None:
            source.checksum = zlib.crc32(_label(dtype, shape), source.checksum)
        source.seek(8 + header_size + entry["data_offsets"][0])
        return source.read_values(dtype, math.prod(shape)).reshape(shape)

    if text is None:
        state = OrderedDict((name, take_array(name)) for name in list(header))
        restore_ties(state, metadata)
        return state

    document = json.loads(text)
    check_version(document["format_version"], FORMAT_VERSION)
    source.checksum = zlib.crc32(text.rpartition(_BEFORE_CHECKSUM)[0].encode())
    content = from_outline(document["content"], take_array)
    check_checksum(source.checksum, document["crc32"])
    if header:
        raise FormatError(f"the array {next(iter(header))!r:.200} was added after it was saved")
    return content
