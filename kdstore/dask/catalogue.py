"""The one small file that lists a set's shards. The set exists once this file does."""

import os
from typing import Any, NamedTuple, Self

import msgpack
import numpy as np

from kdstore.dask.regions import MAX_SHARDS, Regions
from kdstore.errors import CorruptIndexError, IndexNotFoundError
from kdstore.index import Index, open_index
from kdstore.index.stored.records import damaged, require_intact
from kdstore.index.stored.schema import write_records
from kdstore.metrics import Space
from kdstore.storage import ArraySpec, Draft, Version

FILE_NAME = "shards.h5"
_RECORD = "shard_set"


class Shard(NamedTuple):
    file: str  # relative to the set's folder
    size: int
    generation: int
    box: list[list[float]]  # for each searched axis, the least and the greatest value


class Catalogue:
    """Plain data, so that it travels to the workers as it is."""

    def __init__(self, folder: str, record: dict[str, Any]) -> None:
        self.folder, self._record = folder, record
        self.dims: int = record["dims"]
        self.names: list[str] | None = record["names"]
        self.shards = [Shard(*shard) for shard in record["shards"]]
        self.boxes = np.array([shard.box for shard in self.shards], np.float64)
        self._require_consistent()
        self.regions = Regions(record["splits"], record["leaves"])

    @classmethod
    def of(
        cls,
        folder: str,
        dims: int,
        names: list[str] | None,
        space: Space,
        regions: Regions,
        shards: list[Shard],
    ) -> Self:
        record = {"dims": dims, "names": names, "space": space.pack(), "shards": shards}
        return cls(folder, record | {"splits": regions.splits, "leaves": regions.leaves})

    @classmethod
    def read(cls, folder: str) -> Self:
        if not os.path.exists(path := os.path.join(folder, FILE_NAME)):
            raise IndexNotFoundError(f"There is no set of shards in {folder}")
        version = Version.open(path)
        if _RECORD not in version.blocks:
            raise CorruptIndexError(f"{path} is not a list of shards")
        packed = version.array(_RECORD, _RECORD)
        require_intact(version, _RECORD)
        try:
            return cls(folder, msgpack.unpackb(packed.data))
        except (ValueError, TypeError, LookupError) as error:
            raise damaged(version.path, f"its list of shards is malformed: {error}") from error

    def commit(self) -> None:
        specs = {_RECORD: ArraySpec(np.dtype(np.uint8), ())}
        with Draft.create(os.path.join(self.folder, FILE_NAME), specs, overwrite=True) as draft:
            write_records(draft, {_RECORD: np.frombuffer(msgpack.packb(self._record), np.uint8)})
            draft.commit()

    @property
    def space(self) -> Space:
        return Space.unpack(self._record["space"], (False,) * self.dims)

    def path(self, shard: int) -> str:
        return os.path.join(self.folder, self.shards[shard].file)

    def open(self, shard: int) -> Index:
        index, listed = open_index(self.path(shard)), self.shards[shard]
        if (len(index), index.generation) != (listed.size, listed.generation):
            raise CorruptIndexError(
                f"{self.path(shard)} was changed after its set was built; build the set again"
            )
        return index

    def _require_consistent(self) -> None:
        """Kernels trust these numbers, and the files are opened."""
        axes, splits = self.space.embedded_dims or self.dims, self._record["splits"]
        if self.boxes.shape != (len(self._record["leaves"]), axes, 2):
            raise ValueError("its boxes do not match its shards")
        if not all(0 < node < MAX_SHARDS and 0 <= axis < axes for node, axis, _, _ in splits):
            raise ValueError("a split is out of range")
        if any(os.path.isabs(shard.file) or os.pardir in shard.file for shard in self.shards):
            raise ValueError("a shard lies outside the folder")
