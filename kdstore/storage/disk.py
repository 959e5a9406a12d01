"""The one seam to the file system: every call that changes an index's bytes or name.

Call these as `disk.write(...)`, so that the durability tests can record and fail each one.
"""

import ctypes
import errno
import fcntl
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from kdstore.errors import KdstoreError, StorageError

_SYNC_FILE_RANGE_WRITE = 2


class OwnedFile(io.FileIO):
    """Closes when it is dropped, with no warning, and no Python code that Ctrl-C could cut."""

    __del__ = io.FileIO.close


def create(path: str, mode: int) -> int:
    """Make an empty file that must not exist yet, and return its descriptor."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)


def write(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    """Write all of `data`. A write through a map would be SIGBUS on a full disk."""
    written = os.pwrite(descriptor, data, offset)
    while written < len(data):
        written += os.pwrite(descriptor, memoryview(data)[written:], offset + written)


def truncate(descriptor: int, size: int) -> None:
    os.ftruncate(descriptor, size)


def sync(descriptor: int, is_new: bool = False) -> None:
    """Return once the bytes, and a new file's mode and owner, would survive a power cut."""
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    elif is_new:
        os.fsync(descriptor)
    else:
        os.fdatasync(descriptor)


def sync_folder(path: str) -> None:
    """Return once the names in a folder would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if sys.platform == "darwin":
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems have no such call.
            raise
    finally:
        os.close(descriptor)


def rename(source: str, target: str) -> None:
    os.replace(source, target)


def link(source: str, target: str) -> None:
    os.link(source, target)


def remove(path: str) -> None:
    os.unlink(path)


def start_writeback(descriptor: int, offset: int, size: int) -> None:
    """Hint that a range is final, so that the disk works now and the next sync is short."""
    if sys.platform == "linux":
        start, count = ctypes.c_int64(offset), ctypes.c_int64(size)
        ctypes.CDLL(None).sync_file_range(descriptor, start, count, _SYNC_FILE_RANGE_WRITE)


def require_room(place: int | str, size: int) -> None:
    """Fail before a long write that cannot fit on the file system of a descriptor or a path."""
    status = os.statvfs(place)
    free = status.f_bavail * status.f_frsize
    if status.f_blocks and size > free:
        reason = f"{os.strerror(errno.ENOSPC)} ({size:,} bytes are needed and {free:,} are free)"
        raise OSError(errno.ENOSPC, reason)


@contextmanager
def reporting(verb: str, path: str, outcome: str = "Nothing was changed.") -> Iterator[None]:
    """Turn the operating system's errors into ones that name the index and the outcome."""
    try:
        yield
    except KdstoreError:
        raise
    except OSError as error:
        message = f"Cannot {verb} {path}: {error.strerror or error}. {outcome}"
        raise StorageError(error.errno or errno.EIO, message) from error
