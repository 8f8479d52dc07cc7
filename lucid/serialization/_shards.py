"""A model's folder as Hugging Face's libraries save it: one file, or shards with an index."""

import errno
import json
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lucid.serialization._safetensors import restore_ties
from lucid.serialization._source import FormatError, Source

__all__ = ["file_in", "read_index"]

_USUAL_NAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def file_in(folder: Path) -> Path:
    """The file or index that holds a folder's weights."""
    for name in _USUAL_NAMES:
        if (folder / name).is_file():
            return folder / name
    # The last pattern leaves out shards, which without their index are only a part of a model.
    for pattern in ("*.safetensors.index.json", "*.safetensors"):
        found = sorted(p for p in folder.glob(pattern) if not p.match("*-of-[0-9]*.safetensors"))
        if len(found) > 1:
            raise ValueError(
                f"path {str(folder)!r} could mean {' or '.join(p.name for p in found)}"
            )
        if found:
            return found[0]
    absent = _USUAL_NAMES[any(folder.glob("*-of-[0-9]*.safetensors"))]
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(folder / absent))


def read_index(source: Source, load_shard: Callable[[Path], Any]) -> OrderedDict[str, Any]:
    """Read the shards that an index names, as one state dict in the index's order."""
    index = json.loads(source.read(source.size))
    places = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(places, dict):
        raise FormatError("it is JSON, but no index of shards: it has no 'weight_map'")
    shards = {}
    for name in dict.fromkeys(places.values()):
        if Path(name).name != name or name == "..":
            raise FormatError(f"its shard {name!r:.200} lies outside its folder")
        shards[name] = load_shard(source.path.with_name(name))
    state = OrderedDict()
    for key, name in places.items():
        if not isinstance(shards[name], Mapping) or key not in shards[name]:
            raise FormatError(f"its shard {name!r} lacks the array {key!r:.200}")
        state[key] = shards[name][key]
    for shard in shards.values():
        state.update((key, value) for key, value in shard.items() if key not in state)
    restore_ties(state, index.get("metadata") or {})
    return state
