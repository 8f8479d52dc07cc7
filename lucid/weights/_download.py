"""Files of weights that are known by an address and a checksum, in lucid-dl's cache."""

import dataclasses
import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lucid._base.arrays import Array
from lucid._base.checks import check_flag
from lucid.serialization import load
from lucid.serialization._atomic import replacing

__all__ = [
    "HUB",
    "WeightEntry",
    "cached_file",
    "download",
    "is_offline",
    "load_state_dict_from_url",
]

HUB = "https://huggingface.co"

_TIMEOUT = 30.0


@dataclasses.dataclass(frozen=True)
class WeightEntry:
    """A safetensors file at `url`, whose SHA-256 is `sha256`. If that is None it is not checked.

    `tag` names it among a model's weights. `meta` may have "parameter_size", "input_size" and
    "metric", as the publisher states them.
    """

    url: str
    sha256: str | None
    tag: str
    dataset: str | None = None
    meta: Mapping[str, Any] | None = dataclasses.field(default=None, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.url, str):
            raise TypeError(f"url must be a string, got {self.url!r}")
        if self.sha256 is not None and not re.fullmatch("[0-9a-fA-F]{64}", str(self.sha256)):
            raise ValueError(f"sha256 must be 64 hexadecimal digits, got {self.sha256!r}")
        _check_name("tag", self.tag)


def _check_name(argument: str, value: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[\w .+-]+", value):
        raise ValueError(f"{argument} must be a name that can be part of a file's, got {value!r}")
    return value


def is_offline() -> bool:
    """Whether the user has forbidden downloads."""
    settings = (os.environ.get(name, "") for name in ("LUCID_WEIGHTS_OFFLINE", "HF_HUB_OFFLINE"))
    return any(setting.lower() in ("1", "true", "yes", "on") for setting in settings)


def _is_intact(path: Path, sha256: str | None) -> bool:
    if sha256 is None:
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().startswith(sha256.lower())


def download(url: str, path: Path, sha256: str | None) -> None:
    """Put a file at `path`, if all of it comes and its SHA-256 begins with `sha256`."""
    import http.client
    import urllib.request

    if is_offline():
        raise OSError(
            "LUCID_WEIGHTS_OFFLINE or HF_HUB_OFFLINE forbids a download. Unset it, or save "
            f"{url} as {path}"
        )
    if url.startswith(f"{HUB}/") and (mirror := os.environ.get("HF_ENDPOINT")):
        url = mirror.rstrip("/") + url.removeprefix(HUB)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT) as reply, draft.open("wb") as file:
                shutil.copyfileobj(reply, file)
                if getattr(reply, "length", None):
                    raise http.client.IncompleteRead(b"", reply.length)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise OSError(
                f"cannot download {url}: {error}. You can also save it yourself as {path}"
            ) from error
        if not _is_intact(draft, sha256):
            raise ValueError(f"{url} must have the SHA-256 {sha256}, but another file came")


def cached_file(
    model_key: str,
    entry: WeightEntry,
    cache_dir: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Path:
    """The path of the entry's file, which is downloaded unless the cache has it intact."""
    _check_name("model_key", model_key)
    if not isinstance(entry, WeightEntry):
        raise TypeError(f"entry must be a WeightEntry, as `resolve` returns, got {entry!r}")
    home = Path(os.environ.get("LUCID_HOME") or "~/.cache/lucid")
    folder = (home / "weights" if cache_dir is None else Path(cache_dir)).expanduser()
    digest = (entry.sha256 or hashlib.sha256(entry.url.encode()).hexdigest())[:8].lower()
    # lucid-dl files one download under whichever member asked for it.
    found = (
        [] if check_flag("force", force) else folder.glob(f"{model_key}--*--{digest}.safetensors")
    )
    if cached := next((path for path in found if _is_intact(path, entry.sha256)), None):
        return cached
    path = folder / f"{model_key}--{entry.tag}--{digest}.safetensors"
    download(entry.url, path, entry.sha256)
    return path


def load_state_dict_from_url(
    model_key: str,
    entry: WeightEntry,
    *,
    cache_dir: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> dict[str, Array]:
    """Return the state dict in an entry's file, once its SHA-256 has been checked.

    The file is kept in `cache_dir`, by default `$LUCID_HOME/weights` or `~/.cache/lucid/weights`,
    under a name that begins with `model_key`. `force` downloads it again.
    """
    return load(cached_file(model_key, entry, cache_dir, force))
