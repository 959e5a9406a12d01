"""What one job may use: memory, a folder for spill files, and threads."""

import os
import re
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import TypeAlias, TypeVar

from kdstore.errors import InputError, StorageError
from kdstore.native.threads import in_order, worker_count
from kdstore.storage import disk

T = TypeVar("T")
Progress: TypeAlias = Callable[[str, float | None], object]

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
_WAITING_SHARE = 0.25  # of the budget, for rows that wait in piles
_WORKING_SHARE = 0.8  # the rest is for the caller's batches and the allocator's slack
_THREAD_BYTES = 10 << 20  # of leaves on their way to the file
_LEAST_WORKING_BYTES = 24  # of a point that is built in memory
_CHUNK_BYTES = 4 << 20  # larger chunks fall out of the processor's cache
_CHUNK_COPIES = 24  # a chunk, its temporaries, and room for everything else


def parse_memory(memory: str | int) -> int:
    """Bytes, from a number or from text such as "2GB" (2 * 10**9) or "512MiB" (512 * 2**20)."""
    size = 0.0
    if isinstance(memory, str) and (match := _SIZE.fullmatch(memory)):
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        size = float(number) * (1024 if binary else 1000) ** power
    elif isinstance(memory, Real) and not isinstance(memory, bool):
        size = float(memory)
    if not 1 <= size < 2**63:
        raise InputError(f"memory must be a size such as '2GB' or '512MiB', not {memory!r}")
    return int(size)


class Budget:
    """The limits of one build, add or merge, shared by all its piles."""

    def __init__(
        self,
        memory: int,
        folder: str | os.PathLike[str],
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.memory = memory
        self.folder = os.fspath(folder) or os.curdir
        self.workers = min(worker_count(workers), max(memory // (3 * _THREAD_BYTES), 2))
        self.progress = progress
        self.held = 0
        """The bytes of rows that wait in memory."""
        self.files: weakref.WeakSet[disk.OwnedFile] = weakref.WeakSet()

    @contextmanager
    def freeing_on_error(self) -> Iterator[None]:
        """Close the spill files of a failed job, which its traceback would keep on the disk."""
        try:
            yield
        except BaseException:
            for file in list(self.files):
                file.close()
            raise

    def report(self, phase: str | None, share: float | None) -> None:
        """Tell the caller how far a phase has come. Work without a phase is part of another."""
        if self.progress is not None and phase is not None:
            self.progress(phase, share)

    def can_hold(self, size: int) -> bool:
        """Whether this many more bytes may wait in memory."""
        return self.held + size <= self.memory * _WAITING_SHARE

    def working_rows(self, row_bytes: int) -> int:
        """How many rows the job's one large step may work on, at this cost each."""
        buffers = min(_THREAD_BYTES * (self.workers + 2), self.memory // 3)
        return int(self.memory * _WORKING_SHARE - buffers - self.held) // row_bytes

    def chunk_rows(self, row_bytes: int) -> int:
        """How many rows to take at a time in a streaming pass."""
        share = self.memory // (_CHUNK_COPIES * (self.workers + 1))
        return max(1, min(max(share, 1 << 16), _CHUNK_BYTES) // max(row_bytes, 8))

    def sweep(
        self, count: int, row_bytes: int, work: Callable[[int, int], T], phase: str | None = None
    ) -> Generator[T, None, None]:
        """The results, in order, of `work(start, stop)` on each chunk of rows, run on threads."""
        step = self.chunk_rows(row_bytes)
        starts = range(0, count, step)
        tasks: Iterable[Callable[[], T]] = (
            partial(work, start, min(start + step, count)) for start in starts
        )
        for done, result in enumerate(in_order(tasks, self.workers if count > step else 1), 1):
            yield result
            self.report(phase, done / len(starts))

    def run(
        self,
        count: int,
        row_bytes: int,
        work: Callable[[int, int], None],
        phase: str | None = None,
    ) -> None:
        """A sweep of work that has no results."""
        for _ in self.sweep(count, row_bytes, work, phase):
            pass

    def require_disk(self, size: int) -> None:
        """Refuse now the spill files that would fill the disk later."""
        try:
            disk.require_room(self.folder, size)
        except OSError as error:
            raise self.spill_error(error) from error

    def require_disk_for(self, path: str, count: int, point_bytes: int, copied: bool) -> None:
        """Before any are read, refuse points for which the index or its spill files lack room.

        They are `copied` unless they can be read again where they are. The sizes are lower bounds.
        """
        if count * point_bytes <= _CHUNK_BYTES:
            return
        with disk.reporting("write", path):
            disk.require_room(os.path.dirname(os.path.realpath(path)), count * (point_bytes + 12))
        if count * (point_bytes * copied + _LEAST_WORKING_BYTES) > self.memory:
            self.require_disk(count * (point_bytes * (1 + copied) + 5))

    def spill_error(self, cause: OSError) -> StorageError:
        return StorageError(
            cause.errno,
            f"cannot keep temporary files in {self.folder}: {cause.strerror}. "
            "Choose another folder with spill_dir, or allow more memory",
        )
