"""The manifest, which says what one commit holds, and its encoding in a slot."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgpack
from xxhash import xxh3_64_intdigest

from kdstore.storage.container import MANIFEST, Region

# A checksum of all that follows it, the generation, and the length of the msgpack body.
SLOT_HEADER = struct.Struct("<QQQ")
MAX_SLOT_BYTES = 64 << 20
_CHECKSUM_BYTES = 8
MAX_GENERATION = 2**63 - 1


class Extent(NamedTuple):
    """A run of an array's rows, and the XXH3 of their bytes."""

    start: int
    length: int
    checksum: int


class Block(NamedTuple):
    """Rows of several arrays that are written together, and never change."""

    meta: dict[str, Any]
    extents: dict[str, Extent]


class Manifest(NamedTuple):
    generation: int
    meta: dict[str, Any]
    used: dict[str, int]
    """For each array, the rows that any commit to this file has used. The rest are spare."""
    blocks: dict[str, Block]

    def encode(self) -> bytes:
        body = msgpack.packb({"meta": self.meta, "used": self.used, "blocks": self.blocks})
        return seal(self.generation, body)

    @classmethod
    def decode(cls, slot: bytes, regions: Mapping[str, Region]) -> "Manifest":
        """Parse a whole slot. Raises ValueError unless it fits the file's arrays."""
        try:
            record = msgpack.unpackb(slot[SLOT_HEADER.size :])
            blocks = {
                key: Block(meta, {name: Extent(*extent) for name, extent in extents.items()})
                for key, (meta, extents) in record["blocks"].items()
            }
            manifest = cls(generation_of(slot), record["meta"], record["used"], blocks)
            manifest._check(regions)
        except (LookupError, TypeError, AttributeError, msgpack.UnpackException) as error:
            raise ValueError(f"it is malformed ({error!r})") from error
        return manifest

    def _check(self, regions: Mapping[str, Region]) -> None:
        if self.generation > MAX_GENERATION or not isinstance(self.meta, dict):
            raise ValueError("its header is malformed")
        if self.used.keys() != regions.keys() - {MANIFEST}:
            raise ValueError("it lists other arrays than the file has")
        for name, used in self.used.items():
            if type(used) is not int or not 0 <= used <= regions[name].capacity:
                raise ValueError(f"it gives array {name!r} more rows than it has")
        runs = []
        for key, block in self.blocks.items():
            if not isinstance(key, str) or not isinstance(block.meta, dict):
                raise ValueError(f"block {key!r} is malformed")
            for name, (start, length, checksum) in block.extents.items():
                whole = type(start) is type(length) is type(checksum) is int
                if not (whole and 0 <= start <= start + length <= self.used[name]):
                    raise ValueError(f"block {key!r} lies outside array {name!r}")
                if length:
                    runs.append((name, start, start + length))
        last_name, last_stop = "", 0
        for name, start, stop in sorted(runs):
            if name == last_name and start < last_stop:
                raise ValueError(f"two blocks share row {start} of array {name!r}")
            last_name, last_stop = name, stop


def seal(generation: int, body: bytes) -> bytes:
    """The bytes of a slot that holds `body`."""
    covered = SLOT_HEADER.pack(0, generation, len(body))[_CHECKSUM_BYTES:] + body
    return xxh3_64_intdigest(covered).to_bytes(_CHECKSUM_BYTES, "little") + covered


def is_whole(slot: bytes) -> bool:
    """Whether a slot is neither torn nor damaged."""
    stored = int.from_bytes(slot[:_CHECKSUM_BYTES], "little")
    return len(slot) > SLOT_HEADER.size and stored == xxh3_64_intdigest(slot[_CHECKSUM_BYTES:])


def generation_of(slot: bytes) -> int:
    return int(SLOT_HEADER.unpack_from(slot)[1])


def live_rows(blocks: Mapping[str, Block], names: Mapping[str, object]) -> dict[str, int]:
    """How many rows of each named array the blocks own."""
    rows = dict.fromkeys(names, 0)
    for block in blocks.values():
        for name, extent in block.extents.items():
            rows[name] += extent.length
    return rows
