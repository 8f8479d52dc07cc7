"""Where PyTorch keeps downloads. Nothing is downloaded here, but weights that are there load."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders
from lucid.torch.serialization import load as _load

__all__ = ["get_dir", "load_state_dict_from_url", "set_dir"]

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


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """Load the file that PyTorch would have downloaded, if it is in place."""
    folder = Path(get_dir(), "checkpoints") if model_dir is None else Path(model_dir)
    path = folder / (file_name or Path(urlparse(url).path).name)
    if not path.is_file():
        raise NotImplementedError(
            f"downloading is not supported by lucid.torch; save {url} as {path}"
        )
    return _load(path, map_location, weights_only=weights_only)


globals().update(placeholders("torch.hub", "download_url_to_file load"))
__getattr__ = missing_from("torch.hub")
