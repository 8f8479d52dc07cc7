"""Fetching the official files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

__all__ = ["download_files"]


def download_files(
    checksums: Mapping[str, str], mirrors: Sequence[str], folder: Path, timeout: float
) -> None:
    """Put each file into `folder`, from the first mirror that delivers it with the right checksum.

    A file appears only once it is whole and checked, and one that is there already is kept.
    """
    try:
        import pooch
        import tqdm  # noqa: F401 (pooch's progress bar)
    except ImportError as error:
        raise ImportError(
            f"download=True needs the package {error.name}: install lucid's extra 'datasets', "
            "or run `pip install pooch tqdm`"
        ) from error

    folder.mkdir(parents=True, exist_ok=True)
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16, timeout=timeout)
    candidates = list(mirrors)
    for name, checksum in checksums.items():
        failures = []
        for mirror in list(candidates):
            url = f"{mirror.rstrip('/')}/{name}"
            try:
                pooch.retrieve(url, checksum, name, folder, downloader=downloader)
                break
            except (OSError, ValueError) as error:
                failures.append(f"\n  {url}: {error}")
                # The next file should not wait for this mirror again.
                candidates.append(candidates.pop(candidates.index(mirror)))
        else:
            raise ConnectionError(
                f"cannot download {name} into {folder}, where you can also put it yourself:"
                + ("".join(failures) or " there are no mirrors")
            )
