"""Replacing a file so that a failure or a crash leaves either the old one or the new one."""

import errno
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

__all__ = ["replacing"]

_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)


def _flush(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # There fsync leaves the data in the drive's cache. Not every file system can empty that.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _sync(path: Path) -> None:
    # Windows flushes only what is open for writing, and opens no folder.
    if sys.platform == "win32" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        _flush(descriptor)
    except OSError as error:
        # Some network and user-space file systems have no such operation.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has either file open."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(pause)
    return os.replace(draft, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give the path of a draft, which becomes `path` if the block ends without an error.

    The draft has a folder of its own, so that it can be made as any file is, under the umask.
    """
    try:
        with tempfile.TemporaryDirectory(
            ".tmp", f".{path.name[:40]}.", path.parent, ignore_cleanup_errors=True
        ) as folder:
            draft = Path(folder, "draft")
            yield draft
            _sync(draft)
            _replace(draft, path)
        _sync(path.parent)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
