"""Replacing a file so that a failure or a crash leaves either the old one or the new one."""

import errno
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

__all__ = ["replacing"]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and user-space file systems have no such operation.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give the path of a draft, which becomes `path` if the block ends without an error.

    The draft has a folder of its own, so that a writer's own temporary files go with it.
    """
    try:
        with tempfile.TemporaryDirectory(
            ".tmp", f".{path.name[:40]}.", path.parent, ignore_cleanup_errors=True
        ) as folder:
            draft = Path(folder, "draft")
            # The mode of a new file shows the umask, which cannot be read without changing it.
            draft.touch()
            mode = stat.S_IMODE(draft.stat().st_mode)
            yield draft
            if stat.S_IMODE(draft.stat().st_mode) != mode:
                draft.chmod(mode)
            _sync(draft)
            os.replace(draft, path)
        _sync(path.parent)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
