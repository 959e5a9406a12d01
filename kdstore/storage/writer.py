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


class Run:
    """Fills one range of a file from left to right."""

    def __init__(self, descriptor: int, start: int, stop: int) -> None:
        self._descriptor = descriptor
        self._position = self._flushed = start
        self._stop = stop

    @property
    def remaining(self) -> int:
        return self._stop - self._position

    def append(self, data: bytes | memoryview) -> None:
        disk.write(self._descriptor, data, self._position)
        self._position += len(data)
        boundary = self._position - self._position % HUGE_PAGE
        if boundary - self._flushed >= HUGE_PAGE:
            disk.start_writeback(self._descriptor, self._flushed, boundary - self._flushed)
            self._flushed = boundary


class BlockWriter:
    """Takes the rows of one block, in order within each array."""

    def __init__(
        self, path: str, descriptor: int, regions: Mapping[str, Region], rows: Mapping[str, range]
    ) -> None:
        self._path = path
        self._regions = regions
        self._rows = rows
        self._checksums = {name: xxh3_64() for name in rows}
        self._runs = {
            name: Run(descriptor, regions[name].position(r.start), regions[name].position(r.stop))
            for name, r in rows.items()
        }

    def append(self, name: str, values: NDArray[Any]) -> None:
        """Add rows to an array. The caller may reuse `values` as soon as this returns."""
        run, spec = self._runs[name], self._regions[name].spec
        if values.dtype != spec.dtype or values.nbytes > run.remaining:
            raise ValueError(f"{values.dtype} {values.shape} does not fit array {name!r}: {spec}")
        if values.size:
            data = np.ascontiguousarray(values).data.cast("B")
            self._checksums[name].update(data)
            with disk.reporting("write", self._path):
                run.append(data)

    def finish(self) -> dict[str, Extent]:
        if short := [name for name, run in self._runs.items() if run.remaining]:
            raise ValueError(f"Arrays {short} got fewer rows than were announced")
        return {
            name: Extent(rows.start, len(rows), self._checksums[name].intdigest())
            for name, rows in self._rows.items()
        }
