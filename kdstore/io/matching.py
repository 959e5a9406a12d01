"""Match the columns of a file to those of an existing index."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from kdstore.errors import InputError
from kdstore.io.arrays import Table
from kdstore.io.cells import TEXT
from kdstore.io.reader import Reader
from kdstore.io.roles import latitude_longitude, xyz
from kdstore.io.source import listing, positional_names

if TYPE_CHECKING:
    from kdstore.index import Index


def axis_names(index: "Index") -> list[str]:
    return list(index.names or positional_names(index.dims))


class Match:
    """A file's column for each axis of an index, and for its ids."""

    def __init__(
        self,
        reader: Reader,
        index: "Index",
        coordinates: Sequence[str] | None = None,
        id: str | None = None,
    ) -> None:
        self.reader, self.index = reader, index
        self.axes = axis_names(index)
        self.id_name = reader.find(id) if id else reader.match(index.id_name or "")
        chosen = list(map(reader.find, coordinates)) if coordinates else self._guess()
        if len(chosen) != index.dims:
            raise InputError(
                f"{reader.label} gives {len(chosen)} coordinates and the index has {index.dims}. "
                f"Name {index.dims} of {listing(reader.names)} in --coords"
            )
        self._columns = dict(zip(self.axes, chosen, strict=True))

    def queries(
        self, others: Sequence[str] = (), target: str | None = None
    ) -> Iterator[tuple[Table, Table]]:
        """Yield batches of points under the index's names, each with some other columns.

        If the file has the stored column `target`, it is read as the index holds it.
        """
        stored = [target] if target and self.reader.match(target) else []
        for table in self._tables(stored, [], others):
            points = {axis: table[column] for axis, column in self._columns.items()}
            yield points, {name: table[name] for name in others}

    def additions(self, stored: Sequence[str]) -> Iterator[Table]:
        """Yield tables for `Index.add`: the coordinates, these stored columns and any ids."""
        ids = [self.id_name] if self.id_name else []
        columns = self._columns | {name: self.reader.find(name) for name in [*stored, *ids]}
        for table in self._tables(stored, ids):
            yield {name: table[column] for name, column in columns.items()}

    def unused(self, stored: Sequence[str]) -> list[str]:
        used = {*self._columns.values(), *map(self.reader.find, stored), self.id_name}
        return [name for name in self.reader.names if name not in used]

    def _tables(
        self, stored: Sequence[str], ids: Sequence[str], others: Sequence[str] = ()
    ) -> Iterator[Table]:
        """Read each column as the index holds it: 1234 is text if 01234 was."""
        coordinates = list(self._columns.values())
        is_text = {self.reader.find(name): self.index.columns[name] == TEXT for name in stored}
        is_text |= dict(zip(coordinates, self.index.nominal, strict=True))
        is_text |= dict.fromkeys(ids, False)
        return self.reader.tables(
            [*is_text, *others],
            numbers=[column for column, text in is_text.items() if not text],
            text=[column for column, text in is_text.items() if text],
            complete=[*coordinates, *ids],
        )

    def _guess(self) -> list[str]:
        reader, axes = self.reader, self.axes
        others = {self.id_name, *map(reader.match, self.index.columns)}
        free = [name for name in reader.names if name not in others]
        found = [name for name in map(reader.match, axes) if name in reader.names]
        if len(found) == len(axes):
            # Positional names match any table that is wide enough, so its width has to fit too.
            return found if reader.named or self.index.names else free
        ours, theirs = latitude_longitude(axes), latitude_longitude(free)
        if theirs and self.index.metric == "haversine":
            return theirs
        if ours and theirs and len(axes) == 2:
            return [theirs[ours.index(axis)] for axis in axes]
        if not reader.named or all(re.fullmatch(r"column\d+", axis) for axis in axes):
            return free if len(free) == len(axes) else xyz(free) or free
        missing = [axis for axis in axes if reader.match(axis) not in found]
        raise InputError(
            f"{reader.label} has no column {listing(missing)}; it has {listing(reader.names)}. "
            f"Give --coords to name its columns for the index's {listing(axes)}"
        )
