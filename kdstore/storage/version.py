"""One commit of one file, as a reader sees it."""

import os
import time
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from kdstore.errors import CorruptIndexError, InputError, KdstoreError
from kdstore.storage.container import MANIFEST
from kdstore.storage.manifest import (
    MAX_GENERATION,
    SLOT_HEADER,
    Manifest,
    generation_of,
    is_whole,
    live_rows,
)
from kdstore.storage.mapped import MappedFile

_SLOT_READS = 1000
_SETTLE_SECONDS = (0.001, 0.01, 0.1, 0)


class Version:
    """Immutable, and safe to share between threads and across fork. It takes no lock.

    Two versions have the same `file` exactly when their arrays view the same map.
    """

    def __init__(self, path: str, file: MappedFile, manifest: Manifest, slot: bytes) -> None:
        self.path = path
        self.file = file
        self.specs = file.specs
        self.generation, self.meta, self.used, self.blocks = manifest
        self.slot = slot
        self._header = slot[: SLOT_HEADER.size]
        self._header_spans = [slice(at, at + SLOT_HEADER.size) for at in file.slot_offsets]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Version":
        """The newest commit of the file at `path`."""
        path = absolute(path)
        file = MappedFile(path)
        return cls._decode(path, file, _newest_slot(path, file))

    @classmethod
    def _decode(cls, path: str, file: MappedFile, slot: bytes) -> "Version":
        try:
            return cls(path, file, Manifest.decode(slot, file.regions), slot)
        except ValueError as error:
            raise CorruptIndexError(f"The manifest of {path} is damaged: {error}") from error

    def latest(self) -> "Version":
        """The newest commit at this path, which is this very object if nothing is new."""
        file = self.file
        try:
            status = os.stat(self.path)
        except OSError:
            return Version.open(self.path)  # Which explains the failure.
        if (status.st_ino, status.st_dev, status.st_size) != file.identity:
            return Version.open(self.path)
        first, second = self._header_spans
        if file.map[first] == self._header == file.map[second]:
            return self
        slot = _newest_slot(self.path, file)
        return self if slot == self.slot else self._decode(self.path, file, slot)

    def array(self, key: str, name: str) -> NDArray[Any]:
        """A read-only view of a block's rows, valid for as long as it is referenced."""
        try:
            extent = self.blocks[key].extents[name]
        except KeyError:
            raise CorruptIndexError(
                f"{self.path} is damaged: it has no array {name!r} for block {key!r}"
            ) from None
        return self.file.array(name, extent)

    def problems(self, key: str | None = None) -> Iterator[str]:
        """Check the checksums of one block, or of every block and both manifest slots."""
        if key is None:
            yield from self._slot_problems()
        for each in self.blocks if key is None else [key]:
            yield from self.file.problems(each, self.blocks[each])

    def _slot_problems(self) -> Iterator[str]:
        for number, offset in enumerate(self.file.slot_offsets):
            for pause in _SETTLE_SECONDS:  # A writer may be in the middle of this slot.
                if is_whole(self.file.read_slots()[number]):
                    break
                time.sleep(pause)
            else:
                yield (
                    f"manifest copy {number}, at byte {offset} of the file, does not match its "
                    "checksum; the other copy is in use, and the next commit repairs this one"
                )

    def advise(self, random: bool) -> None:
        """Say if a touch of a cold page should read that page alone, as it does at first."""
        self.file.advise(random)

    @property
    def file_bytes(self) -> int:
        return self.file.size

    @property
    def disk_bytes(self) -> int:
        return os.fstat(self.file.descriptor).st_blocks * 512

    @property
    def live_bytes(self) -> int:
        return self.file.bytes_of(live_rows(self.blocks, self.specs))

    @property
    def dead_bytes(self) -> int:
        return self.file.bytes_of(self.used) - self.live_bytes


def absolute(path: str | os.PathLike[str]) -> str:
    """A path that outlasts a change of directory, and still follows its symbolic links."""
    try:
        text = os.fsdecode(path)
    except TypeError:
        raise InputError(f"The path of an index must be text or a Path, not {path!r}") from None
    if not text or "\0" in text:
        raise InputError(f"{text!r} is not a path")
    if ".." in text.split(os.sep):  # Tidying `link/..` away would name another folder.
        return text if os.path.isabs(text) else os.path.join(os.getcwd(), text)
    return os.path.abspath(text)


def last_generation(path: str) -> int:
    """The generation of a file that is to be replaced, or 0 if it is not a readable index."""
    try:
        generation = generation_of(_newest_slot(path, MappedFile(path, only=MANIFEST)))
    except KdstoreError:
        return 0
    return generation if generation < MAX_GENERATION else 0


def _newest_slot(path: str, file: MappedFile) -> bytes:
    previous = None
    for _ in range(_SLOT_READS):
        slots = file.read_slots()
        if whole := [slot for slot in slots if is_whole(slot)]:
            return max(whole, key=generation_of)
        # A writer tears one slot at a time, so two torn slots that stay as they are mean damage.
        if slots == previous:
            break
        previous = slots
    raise CorruptIndexError(f"{path} is damaged: neither copy of its manifest matches its checksum")
