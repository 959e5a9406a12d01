"""The files in which a new index is written, beside the path that it will take.

A temporary file is locked by its owner, and only the holder of that lock removes or renames it.
So a file that can be locked belongs to a dead writer. The names are numbered, not random, so that
every commit can look for leftovers without listing a folder that may be large.
"""

import fcntl
import os
import stat
from contextlib import suppress
from itertools import count

from kdstore.storage import disk

_ALWAYS_PROBED = 4


class TemporaryFile:
    def __init__(self, real_path: str) -> None:
        try:
            replaced = os.stat(real_path)
        except FileNotFoundError:
            replaced = None
        for number in count():
            self.path = _name(real_path, number)
            try:
                self.descriptor = disk.create(self.path, 0o600 if replaced else 0o666)
            except FileExistsError:
                continue
            if _claim(self.descriptor, self.path):
                break
            os.close(self.descriptor)  # Another writer took it for a leftover just now.
        if replaced:
            _copy_access(replaced, self.descriptor)

    def unname(self) -> None:
        """Remove the temporary name, if the file still has it. A failure leaves a leftover."""
        with suppress(OSError):
            if _is_named(self.descriptor, self.path):
                disk.remove(self.path)

    def close(self) -> None:
        self.unname()
        # A forked child may share the descriptor, and h5py cannot open a locked file.
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)
        os.close(self.descriptor)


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
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if _claim(descriptor, path):
            disk.remove(path)
    finally:
        os.close(descriptor)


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


def _copy_access(replaced: os.stat_result, descriptor: int) -> None:
    """Keep the group, owner and mode of the replaced file, as far as this user may."""
    with suppress(OSError):
        os.fchown(descriptor, -1, replaced.st_gid)
        os.fchown(descriptor, replaced.st_uid, -1)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(replaced.st_mode))
