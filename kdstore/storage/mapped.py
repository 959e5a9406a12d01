"""One index file, open for reading and mapped. All the versions read from it share this object."""

import mmap
import os
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from kdstore.errors import CorruptIndexError, IndexNotFoundError
from kdstore.storage import disk
from kdstore.storage.container import MANIFEST, Region, read_structure
from kdstore.storage.interrupts import uninterrupted
from kdstore.storage.manifest import MAX_SLOT_BYTES, SLOT_HEADER, Block, Extent

_CHECK_CHUNK_BYTES = 512 << 10  # Stays in the processor's cache between the read and the hash.


class MappedFile:
    """It has no `close`: the map goes when the last array that views it does."""

    def __init__(
        self, path: str, regions: dict[str, Region] | None = None, only: str | None = None
    ) -> None:
        """Open `path`. A writer that has just made the file passes the `regions` it knows."""
        with disk.reporting("read", path):
            uninterrupted(self._open, path, regions, only)
        self.name_is_durable = False

    def _open(self, path: str, regions: dict[str, Region] | None, only: str | None) -> None:
        try:
            self._stream = disk.OwnedFile(path, opener=_without_waiting)
        except (FileNotFoundError, NotADirectoryError):
            raise IndexNotFoundError(f"There is no index at {path}") from None
        except IsADirectoryError:
            raise CorruptIndexError(f"{path} is a folder, so it is not a kdstore index") from None
        self.descriptor = self._stream.fileno()
        status = os.fstat(self.descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise CorruptIndexError(f"{path} is not a file, so it is not a kdstore index")
        self.size = status.st_size
        self.identity = (status.st_ino, status.st_dev, status.st_size)
        self._allow_read_ahead(False)
        self.regions = regions or read_structure(self.descriptor, self.size, path, only)
        slots = self.regions.get(MANIFEST)
        if not slots or slots.capacity != 2 or slots.row_bytes <= SLOT_HEADER.size:
            raise CorruptIndexError(f"{path} is damaged: it has no manifest")
        self.slot_bytes = min(slots.row_bytes, MAX_SLOT_BYTES)
        self.slot_offsets = (slots.position(0), slots.position(1))
        self.specs = {name: r.spec for name, r in self.regions.items() if name != MANIFEST}
        self.map = mmap.mmap(self.descriptor, self.size, access=mmap.ACCESS_READ)
        self.map.madvise(mmap.MADV_RANDOM)
        self._random = True
        self._allow_read_ahead(True)

    def _allow_read_ahead(self, allow: bool) -> None:
        if sys.platform == "linux":
            advice = os.POSIX_FADV_NORMAL if allow else os.POSIX_FADV_RANDOM
            os.posix_fadvise(self.descriptor, 0, 0, advice)

    def advise(self, random: bool) -> None:
        if random != self._random:
            self._random = random
            self.map.madvise(mmap.MADV_RANDOM if random else mmap.MADV_NORMAL)
            if sys.platform == "linux":
                # Asking for huge pages makes a cold touch read 2 MiB, even under MADV_RANDOM.
                with suppress(OSError):  # The kernel may have no huge pages.
                    self.map.madvise(mmap.MADV_NOHUGEPAGE if random else mmap.MADV_HUGEPAGE)

    def read_slots(self) -> list[bytes]:
        """A copy of what each manifest slot holds now, whole or not."""
        slots = []
        for offset in self.slot_offsets:
            size = SLOT_HEADER.size + SLOT_HEADER.unpack_from(self.map, offset)[2]
            slots.append(self.map[offset : offset + size] if size <= self.slot_bytes else b"")
        return slots

    def array(self, name: str, extent: Extent) -> NDArray[Any]:
        region = self.regions[name]
        dtype, row_shape = region.spec
        count = extent.length * region.row_bytes // dtype.itemsize
        values = np.frombuffer(self.map, dtype, count, region.position(extent.start))
        return values.reshape(extent.length, *row_shape)

    def bytes_of(self, rows: Mapping[str, int]) -> int:
        return sum(count * self.regions[name].row_bytes for name, count in rows.items())

    def span(self, name: str, extent: Extent) -> tuple[int, int]:
        """The offsets of an extent's first byte and of the one after its last."""
        region = self.regions[name]
        return region.position(extent.start), region.position(extent.start + extent.length)

    def chunks(self, name: str, extent: Extent, size: int) -> Iterator[bytes]:
        """An extent's bytes. Unlike the map, this holds no memory and survives a bad sector."""
        start, stop = self.span(name, extent)
        for offset in range(start, stop, size):
            yield os.pread(self.descriptor, min(size, stop - offset), offset)

    def problems(self, key: str, block: Block) -> Iterator[str]:
        for name, extent in block.extents.items():
            checksum = xxh3_64()
            try:
                for chunk in self.chunks(name, extent, _CHECK_CHUNK_BYTES):
                    checksum.update(chunk)
            except OSError as error:
                fault = f"cannot be read ({error.strerror})"
            else:
                if checksum.intdigest() == extent.checksum:
                    continue
                fault = "do not match their checksum"
            start, stop = self.span(name, extent)
            yield f"block {key!r}, array {name!r}: bytes {start} to {stop - 1} of the file {fault}"


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)  # A FIFO would block.
