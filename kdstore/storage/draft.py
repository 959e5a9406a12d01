"""The next commit of an index, and the order of writes that makes it safe."""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from kdstore.errors import CorruptIndexError, IndexExistsError, InputError
from kdstore.storage import capacity, disk
from kdstore.storage.container import MANIFEST, ArraySpec, write_structure
from kdstore.storage.interrupts import uninterrupted
from kdstore.storage.lock import WriterLock
from kdstore.storage.manifest import MAX_SLOT_BYTES, Block, Extent, Manifest, is_whole, live_rows
from kdstore.storage.mapped import MappedFile
from kdstore.storage.temporary import TemporaryFile, clear_leftovers
from kdstore.storage.version import Version, absolute, last_generation
from kdstore.storage.writer import HUGE_PAGE, BlockWriter, Run

T = TypeVar("T")

_MAY_STAND = "The change was being committed, and may stand, whole. Check before repeating it."
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)


class Draft:
    """Changes that nobody sees until `commit`. Leaving its `with` block drops them.

    Make one with `create` or `amend`. It serves one thread at a time.
    """

    base: Version
    """The commit that an amending draft starts from."""
    _file: MappedFile
    _descriptor: int

    def __init__(self, path: str, timeout: float) -> None:
        self.path = path
        self.specs: dict[str, ArraySpec] = {}
        self.meta: dict[str, Any] = {}
        self.blocks: dict[str, Block] = {}
        self._real_path = os.path.realpath(path)
        self._timeout = timeout
        self._used: dict[str, int] = {}
        self._generation = 1
        self._manifest_bytes = 0
        self._spare = capacity.FRESH_SPARE
        self._needs_new_file = True
        self._overwrite = True
        self._lock: WriterLock | None = None
        self._open_writers = 0
        self._temporary: TemporaryFile | None = None
        self._stream: disk.OwnedFile | None = None
        self._owner = os.getpid()
        self._ended = self._may_stand = False

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        specs: Mapping[str, ArraySpec],
        *,
        overwrite: bool = False,
        timeout: float = 30,
    ) -> Self:
        """Start a new index. A path that is free needs no lock, and gets no lock file."""
        draft = cls(absolute(path), timeout)
        draft.specs = {name: ArraySpec(np.dtype(t), tuple(s)) for name, (t, s) in specs.items()}
        draft._overwrite = overwrite
        draft._closing_on_error(draft._start_afresh)
        return draft

    @classmethod
    def amend(cls, version: Version, *, timeout: float = 30) -> Self:
        """Wait for the lock, and start from the newest commit at the version's path."""
        version = version.latest()  # An index that has gone gets no lock file.
        draft = cls(version.path, timeout)
        draft._closing_on_error(lambda: draft._start_from(version))
        return draft

    def _take_lock(self) -> None:
        if not self._lock:
            self._lock = WriterLock(self._real_path, self._timeout)
            self._lock.acquire()

    def _start_afresh(self) -> None:
        if os.path.exists(self._real_path):
            self._take_over()
        clear_leftovers(self._real_path)

    def _start_from(self, version: Version) -> None:
        self._take_lock()
        clear_leftovers(self._real_path)
        base = version.latest()
        self._stream = disk.OwnedFile(self._real_path, "r+")
        self._descriptor = self._stream.fileno()
        status = os.fstat(self._descriptor)
        if (status.st_ino, status.st_dev, status.st_size) != base.file.identity:
            raise OSError(errno.ESTALE, "Another program replaced the file just now")
        self.base, self._file, self.specs = base, base.file, base.specs
        self.meta, self.blocks, self._used = dict(base.meta), dict(base.blocks), dict(base.used)
        self._generation = base.generation + 1
        self._manifest_bytes = len(base.slot)
        self._spare = capacity.GROWN_SPARE
        # Another name for this file has another lock, and may be a backup: leave it as it is.
        self._needs_new_file = status.st_nlink > 1

    def _take_over(self) -> None:
        """Get the right to replace the file at the path, and continue its generations."""
        if not os.path.isfile(self._real_path):
            raise IndexExistsError(f"{self.path} exists, and is not a file")
        if not self._overwrite:
            raise IndexExistsError(f"{self.path} exists. Choose another path, or overwrite it.")
        self._take_lock()
        self._generation = last_generation(self._real_path) + 1

    def array(self, key: str, name: str) -> NDArray[Any]:
        """A view of a block's rows, which stays valid after a drop or a move to a new file."""
        return self._file.array(name, self.blocks[key].extents[name])

    def problems(self, key: str) -> Iterator[str]:
        """Check a block's checksums. Do so before its rows go into another block."""
        return self._file.problems(key, self.blocks[key])

    def drop(self, key: str) -> None:
        """Remove a block. Drop before writing its replacement, so that growth need not copy it."""
        del self.blocks[key]

    def start_new_file(self) -> None:
        """Send the next write, and the blocks that are still kept by then, to a compact file."""
        self._needs_new_file = True
        self._spare = capacity.FRESH_SPARE

    def reserve(self, rows: Mapping[str, int]) -> None:
        """Make room for this many more rows of each array, with at most one copy of the file."""
        self._check_open()
        with disk.reporting("write", self.path):
            if self._needs_new_file or any(
                self._used[name] + count > self._file.regions[name].capacity
                for name, count in rows.items()
            ):
                self._move_to_new_file(rows)
            elif (size := self._file.bytes_of(rows)) > HUGE_PAGE:
                disk.require_room(self._descriptor, size)

    @contextmanager
    def write(
        self, key: str, meta: dict[str, Any], rows: Mapping[str, int]
    ) -> Iterator[BlockWriter]:
        """Write a block of exactly these numbers of rows. It replaces any block with its key."""
        self.reserve(rows)
        places = {name: range(self._used[name], self._used[name] + n) for name, n in rows.items()}
        self._used.update({name: place.stop for name, place in places.items()})
        writer = BlockWriter(self.path, self._descriptor, self._file.regions, places)
        self._open_writers += 1
        try:
            yield writer
        finally:
            self._open_writers -= 1
        self.blocks[key] = Block(meta, writer.finish())

    def _move_to_new_file(self, more_rows: Mapping[str, int]) -> None:
        if self._open_writers:
            raise RuntimeError("Reserve the rows of all the blocks that are written at once")
        rows = live_rows(self.blocks, self.specs)
        for name, count in more_rows.items():
            rows[name] += int(count)
        slot = ArraySpec(
            np.dtype(np.uint8), (capacity.slot_bytes(len(rows), self._manifest_bytes),)
        )
        specs = {MANIFEST: slot, **self.specs}
        capacities = {MANIFEST: 2, **capacity.capacities(self.specs, rows, self._spare)}

        temporary = uninterrupted(TemporaryFile, self._real_path)
        try:
            size = sum(count * specs[name].row_bytes for name, count in rows.items())
            disk.require_room(temporary.descriptor, size)
            regions = write_structure(temporary.descriptor, specs, capacities)
            file = MappedFile(temporary.path, regions)
            blocks, used = self._copy_blocks(file, temporary.descriptor)
        except BaseException:
            temporary.close()
            raise
        outgrown, self._temporary = self._temporary, temporary
        self._file, self._descriptor = file, temporary.descriptor
        self.blocks, self._used, self._needs_new_file = blocks, used, False
        if outgrown:
            outgrown.close()

    def _copy_blocks(
        self, target: MappedFile, descriptor: int
    ) -> tuple[dict[str, Block], dict[str, int]]:
        """Copy the live blocks with their old checksums, so that damage stays visible."""
        blocks, used = {}, dict.fromkeys(self.specs, 0)
        for key, block in self.blocks.items():
            extents = {}
            for name, extent in block.extents.items():
                extents[name] = Extent(used[name], extent.length, extent.checksum)
                used[name] += extent.length
                run = Run(descriptor, *target.span(name, extents[name]))
                for chunk in self._file.chunks(name, extent, HUGE_PAGE):
                    run.append(np.frombuffer(chunk, np.uint8))
                if run.remaining:
                    raise CorruptIndexError(f"{self.path} was cut short while it was open")
            blocks[key] = Block(block.meta, extents)
        return blocks, used

    def commit(self) -> Version:
        """Make the changes durable and visible, all at once, and close the draft."""
        self._check_open()
        return self._closing_on_error(self._commit)

    def _commit(self) -> Version:
        self._manifest_bytes = len(slot := self._manifest().encode())
        if self._manifest_bytes > MAX_SLOT_BYTES // 2:
            raise InputError(f"The manifest would take over {MAX_SLOT_BYTES // 2:,} bytes")
        if self._needs_new_file or len(slot) > self._file.slot_bytes or self._is_wasteful():
            self._move_to_new_file({})
        if self._temporary:
            slot = self._publish(self._temporary)
        else:
            self._commit_in_place(slot)
        with self._past_commit_point():
            self.close()
        self._file.name_is_durable = True
        return Version(self.path, self._file, self._manifest(), slot)

    def _manifest(self) -> Manifest:
        return Manifest(self._generation, self.meta, self._used, self.blocks)

    def _is_wasteful(self) -> bool:
        live = self._file.bytes_of(live_rows(self.blocks, self.specs))
        return capacity.is_wasteful(live, self._file.bytes_of(self._used) - live)

    def _commit_in_place(self, slot: bytes) -> None:
        """Write data, sync, write one slot, sync, write the other. One is always whole on disk."""
        descriptor, (first, second) = self._descriptor, self._file.slot_offsets
        found = self._file.read_slots()
        if found[0] != found[1]:
            if found[0] == self.base.slot:
                first, second = second, first  # The only good copy is the last to be overwritten.
            if all(map(is_whole, found)):
                # The last commit broke off. If its sync failed, its slot is in the cache only.
                disk.write(descriptor, self.base.slot, second)
        if not self._file.name_is_durable:
            # The writer that renamed this file into place may have died before it synced.
            disk.sync_folder(os.path.dirname(self._real_path))
        disk.sync(descriptor)
        with self._past_commit_point():
            disk.write(descriptor, slot, first)
            disk.sync(descriptor)
            # With one copy, a flipped bit would undo the commit in silence.
            disk.write(descriptor, slot, second)

    def _publish(self, temporary: TemporaryFile) -> bytes:
        """Finish a new file and give it the index's name. Returns its manifest slot."""
        slot = self._manifest().encode()
        for offset in self._file.slot_offsets:
            disk.write(self._descriptor, slot, offset)
        disk.sync(self._descriptor, is_new=True)
        with self._past_commit_point():
            if self._lock:
                disk.rename(temporary.path, self._real_path)
            if self._lock or self._link(temporary):
                disk.sync_folder(os.path.dirname(self._real_path))
                return slot
        # A file has appeared at the path, or the file system has no hard links.
        self._may_stand = False
        if not os.path.exists(self._real_path):
            self._take_lock()
        if os.path.exists(self._real_path):
            self._take_over()
        return self._publish(temporary)

    def _link(self, temporary: TemporaryFile) -> bool:
        """Take the path only if it is free, which a rename cannot promise."""
        try:
            disk.link(temporary.path, self._real_path)
        except OSError as error:
            if error.errno == errno.EEXIST or error.errno in _NO_HARD_LINKS:
                return False
            raise
        temporary.unname()
        return True

    @contextmanager
    def _past_commit_point(self) -> Iterator[None]:
        self._may_stand = True
        with disk.reporting("write", self.path, _MAY_STAND):
            yield

    def _closing_on_error(self, step: Callable[[], T]) -> T:
        """No context manager, since Ctrl-C can strike on the way out of one."""
        try:
            with disk.reporting("write", self.path):
                return step()
        except BaseException:
            self.close()
            raise

    def _check_open(self) -> None:
        if self._ended or self._owner != os.getpid():
            raise InputError("This change has ended, or belongs to the process that began it")

    def close(self) -> None:
        """Drop what is not committed, and release the lock. A forked child leaves both alone."""
        if self._owner == os.getpid():
            self._ended = True
            try:  # Each step may be repeated, so a second call finishes an interrupted one.
                if self._temporary:
                    self._temporary.close()
                if self._stream:
                    self._stream.close()
            finally:
                if self._lock:
                    self._lock.release()
                    self._lock = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and self._may_stand and _MAY_STAND not in str(error):
            error.add_note(_MAY_STAND)
        self.close()
