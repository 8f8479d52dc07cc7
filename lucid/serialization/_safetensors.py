"""The `.safetensors` format. One metadata entry holds all that is not an array.

The library writes the file and validates it. The arrays are read here, because its reader maps the
whole file beside the arrays that it returns, and cannot give bfloat16 to NumPy.
"""

import json
import math
import os
import re
import zlib
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from lucid._base.arrays import Array
from lucid.serialization._outline import from_outline, to_outline
from lucid.serialization._source import (
    BFLOAT16,
    FormatError,
    Source,
    check_checksum,
    check_shape,
    check_version,
)

__all__ = ["read", "recognizes", "write"]

FORMAT_VERSION = 1

# With a single entry, saving the same values gives the same bytes.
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


def _label(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """What the checksum covers of an array besides its bytes, as in "float32[2,3]"."""
    return f"{dtype.name}[{','.join(map(str, shape))}]".encode()


def _validate(path: Path) -> None:
    with safe_open(path, framework="numpy"):
        pass


def write(content: Any, path: Path) -> None:
    """Write a storable dict."""
    arrays: dict[str, Array] = {}
    document = {"format_version": FORMAT_VERSION, "content": to_outline(content, arrays)}
    text = json.dumps(document, separators=(",", ":")).removesuffix("}")
    checksum = zlib.crc32(text.encode())
    for array in arrays.values():
        checksum = zlib.crc32(array.data, zlib.crc32(_label(array.dtype, array.shape), checksum))
    try:
        save_file(arrays, path, {_ENTRY: f"{text}{_BEFORE_CHECKSUM}{checksum}}}"})
        # Some releases write a header too large for them to read.
        _validate(path)
    except SafetensorError as error:
        if found := re.search(r"(?:os error|Os \{ code:) (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise ValueError(f"cannot save obj as safetensors: {error}") from error


def recognizes(head: bytes) -> bool:
    """Whether a file that starts with these bytes looks like a safetensors file."""
    return head[4:9] == b"\0\0\0\0{"


def _our_entry(metadata: dict[str, str]) -> str | None:
    if _ENTRY in metadata:
        return metadata[_ENTRY]
    # With its key damaged, a checkpoint would pass for another library's flat dict.
    start = f'{{"format_version":{FORMAT_VERSION},"content":'
    ours = (text for text in metadata.values() if text.startswith(start))
    return next((text for text in ours if _BEFORE_CHECKSUM in text), None)


def read(source: Source) -> Any:
    """Read a checkpoint, or another library's file as a flat dict."""
    try:
        _validate(source.path)
    except SafetensorError as error:
        raise FormatError(f"it is damaged or is no safetensors file ({error!s:.200})") from None
    header_size = int.from_bytes(source.read(8), "little")
    header = json.loads(source.read(header_size))
    text = _our_entry(header.pop("__metadata__", None) or {})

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
        return OrderedDict((name, take_array(name)) for name in list(header))

    document = json.loads(text)
    check_version(document["format_version"], FORMAT_VERSION)
    source.checksum = zlib.crc32(text.rpartition(_BEFORE_CHECKSUM)[0].encode())
    content = from_outline(document["content"], take_array)
    check_checksum(source.checksum, document["crc32"])
    if header:
        raise FormatError(f"the array {next(iter(header))!r:.200} was added after it was saved")
    return content
