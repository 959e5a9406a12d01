"""The files in which a new index is written, beside the path that it will take.

A temporary file is locked by its owner, and only the holder of that lock removes or renames it.
So a file that can be locked belongs to a dead writer. The names are numbered, not random, so that
every commit can look for leftovers without listing a folder that may be large.
"""

import fcntl
import os
from contextlib import suppress
from itertools import count

from kdstore.storage import disk
from kdstore.storage.access import copy_access

_ALWAYS_PROBED = 4


class TemporaryFile:
    def __init__(self, real_path: str) -> None:
        replaces = os.path.exists(real_path)
        for number in count():
            self.path = _name(real_path, number)
            try:
                self.descriptor = disk.create(self.path, 0o600 if replaces else 0o666)
            except FileExistsError:
                continue
            self._stream = disk.OwnedFile(self.descriptor, "r+")
            if _claim(self.descriptor, self.path):
                break
            self._stream.close()  # Another writer took it for a leftover just now.
        if replaces:
            with suppress(FileNotFoundError):
                copy_access(real_path, self.descriptor)

    def unname(self) -> None:
        """Remove the temporary name, if the file still has it. A failure leaves a leftover."""
        with suppress(OSError):
            if _is_named(self.descriptor, self.path):
                disk.remove(self.path)

    def close(self) -> None:
        if not self._stream.closed:
            self.unname()
            # A forked child may share the descriptor, and h5py cannot open a locked file.
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)
            self._stream.close()


def clear_leftovers(real_path: str) -> None:
    """Remove the temporary files of dead writers."""
    for number in count():
        path = _name(real_path, number)
        if os.access(path, os.F_OK):
            with suppress(OSError):  # Another user's leftover is no reason to refuse a commit.
                _remove_if_dead(path)
        elif number + 1 >= _ALWAYS_PROBED:
            return


def _remove_if_dead(path: str) -> None:
    with disk.OwnedFile(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as leftover:
        if _claim(leftover.fileno(), path):
            disk.remove(path)


def _name(real_path: str, number: int) -> str:
    folder, _, name = real_path.rpartition(os.sep)
    return f"{folder}{os.sep}.{name}.kdstore-tmp{number}"


def _claim(descriptor: int, path: str) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return _is_named(descriptor, path)


def _is_named(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except FileNotFoundError:
        return False
