"""Downloads of weights, in the folder where PyTorch keeps them. No code is fetched or run."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders
from lucid.torch.serialization import load as _load
from lucid.weights._download import download

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir"]

# The start of a file's checksum, as in "resnet18-f37072fd.pth".
HASH_REGEX = re.compile(r"-([0-9a-f]*)\.")
_chosen: dict[str, str] = {}


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.environ.get("TORCH_HOME", os.path.join(cache, "torch")))


def get_dir() -> str:
    """Return the folder of downloads."""
    return _chosen.get("folder") or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Set the folder of downloads."""
    _chosen["folder"] = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Download a file, whose SHA-256 must begin with `hash_prefix`. No progress is shown."""
    try:
        download(url, Path(dst).expanduser(), hash_prefix)
    except ValueError as error:
        raise RuntimeError(str(error)) from None


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """Load a file, which is downloaded once. `check_hash` holds it to the digits in its name."""
    folder = Path(get_dir(), "checkpoints") if model_dir is None else Path(model_dir)
    path = folder / (file_name or Path(urlparse(url).path).name)
    if not path.is_file():
        digits = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, path, digits and digits[1])
    return _load(path, map_location, weights_only=weights_only)


globals().update(placeholders("torch.hub", "load"))
__getattr__ = missing_from("torch.hub")
