"""Replacing a file so that a failure or a crash leaves either the old one or the new one."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

__all__ = ["replacing"]


def _flush(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # There fsync leaves the data in the drive's cache. Not every file system can empty that.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _flush(descriptor)
    except OSError as error:
        # Some network and user-space file systems have no such operation.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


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
            os.replace(draft, path)
        _sync(path.parent)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
