"""Writing files so that they outlast a power cut, on any system and on mounted buckets."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")

# How a file system says that it has no such operation, as opposed to failing at it.
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
# Windows cannot open a folder, and a folder above ours may be closed to us or read-only.
_NO_FOLDER_SYNC = _UNSUPPORTED | {errno.EACCES, errno.EPERM, errno.EROFS, errno.EBADF}
# Seconds between tries. Another program has a manifest open for well under a millisecond.
_PAUSES = (0.001, 0.01, 0.1, 1.0)


def write(file: Path, content: bytes) -> None:
    """Make a new file, and wait until it is on the disk."""
    with open(file, "xb") as stream:
        stream.write(content)
        stream.flush()
        with _passing_over(_UNSUPPORTED):
            os.fsync(stream.fileno())


def write_tree(root: Path, files: Mapping[str, bytes]) -> None:
    """Make the folder `root`, with `files` by their relative paths, all on the disk."""
    folders = sorted({root} | {root / parent for name in files for parent in Path(name).parents})
    for folder in folders:
        folder.mkdir()
    for name, content in files.items():
        write(root / name, content)
    for folder in folders:
        sync_folder(folder)


def sync_folder(folder: Path) -> None:
    """Wait until the names in `folder` are on the disk, where the system has a way to ask."""
    with _passing_over(_NO_FOLDER_SYNC):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            if sys.platform == "darwin":  # There `fsync` leaves the data in the drive's cache.
                import fcntl

                with contextlib.suppress(OSError):  # Only some of its file systems can.
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        finally:
            os.close(descriptor)


def patiently(call: Callable[[], _Result]) -> _Result:
    """`call()`, tried a few times: on Windows, reading a file and replacing it bar each other."""
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            return call()
        time.sleep(pause)
    return call()


@contextlib.contextmanager
def _passing_over(codes: set[int]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in codes:
            raise
