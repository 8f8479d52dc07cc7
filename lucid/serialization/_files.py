"""`save` and `load`: which format a path stands for, and what can go wrong with it."""

import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lucid._base.checks import check_optional_flag
from lucid._tensor import Tensor
from lucid.serialization import _lucid_pickle, _safetensors, _shards, _torch
from lucid.serialization._atomic import replacing
from lucid.serialization._source import FormatError, Source
from lucid.serialization._values import storable

__all__ = ["as_path", "load", "load_file", "save"]

_Reader = Callable[[Source], Any]

_WRITERS = {
    ".safetensors": _safetensors.write,
    ".lcd": _lucid_pickle.write,
    ".lct": _lucid_pickle.write,
}
_READERS: dict[str, _Reader] = {
    ".safetensors": _safetensors.read,
    ".lcd": _lucid_pickle.read,
    ".lct": _lucid_pickle.read,
    ".pt": _torch.read,
    ".pth": _torch.read,
}

# What Python and NumPy raise when a file holds one kind of value where another belongs.
_SIGNS_OF_DAMAGE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)


def as_path(path: object) -> Path:
    """A `path` argument."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a string or a Path, got {type(path).__name__}")
    return Path(path).expanduser()


def _with_added(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def save(obj: object, path: str | os.PathLike[str], safetensors: bool = False) -> Path:
    """Write a tensor, a module's state or a checkpoint, and return the file's absolute path.

    A checkpoint is a dict that nests dicts, lists, tuples, sets, arrays and plain values. Tensors
    in it are saved as arrays, and anything with a `state_dict` method as its state. A tied
    weight is stored once, and the same values always give the same bytes.

    The suffix picks the format: `.safetensors` or `.lcd` for a dict, `.lct` for a tensor. Without
    one, `.lcd` or `.lct` is added; `safetensors=True` makes it `.safetensors`. The new file takes
    the place of an old one only once it is whole and on the disk.
    """
    path = as_path(path)
    safetensors = check_optional_flag("safetensors", safetensors)
    if not path.name:
        raise ValueError(f"path must name a file, got {str(path)!r}")
    is_tensor = isinstance(obj, Tensor | np.ndarray)
    if safetensors and path.suffix.lower() in _READERS:
        path = path.with_suffix(".safetensors")
    elif safetensors or not path.suffix:
        path = _with_added(path, ".safetensors" if safetensors else ".lct" if is_tensor else ".lcd")
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise ValueError(f"path must end in one of {', '.join(_WRITERS)}, got {str(path)!r}")

    content = storable(obj)
    if not (is_tensor if suffix == ".lct" else isinstance(content, dict)):
        expected = "a Tensor" if suffix == ".lct" else "a dict or a Module"
        raise TypeError(f"obj must be {expected} for a {suffix} file, got {type(obj).__name__}")
    path = path.resolve()
    with replacing(path) as draft:
        _WRITERS[suffix](content, draft)
    return path


def _completed(path: Path) -> Path:
    """The file that `save` wrote when it was given this path, or that holds a folder's weights."""
    found = []
    if path.name and not path.is_file() and path.suffix.lower() not in _READERS:
        found = [full for suffix in _WRITERS if (full := _with_added(path, suffix)).is_file()]
    if len(found) > 1:
        raise ValueError(f"path {str(path)!r} could mean {' or '.join(p.name for p in found)}")
    if found:
        return found[0]
    return _shards.file_in(path) if path.is_dir() else path


def _reader_for(source: Source) -> _Reader:
    head = source.peek(64)
    if head.startswith(b"version https://git-lfs"):
        raise FormatError("it is a Git LFS pointer; run `git lfs pull` to fetch the file itself")
    for file_format in (_safetensors, _torch, _lucid_pickle):
        if file_format.recognizes(head):
            return file_format.read
    return _READERS.get(source.path.suffix.lower(), _lucid_pickle.read)


def load_file(path: Path, reader: _Reader | None = None) -> Any:
    """What the reader makes of a file. Every sign of damage becomes a ValueError."""
    with open(path, "rb") as file:
        source = Source(path, file)
        try:
            return (reader or _reader_for(source))(source)
        except FormatError as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        except _SIGNS_OF_DAMAGE as error:
            raise ValueError(f"cannot load {path}: it is damaged ({error!s:.300})") from error


def load(path: str | os.PathLike[str]) -> Any:
    """Read a `.safetensors`, `.lcd` or `.lct` file, or a state dict that PyTorch saved.

    A `.lct` file gives a Tensor. In all others tensors come back as NumPy arrays, bfloat16 as
    float32. A file with another suffix is known by its first bytes. A Hugging Face model's folder,
    or the `.index.json` of its shards, gives one state dict.

    No code from the file is run. One that is damaged, foreign or of a newer format version raises
    a ValueError that names it.
    """
    path = _completed(as_path(path))
    if path.name.lower().endswith(".index.json"):
        return load_file(path, lambda source: _shards.read_index(source, load_file))
    return load_file(path)
