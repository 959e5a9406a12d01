"""One long array, which is borrowed, held in memory, or kept in a temporary file."""

import errno
import math
import mmap
import os
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kdstore.index.bulk.budget import Budget
from kdstore.storage.disk import OwnedFile

_CALL_BYTES = 64 << 20  # per system call, so that Ctrl-C is noticed
_SPARE_DESCRIPTORS = 64


class SpillFile:
    """Rows in a file that has no name, so that nothing is left behind however the process ends."""

    def __init__(self, budget: Budget, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        import tempfile

        self._budget = budget
        self.dtype, self.row_shape = np.dtype(dtype), row_shape
        self._row_bytes = self.dtype.itemsize * math.prod(row_shape)
        try:
            with tempfile.TemporaryFile(dir=budget.folder, buffering=0) as file:
                self._file = OwnedFile(os.dup(file.fileno()), "r+")
        except OSError as error:
            raise budget.spill_error(error) from error
        self.close = self._file.close
        budget.files.add(self._file)
        _keep_descriptors_spare(self._file.fileno())

    def write(self, start: int, rows: NDArray[Any]) -> None:
        rest = _bytes_of(np.ascontiguousarray(rows, self.dtype))
        offset = start * self._row_bytes
        try:
            while rest:
                written = os.pwrite(self._file.fileno(), rest[:_CALL_BYTES], offset)
                rest, offset = rest[written:], offset + written
        except OSError as error:
            raise self._budget.spill_error(error) from error

    def read(self, start: int, stop: int) -> NDArray[Any]:
        rows = np.empty((stop - start, *self.row_shape), self.dtype)
        rest, offset = _bytes_of(rows), start * self._row_bytes
        try:
            while rest:
                got = os.preadv(self._file.fileno(), [rest[:_CALL_BYTES]], offset)
                if not got:
                    raise OSError(errno.EIO, "a file ended early")
                rest, offset = rest[got:], offset + got
        except OSError as error:
            raise self._budget.spill_error(error) from error
        return rows

    def mapped(self, count: int) -> NDArray[Any]:
        """The first rows, as a private map that outlives this object."""
        size = count * self._row_bytes
        pages = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_COPY)
        return np.frombuffer(pages, self.dtype).reshape(count, *self.row_shape)

    def truncate(self, rows: int) -> None:
        if not self._file.closed:
            self._file.truncate(rows * self._row_bytes)


class Spool:
    """Rows of one type and shape. Consecutive integers, as most ids are, take no room at all."""

    def __init__(self, budget: Budget, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self._budget = budget
        self._rows: NDArray[Any] | range | bytearray | SpillFile = range(0)
        self.dtype, self.row_shape = np.dtype(dtype), row_shape
        self.row_bytes = self.dtype.itemsize * math.prod(row_shape)
        self._count = 0
        self._first = 0  # where the rows start in a file

    @classmethod
    def borrowing(cls, budget: Budget, rows: NDArray[Any] | range) -> Self:
        if isinstance(rows, range):
            spool = cls(budget, np.int64)
        else:
            spool = cls(budget, rows.dtype, rows.shape[1:])
        spool._rows, spool._count = rows, len(rows)
        return spool

    @classmethod
    def within(cls, budget: Budget, file: SpillFile, start: int, count: int) -> Self:
        spool = cls(budget, file.dtype, file.row_shape)
        spool._rows, spool._first, spool._count = file, start, count
        return spool

    def __len__(self) -> int:
        return self._count

    @property
    def _held(self) -> int:
        """The bytes of memory that count against the budget."""
        return len(self._rows) if isinstance(self._rows, bytearray) else 0

    @property
    def in_memory(self) -> bool:
        """Whether reading costs no memory."""
        if isinstance(self._rows, np.ndarray):
            return self._rows.flags.c_contiguous
        return isinstance(self._rows, bytearray)

    def append(self, rows: NDArray[Any]) -> None:
        """Add a copy of the rows."""
        if not len(rows):
            return
        if isinstance(self._rows, range) and self._continues(self._rows, rows):
            self._count += len(rows)
            self._rows = range(int(rows[-1]) + 1 - self._count, int(rows[-1]) + 1)
            return
        if not isinstance(self._rows, SpillFile):
            size = (self._count + len(rows)) * self.row_bytes
            if not self._budget.can_hold(size - self._held):
                self.spill()
            elif not isinstance(self._rows, bytearray):
                self._move_to(bytearray())
        self._store(rows)

    def spill(self) -> None:
        """Keep these rows and all later ones on disk."""
        self._move_to(SpillFile(self._budget, self.dtype, self.row_shape))

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Contiguous rows, which the reader must not change."""
        rows = self._rows
        if isinstance(rows, SpillFile):
            return rows.read(self._first + start, self._first + stop)
        if isinstance(rows, range):
            if start == stop:
                return np.empty((0, *self.row_shape), self.dtype)
            return np.arange(rows[start], rows[stop - 1] + 1, dtype=np.int64)
        if isinstance(rows, bytearray):
            rows = np.frombuffer(rows, self.dtype).reshape(self._count, *self.row_shape)
        return np.ascontiguousarray(rows[start:stop])

    def result(self) -> NDArray[Any]:
        """All the rows, for a caller to keep: a copy if the budget has room, and else a map."""
        if self._budget.can_hold(self._count * self.row_bytes) or not self._count:
            return np.require(self.read(0, self._count), requirements="O")
        if not isinstance(self._rows, SpillFile):
            self.spill()
        assert isinstance(self._rows, SpillFile)
        return self._rows.mapped(self._count)

    def discard(self) -> None:
        """Free the rows now. Spools that share a file must be discarded from its end backwards."""
        if isinstance(self._rows, SpillFile):
            if self._first:
                self._rows.truncate(self._first)
            else:
                self._rows.close()
        self._budget.held -= self._held
        self._rows, self._first, self._count = range(0), 0, 0

    def _continues(self, run: range, rows: NDArray[Any]) -> bool:
        if self.dtype != np.int64 or self.row_shape or (run and int(rows[0]) != run.stop):
            return False
        span = int(rows[-1]) - int(rows[0])
        return span == len(rows) - 1 and bool((rows[1:] > rows[:-1]).all())

    def _move_to(self, home: bytearray | SpillFile) -> None:
        old = Spool(self._budget, self.dtype, self.row_shape)
        old._rows, old._count = self._rows, self._count
        self._rows, self._count = home, 0
        for rows in self._budget.sweep(len(old), self.row_bytes, old.read):
            self._store(rows)
        self._budget.held -= old._held

    def _store(self, rows: NDArray[Any]) -> None:
        if isinstance(self._rows, SpillFile):
            self._rows.write(self._count, rows)
        elif isinstance(self._rows, bytearray):
            added = _bytes_of(np.ascontiguousarray(rows, self.dtype))
            try:
                self._rows += added
            except BufferError:  # a reader still has a view
                self._rows = self._rows + added
            self._budget.held += len(added)
        self._count += len(rows)


def _keep_descriptors_spare(descriptor: int) -> None:
    """Each column spills to its own files, and a wide table needs more than the usual 1024."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < descriptor + _SPARE_DESCRIPTORS:
        with suppress(OSError, ValueError):  # then the next file that fails to open says why
            raised = 2 * soft if hard == resource.RLIM_INFINITY else min(2 * soft, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))


def _bytes_of(rows: NDArray[Any]) -> memoryview:
    return rows.reshape(-1).view(np.uint8).data
