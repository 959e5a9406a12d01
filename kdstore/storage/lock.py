"""The lock that lets one writer at a time, thread or process, change an index."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from kdstore.errors import LockTimeoutError

_POLL_SECONDS = 0.002


def prepare() -> None:
    """Pay for the slow import now, so that a writer's first commit is as quick as the rest."""
    import_module("filelock")


@contextmanager
def writer_lock(real_path: str, timeout: float) -> Iterator[None]:
    """Hold the lock. The system releases it if the process dies, and its file is never deleted."""
    import filelock  # Slow to import, and readers never need it.

    lock = filelock.UnixFileLock(real_path + ".lock", thread_local=False, fallback_to_soft=False)
    try:
        lock.acquire(timeout=timeout, poll_interval=_POLL_SECONDS)
    except filelock.Timeout:
        raise LockTimeoutError(
            f"Another writer held the lock on {real_path} for longer than the time-out of "
            f"{timeout:g} s. Nothing was changed."
        ) from None
    try:
        yield
    finally:
        lock.release()
