"""The lock that lets one writer at a time, thread or process, change an index."""

import os
import stat
from contextlib import suppress
from importlib import import_module

from kdstore.errors import LockTimeoutError
from kdstore.storage.access import copy_access

_POLL_SECONDS = 0.002


def prepare() -> None:
    """Pay for the slow import now, so that a writer's first commit is as quick as the rest."""
    import_module("filelock")


class WriterLock:
    """The system releases it if the process dies. Its file is never deleted."""

    def __init__(self, real_path: str, timeout: float) -> None:
        import filelock  # Slow to import, and readers never need it.

        self._real_path, self._timeout = real_path, timeout
        self._lock = filelock.UnixFileLock(
            real_path + ".lock", thread_local=False, fallback_to_soft=False
        )

    def acquire(self) -> None:
        if not os.access(self._lock.lock_file, os.F_OK):
            with suppress(OSError):  # filelock then makes the file, or says why it cannot.
                self._create_for_all_writers()
        try:
            self._lock.acquire(timeout=self._timeout, poll_interval=_POLL_SECONDS)
        except TimeoutError:
            raise LockTimeoutError(
                f"Another writer held the lock on {self._real_path} for longer than the time-out "
                f"of {self._timeout:g} s. Nothing was changed."
            ) from None

    def release(self) -> None:
        """Harmless if the lock is not held."""
        self._lock.release(force=True)

    def _create_for_all_writers(self) -> None:
        """Left to its maker's umask, the file would shut out the index's owner or group."""
        if os.stat(os.path.dirname(self._real_path)).st_mode & stat.S_ISVTX:
            return  # In a folder such as /tmp, filelock refuses a file that is another user's.
        with open(self._lock.lock_file, "xb") as file:
            copy_access(self._real_path, file.fileno(), also=stat.S_IRUSR | stat.S_IWUSR)

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *exception: object) -> None:
        self.release()
