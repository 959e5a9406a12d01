"""CSV, TSV, XYZ and JSON: text files, compressed or not."""

import csv
import io
import json
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kdstore.errors import InputError
from kdstore.io.arrays import Cells, prefetched, text_array, text_bytes
from kdstore.io.cells import trimmed
from kdstore.io.grid import Grid
from kdstore.io.header import HEAD_ROWS, Layout, Row, usual_width
from kdstore.io.source import Batch, Options, Source

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

_SEPARATORS = "\t;|,"  # a tie goes to the first, as commas may be decimal marks
_NO_SEPARATOR = "\x1f"
_BLOCK_BYTES = 1 << 20

csv.field_size_limit(_BLOCK_BYTES)


def open_bytes(path: Path) -> Any:
    return pa.input_stream(pa.OSFile(os.fsencode(path)), COMPRESSIONS.get(path.suffix.lower()))


def read_lines(source: Source) -> Iterator[str]:
    encoding, number = source.options.encoding, 1
    with io.TextIOWrapper(open_bytes(source.path), encoding, "surrogateescape", "") as stream:
        try:
            for line in stream:
                line.encode()  # fails on the bytes that did not decode, now that the line is known
                yield line.removeprefix("\ufeff") if number == 1 else line
                number += 1
        except UnicodeError as error:
            raise InputError(
                f"{source.label}, line {number}: not {encoding} text. Name its encoding, such as "
                "--encoding cp1252 (Western Windows) or --encoding utf-16 (Excel's Unicode text)"
            ) from error


class Delimited(Grid):
    """Arrow parses the data. The csv module reads the first rows, and finds the line of a fault."""

    _strict = False

    @cached_property
    def _sample(self) -> list[str]:
        skip = self.options.skip or 0
        return list(islice(read_lines(self), skip, skip + HEAD_ROWS))

    @cached_property
    def separator(self) -> str:
        """The separator that gives the most rows of one width; a space stands for any run."""
        if self.options.separator:
            return self.options.separator
        for candidates in (_SEPARATORS, " "):
            shapes = {one: usual_width(list(self._split(self._sample, one))) for one in candidates}
            if splitting := [one for one in candidates if shapes[one][0] > 1]:
                return max(splitting, key=lambda one: shapes[one][1])
        return _NO_SEPARATOR

    def rows(self) -> Iterator[Row]:
        return self._split(islice(read_lines(self), self.options.skip, None), self.separator)

    def _split(self, lines: Iterable[str], separator: str) -> Iterator[Row]:
        skip = done = self.options.skip or 0
        if separator == " ":
            # A comment's mark is not a field of its own.
            lines = (re.sub(r"^#\s*", "//", line.strip()).replace("\t", " ") for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=self._strict)
        try:
            for cells in reader:
                done = skip + reader.line_num
                yield Row(done, [cell.strip() for cell in cells])
        except csv.Error as error:
            raise InputError(
                f"{self.label}, line {done + 1}: a quotation mark is not closed ({error})"
            ) from error

    def blocks(self, size: int) -> Iterator[list[Cells]]:
        # Arrow honours a quotation mark only right after a single separator.
        loose_quotes = '"' if self.separator == " " else f'{self.separator} "'
        no_data = self.head[-1].line <= self.layout.lines_above
        if no_data or any(loose_quotes in line for line in self._sample):
            blocks = super().blocks(size)
        else:
            blocks = prefetched(self._arrow_blocks(size))
        try:
            for columns in blocks:
                # An open quotation mark swallows the rows below it, and shows as a line break.
                if not self._strict and any(map(_has_line_break, columns)):
                    self._check_every_row()
                yield columns
        except (pa.ArrowInvalid, UnicodeError):
            self._check_every_row()
            raise

    def _check_every_row(self) -> None:
        self._strict = True
        deque(self.data_rows(), maxlen=0)

    def _arrow_blocks(self, size: int) -> Iterator[list[Cells]]:
        spaced = self.separator == " "
        names = ["line"] if spaced else self.layout.names
        blank = re.compile(f'[\\s"{re.escape(self.separator)}]*')
        reading = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=self.layout.lines_above,
            encoding=self.options.encoding,
            # Arrow reads some 32 blocks ahead.
            block_size=max(min(size // 2, _BLOCK_BYTES), 1 << 16, 4 * max(map(len, self._sample))),
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=_NO_SEPARATOR if spaced else self.separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip" if blank.fullmatch(row.text) else "error",
        )
        as_text = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        for block in pyarrow.csv.open_csv(open_bytes(self.path), reading, parsing, as_text):
            yield self._split_at_spaces(block[0]) if spaced else block.columns

    def _split_at_spaces(self, lines: Cells) -> list[Cells]:
        width = len(self.layout.names)
        fields = pc.ascii_split_whitespace(trimmed(lines).drop_null())
        cells = fields.cast(pa.list_(pa.string(), width)).flatten()  # fails on another width
        return [cells[axis::width] for axis in range(width)]


class Xyz(Delimited):
    """A point cloud as text. Its first columns are x, y and z unless a header says otherwise."""

    @cached_property
    def layout(self) -> Layout:
        found = super().layout
        names = [*"xyz", *found.names[3:]][: len(found.names)]
        return found if found.has_header else replace(found, names=names)


class JsonRecords(Source):
    """JSON Lines, or one JSON array of records."""

    def __init__(self, path: Path, label: str, options: Options) -> None:
        super().__init__(path, label, options)
        self._types: defaultdict[str, set[type]] = defaultdict(set)

    def declares_text(self, name: str) -> bool:
        return str in self._types[name] and not self._types[name] & {int, float}

    def batches(self, size: int) -> Iterator[Batch]:
        records = (record for _, record in self._records())
        for first in records:
            block = [first, *islice(records, size // (8 * len(first) + 8))]
            names = dict.fromkeys(chain.from_iterable(block))
            yield {name: self._cells(name, [one.get(name) for one in block]) for name in names}

    def locate(self, row: int) -> str:
        return next(islice(self._records(), row, None))[0]

    def _cells(self, name: str, values: list[Any]) -> Cells:
        self._types[name].update(map(type, values))
        return text_array(map(_as_cell, values))

    def _records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for place, record in self._values():
            if not isinstance(record, dict) or not record:
                raise InputError(f'{self.label}, {place}: expected a record like {{"x": 1}}')
            yield place, record

    def _values(self) -> Iterator[tuple[str, Any]]:
        lines = ((number, line) for number, line in enumerate(read_lines(self), 1) if line.strip())
        for count, (number, line) in enumerate(lines):
            if count == 0 and re.match(r"\s*\[\s*(\{|\]|$)", line):
                records = self._decode("".join(read_lines(self)), 1)
                yield from ((f"record {at}", record) for at, record in enumerate(records, 1))
                return
            yield f"line {number}", self._decode(line.rstrip(), number)

    def _decode(self, text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{self.label}, line {line + error.lineno - 1}: not valid JSON ({error.msg})"
            ) from error


def _has_line_break(cells: Cells) -> bool:
    data, _ = text_bytes(cells)
    return bool(data.min(initial=255) <= ord("\r") and ((data == 10) | (data == 13)).any())


def _as_cell(value: Any) -> str | None:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False)
    return None if value is None else str(value)
