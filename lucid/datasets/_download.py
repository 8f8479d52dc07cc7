"""Fetching the official files."""

import os
import time
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from pathlib import Path

__all__ = ["download_files"]

# Seconds before each new try of a mirror that has not said when to come back.
_PAUSES = (0.5, 1.0, 2.0)
_LONGEST_PAUSE = 60.0
_TEMPORARY = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)


def _fetch(url: str, checksum: str, path: Path, timeout: float) -> None:
    import pooch

    # The checksum is of the file as it is, so nothing may be compressed for the way.
    headers = {"Accept-Encoding": "identity"}
    get = pooch.HTTPDownloader(
        progressbar=True, chunk_size=1 << 16, timeout=timeout, headers=headers
    )

    def download(url: str, draft: str, owner: object) -> None:
        # pooch's draft is private to this user. A new file follows the umask.
        os.unlink(draft)
        with open(draft, "xb") as file:
            get(url, file, owner)

    pooch.retrieve(url, checksum, path.name, path.parent, downloader=download)


def _pause_after(error: Exception, usual: float) -> float | None:
    """The seconds after which another try may succeed, or None if the failure will last."""
    from requests import exceptions  # pooch's own means.
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        if error.response.status_code not in _TEMPORARY:
            return None
        try:
            return Retry().parse_retry_after(error.response.headers["Retry-After"])
        except (KeyError, InvalidHeader):
            return usual
    is_broken = isinstance(error, exceptions.ConnectionError | exceptions.ChunkedEncodingError)
    # A silent mirror has had its time already.
    lasts = isinstance(error, exceptions.Timeout | exceptions.SSLError)
    return usual if is_broken and not lasts else None


def _fetch_from_any(mirrors: list[str], checksum: str, path: Path, timeout: float) -> None:
    """Try each mirror, then again those whose trouble may pass. One that fails goes to the back."""
    due = dict.fromkeys(mirrors, 0.0)
    tries = dict.fromkeys(mirrors, 0)
    failures = {}
    while due:
        mirror = min(due, key=due.__getitem__)
        time.sleep(max(due.pop(mirror) - time.monotonic(), 0))
        url = f"{mirror.rstrip('/')}/{path.name}"
        try:
            _fetch(url, checksum, path, timeout)
            return
        except (OSError, ValueError) as error:
            failures[url] = f"\n  {url}: {error}"
            pause = (
                _pause_after(error, _PAUSES[tries[mirror]])
                if tries[mirror] < len(_PAUSES)
                else None
            )
        tries[mirror] += 1
        mirrors.append(mirrors.pop(mirrors.index(mirror)))
        if pause is not None and pause > _LONGEST_PAUSE:
            failures[url] += f" (it asks to try again in {pause:.0f} seconds)"
        elif pause is not None:
            due[mirror] = time.monotonic() + pause
    raise ConnectionError(
        f"cannot download {path.name} into {path.parent}, where you can also put it yourself:"
        + ("".join(failures.values()) or " there are no mirrors")
    )


def download_files(
    checksums: Mapping[str, str], mirrors: Sequence[str], folder: Path, timeout: float
) -> None:
    """Put each file into `folder`, from the first mirror that delivers it with the right checksum.

    A file appears only once it is whole and checked, and one that is there already is kept.
    """
    try:
        import pooch  # noqa: F401
        import tqdm  # noqa: F401 (pooch's progress bar)
    except ImportError as error:
        raise ImportError(
            f"download=True needs the package {error.name}: install lucid's extra 'datasets', "
            "or run `pip install pooch tqdm`"
        ) from error

    folder.mkdir(parents=True, exist_ok=True)
    candidates = list(mirrors)
    for name, checksum in checksums.items():
        _fetch_from_any(candidates, checksum, folder / name, timeout)
