"""Read several files as one table whose column types never change."""

import codecs
import os
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from kdstore.errors import InputError, KdstoreError
from kdstore.index.bulk import parse_memory
from kdstore.io.arrays import Table, to_arrow, to_numpy
from kdstore.io.cells import (
    AMBIGUOUS,
    TEXT,
    THOUSANDS,
    Profile,
    first_stray,
    is_number_like,
    parse_numbers,
)
from kdstore.io.formats import open_sources
from kdstore.io.source import Batch, Options, Source, listing, positional_names
from kdstore.io.totals import Totals

PathLike = str | os.PathLike[str]
Progress = Callable[[str, float | None], None]

_SAMPLE_VALUES = 100_000
_MOST_VALUES = 4_000_000


class _Piece(NamedTuple):
    source: Source
    first_row: int
    batch: Batch

    @property
    def rows(self) -> int:
        return len(next(iter(self.batch.values())))

    def refuse(self, row: int, problem: str) -> NoReturn:
        place = self.source.locate(self.first_row + row)
        raise InputError(f"{self.source.label}, {place}: {problem}")


class Reader(Iterator[Table]):
    """An iterator of tables, each a dict of NumPy columns. `kdstore.io.read` makes one.

    A first pass settles the types. What it converts is kept while that fits in a quarter of the
    memory budget, so that only large text files are parsed twice.
    """

    def __init__(
        self, sources: list[Source], text: Sequence[str], memory: int, progress: Progress | None
    ) -> None:
        self.sources = sources
        self.profiles: dict[str, Profile] = {}
        self.sample: Batch = {}
        """The first rows, from which to guess what the columns are for."""
        self.rows: int | None = 0
        """How many rows there are, if the first pass saw them all."""
        self.spare_memory = memory - min(memory // 4, 32 * _MOST_VALUES)
        """What is left of the budget for whoever takes the tables."""
        self._batch_values = min(memory // 512 + 1, _MOST_VALUES)
        self._counts: dict[Source, int] = {}
        self._kept: deque[_Piece] | None = deque()
        self._survey(memory // 4, progress)
        pa.default_memory_pool().release_unused()
        self.text = {self.find(name) for name in text}
        self._tables: Iterator[Table] | None = None

    @property
    def label(self) -> str:
        return listing([source.label for source in self.sources], most=1)

    @property
    def names(self) -> list[str]:
        """The columns, less those with neither a name nor a value, as a last separator leaves."""
        return [
            name
            for name, profile in self.profiles.items()
            if profile.filled or not re.fullmatch(r"column\d+", name)
        ]

    @property
    def named(self) -> bool:
        return self.names != positional_names(len(self.names))

    @property
    def types(self) -> dict[str, np.dtype[Any]]:
        return {
            name: TEXT if name in self.text else self.profiles[name].dtype for name in self.names
        }

    @property
    def notes(self) -> list[str]:
        """What was guessed about the files, for a person to check."""
        return [f"{source.label}: {note}" for source in self.sources for note in source.notes]

    def match(self, name: str) -> str | None:
        """The column with this name or, failing that, the only one in another letter case."""
        if name in self.profiles:
            return name
        similar = [other for other in self.profiles if _folded(other) == _folded(name)]
        return similar[0] if len(similar) == 1 else None

    def find(self, name: str) -> str:
        if (found := self.match(name)) is None:
            raise InputError(f"{self.label} has no column {name!r}; it has {listing(self.names)}")
        return found

    def spoilt(self, names: Iterable[str]) -> list[str]:
        """Those of the columns that hold numbers and a stray word, and were not said to be text."""
        return [name for name in names if self.profiles[name].spoilt and name not in self.text]

    def __next__(self) -> Table:
        if self._tables is None:
            self._tables = self.tables(self.names, numbers=self.spoilt(self.names))
        return next(self._tables)

    def tables(
        self,
        names: Iterable[str],
        *,
        numbers: Collection[str] = (),
        text: Collection[str] = (),
        complete: Collection[str] = (),
    ) -> Iterator[Table]:
        """Yield the named columns, insisting that some are numbers, text or never missing."""
        types = self.types
        wanted = {name: TEXT if name in text else types[name] for name in names}
        wanted |= {name: self._number_type(name) for name in numbers}
        kept, self._kept = self._kept, None
        if any(dtype == TEXT and self.profiles[name].parsed for name, dtype in wanted.items()):
            kept = None
        empty = True
        for piece in (
            self._pieces(wanted) if kept is None else (kept.popleft() for _ in range(len(kept)))
        ):
            if piece.rows:
                empty = False
                table = {name: _convert(piece, name, dtype) for name, dtype in wanted.items()}
                _require_values(piece, {name: table[name] for name in complete})
                yield table
        if empty:
            yield {name: np.empty(0, dtype) for name, dtype in wanted.items()}

    @contextmanager
    def naming_lines(self, first_row: int = 0) -> Iterator[None]:
        """Where an index refuses "row 7" of the tables from `first_row` on, name its line."""
        try:
            yield
        except InputError as error:
            named = re.search(r"\b(?:query )?row (\d+)", message := str(error))
            if named and not message.startswith(tuple(one.label for one in self.sources)):
                row = first_row + int(named[1])
                for source, count in self._counts.items():
                    if row < count:
                        place = f"{source.locate(row)} of {source.label}"
                        error.args = (message.replace(named[0], place, 1),)
                        break
                    row -= count
            raise

    def _number_type(self, name: str) -> np.dtype[Any]:
        profile = self.profiles[name]
        if profile.dtype != TEXT:
            return profile.dtype
        return np.dtype(np.int64 if profile.only_digits and not profile.parsed else np.float64)

    def _pieces(self, wanted: Collection[str]) -> Iterator[_Piece]:
        def is_wanted(name: str) -> bool:
            # A LAS field with several values is known by other names: name_1, name_2...
            return (known := self.match(name)) is None or known in wanted

        for source in self.sources:
            source.is_wanted = is_wanted
            yield from self._pieces_of(source, self._batch_values)

    def _pieces_of(self, source: Source, size: int) -> Iterator[_Piece]:
        row = 0
        try:
            for batch in source.batches(size):
                piece = _Piece(source, row, self._under_known_names(batch))
                self._counts[source] = row = row + piece.rows
                yield piece
        except (KdstoreError, MemoryError):
            raise
        except Exception as error:  # each format's library has its own ways to fail
            raise InputError(f"{source.label} cannot be read: {error}") from error

    def _under_known_names(self, batch: Batch) -> Batch:
        renamed = {self.match(name.strip()) or name.strip(): batch[name] for name in batch}
        return renamed if len(renamed) == len(batch) else batch

    def _survey(self, budget: int, progress: Progress | None) -> None:
        for done, source in enumerate(self.sources):
            totals = Totals()
            size = _SAMPLE_VALUES if source.uniform else self._batch_values
            for piece in self._pieces_of(source, size):
                if progress:
                    progress("reading", done / len(self.sources) if done else None)
                for name, column in piece.batch.items():
                    profile = self.profiles.setdefault(name, Profile())
                    is_text = source.declares_text(name)
                    piece.batch[name] = profile.observe(column, source.notation, is_text)
                    budget -= piece.batch[name].nbytes
                if piece.rows and not self.sample:
                    self.sample = piece.batch
                if budget < 0 or source.uniform:
                    self._kept = None
                if source.uniform:
                    self.rows = None
                    break
                if self.rows is not None:
                    self.rows += piece.rows
                totals.add(piece.batch, piece.rows)
                if self._kept is not None:
                    self._kept.append(piece)
            if totals.are_in_last_row():
                place = f"{source.label}, {source.locate(totals.rows - 1)}"
                raise InputError(f"{place}: this is a row of totals, not a point; remove it")
        if not self.names:
            raise InputError(f"{self.label} is empty")


def _convert(piece: _Piece, name: str, dtype: np.dtype[Any]) -> Any:
    column, notation = piece.batch.get(name), piece.source.notation
    if column is None or (not isinstance(column, np.ndarray) and column.null_count == len(column)):
        return np.ma.masked_array(np.full(piece.rows, None if dtype == TEXT else 0, dtype), True)
    if isinstance(column, np.ndarray):
        if dtype == TEXT:
            return to_numpy(to_arrow(column).cast(pa.string()))
        return column.astype(dtype, copy=False)
    if dtype == TEXT:
        return to_numpy(column)
    numbers = parse_numbers(column, notation)
    if numbers is None and dtype.kind == "b":
        return to_numpy(column.cast(pa.bool_()))
    if numbers is None:
        row = first_stray(column, notation)
        cell = column[row].as_py()
        advice = f"Mend it, or give --text {name} if the column is text"
        if ambiguous := re.fullmatch(AMBIGUOUS, cell):
            advice = f"Give --decimal {ambiguous[1]} or --thousands {ambiguous[1]}"
        elif is_number_like(cell):
            advice = f"Write plain digits, or give --decimal, --thousands or --text {name}"
        piece.refuse(row, f"{cell[:60]!r} in column {name!r} is not a number. {advice}")
    return numbers.astype(dtype, copy=False) if np.can_cast(numbers.dtype, dtype) else numbers


def _require_values(piece: _Piece, table: Table) -> None:
    for name, column in table.items():
        if name not in piece.batch:
            piece.refuse(0, f"there is no column {name!r}")
        if np.ma.is_masked(column):
            piece.refuse(int(np.ma.getmask(column).argmax()), f"column {name!r} has no value")
        if column.dtype.kind == "f" and not (finite := np.isfinite(column)).all():
            row = int(finite.argmin())
            piece.refuse(row, f"column {name!r} is {column[row]}, not a finite number")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def read(
    paths: PathLike | Iterable[PathLike],
    *,
    text: Sequence[str] = (),
    format: str | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    dataset: str | None = None,
    memory: int | str = "2GB",
    progress: Progress | None = None,
) -> Reader:
    """Read files of points as an iterator of tables, ready for `kdstore.build` or `Index.add`.

    The separator, the decimal mark, the header and the lines above it are found out if not given.

    Args:
        paths: a file, a folder of files, "-" for standard input, or several of these.
        text: columns to keep as written, even if they hold numbers.
        format: an extension such as "csv", where the file's own does not tell.
        encoding: of a text file.
        separator: the character between fields; " " stands for any run of white space.
        decimal: "." or ",".
        thousands: the mark between thousands, if there is one: ",", ".", "'" or " ".
        header: whether the first row holds names.
        skip: the number of lines above the table.
        dataset: the sheet of a workbook or the dataset of an HDF5 file, if it has several.
        memory: the budget of the whole job, of which reading takes a quarter.
        progress: called as `progress("reading", share)` while types are settled.
    """
    try:
        encoding = codecs.lookup(encoding).name
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}") from error
    if separator is not None and (len(separator) != 1 or not separator.isascii()):
        raise InputError(f"the separator must be one ASCII character, not {separator!r}")
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    if thousands is not None and (thousands not in THOUSANDS or thousands == decimal):
        raise InputError(f"the mark between thousands cannot be {thousands!r}")
    decimal = decimal or {",": ".", ".": ","}.get(thousands or "")
    options = Options(format, encoding, separator, decimal, thousands, header, skip, dataset)
    budget = parse_memory(memory)
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not (sources := list(open_sources(map(Path, several), options))):
        raise InputError("there are no files to read")
    return Reader(sources, [text] if isinstance(text, str) else text, budget, progress)
