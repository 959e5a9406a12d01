"""Sequential writes into the spare rows of a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from kdstore.storage import disk
from kdstore.storage.container import Region
from kdstore.storage.manifest import Extent

HUGE_PAGE = 2 << 20
_STEP = 4 * HUGE_PAGE
_MOST_BUFFERS = 32


class Run:
    """Fills one range of a file from left to right.

    With `whole_pages`, writes are cut at multiples of 2 MiB. Linux then caches the file in huge
    pages, and a reader's map of it takes a tenth of the faults and misses the TLB less.
    """

    def __init__(self, descriptor: int, start: int, stop: int, whole_pages: bool = True) -> None:
        self.remaining = stop - start
        self._descriptor = descriptor
        self._position = self._written_back = start
        self._whole_pages = whole_pages and self.remaining >= HUGE_PAGE
        self._page = np.empty(HUGE_PAGE if self._whole_pages else 0, np.uint8)
        self._held = 0

    def append(self, data: NDArray[np.uint8]) -> None:
        self.remaining -= len(data)
        if not self._whole_pages:
            self._write(data)
            return
        if self._held:
            wanted = -(self._position + self._held) % HUGE_PAGE
            self._hold(data[:wanted])
            if len(data) < wanted and self.remaining:
                return
            self._write(self._page[: self._held])
            self._held, data = 0, data[wanted:]
        over = min((self._position + len(data)) % HUGE_PAGE, len(data)) if self.remaining else 0
        self._write(data[: len(data) - over])
        self._hold(data[len(data) - over :])

    def _hold(self, data: NDArray[np.uint8]) -> None:
        self._page[self._held : self._held + len(data)] = data
        self._held += len(data)

    def _write(self, data: NDArray[np.uint8]) -> None:
        # In steps, so that the disk starts on a large array while the rest is still being copied.
        while len(data):
            size = min(len(data), _STEP - self._position % HUGE_PAGE)
            disk.write(self._descriptor, data[:size].data, self._position)
            self._position += size
            data = data[size:]
            if (waiting := self._position - self._written_back) >= HUGE_PAGE:
                disk.start_writeback(self._descriptor, self._written_back, waiting)
                self._written_back = self._position


class BlockWriter:
    """Takes the rows of one block, in order within each array."""

    def __init__(
        self, path: str, descriptor: int, regions: Mapping[str, Region], rows: Mapping[str, range]
    ) -> None:
        self._path = path
        self._regions = regions
        self._rows = rows
        self._checksums = {name: xxh3_64() for name in rows}
        sizes = {name: len(place) * regions[name].row_bytes for name, place in rows.items()}
        large = sum(sizes.values()) / _MOST_BUFFERS
        self._runs = {}
        for name, size in sizes.items():
            start = regions[name].position(rows[name].start)
            self._runs[name] = Run(descriptor, start, start + size, whole_pages=size >= large)

    def append(self, name: str, values: NDArray[Any]) -> None:
        """Add rows to an array. The caller may reuse `values` as soon as this returns."""
        run, spec = self._runs[name], self._regions[name].spec
        if values.dtype != spec.dtype or values.nbytes > run.remaining:
            raise ValueError(f"{values.dtype} {values.shape} does not fit array {name!r}: {spec}")
        if values.size:
            data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
            self._checksums[name].update(data.data)
            with disk.reporting("write", self._path):
                run.append(data)

    def finish(self) -> dict[str, Extent]:
        if short := [name for name, run in self._runs.items() if run.remaining]:
            raise ValueError(f"Arrays {short} got fewer rows than were announced")
        return {
            name: Extent(rows.start, len(rows), self._checksums[name].intdigest())
            for name, rows in self._rows.items()
        }
