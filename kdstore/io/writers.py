"""Write tables as CSV, JSON, Parquet or an aligned table, a batch at a time."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kdstore.errors import InputError
from kdstore.io.arrays import Cells, Column, Table, text_array, text_bytes, text_scalar, to_arrow
from kdstore.io.formats import extension
from kdstore.io.text import COMPRESSIONS
from kdstore.native.threads import in_order, worker_count
from kdstore.terminal import aligned, printable, readable

FILE_FORMATS = ("csv", "tsv", "json", "jsonl", "parquet")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ALIGNED_ROWS = 1000
_MOST_THREADS = 4  # each holds a table
# Text without any of these is written as it is in every format.
_SPECIAL = r'[\x00-\x1f\x7f-\xa0\x{2028}-\x{2069}",;\\]|^[-=+@ ]| $|^$'


def write(
    tables: Iterable[Table],
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    raw: bool = False,
    workers: int | None = None,
) -> None:
    """Write tables with the same columns to one file, which appears whole or not at all.

    The format is that of the extension unless given. CSV and TSV put ' before text that a
    spreadsheet would run as a formula, unless `raw`.
    """
    path = Path(path)
    format = format or extension(path)
    if format not in (*FILE_FORMATS, "table"):
        raise InputError(f"{path}: the extension must be one of .{', .'.join(FILE_FORMATS)}")
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as stream:
            return write_stream(tables, stream, format, raw=raw, workers=workers)
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    compression, path = COMPRESSIONS.get(path.suffix.lower()), path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with pa.output_stream(pa.OSFile(os.fsencode(draft), "w"), compression) as stream:
            write_stream(tables, stream, format, raw=raw, workers=workers)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_stream(
    tables: Iterable[Table],
    stream: BinaryIO,
    format: str,
    *,
    raw: bool = False,
    workers: int | None = None,
) -> None:
    """Write at least one table, perhaps of no rows, to an open binary stream."""
    tables = iter(tables)
    if (first := next(tables, None)) is None:  # an early error leaves no half-written output
        raise InputError("there is no table to write; for no rows, give one of empty columns")
    tables = chain([first], tables)

    def on_threads(spell: Callable[[Table], memoryview]) -> Iterator[Any]:
        tasks = (partial(spell, table) for table in tables)
        return in_order(tasks, min(worker_count(workers), _MOST_THREADS))

    if format == "parquet":
        return _write_parquet(first, tables, stream)
    if format == "table":
        chunks = _table_chunks(tables)
    elif format == "json":
        chunks = _json_array(on_threads(partial(_json_lines, ",\n", "")))
    elif format == "jsonl":
        chunks = on_threads(partial(_json_lines, "", "\n"))
    else:
        separator = "\t" if format == "tsv" else ","
        field = partial(_csv_field, separator, raw, stream.isatty())
        header = separator.join(map(field, first)) + "\n"
        lines = on_threads(partial(_csv_lines, separator, field))
        chunks = chain([header.encode()], lines)
    for chunk in chunks:
        stream.write(chunk)


def _write_parquet(first: Table, tables: Iterator[Table], stream: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    def as_arrow(table: Table) -> Any:
        return pa.table({name: to_arrow(column) for name, column in table.items()})

    with ParquetWriter(stream, as_arrow(first).schema) as writer:
        for table in tables:
            writer.write_table(as_arrow(table))


def _table_chunks(tables: Iterator[Table]) -> Iterator[Any]:
    for number, table in enumerate(tables):
        numeric = [column.dtype.kind in "iuf" for column in table.values()]
        for start in range(0, len(next(iter(table.values()))) or number == 0, _ALIGNED_ROWS):
            columns = [column[start : start + _ALIGNED_ROWS].tolist() for column in table.values()]
            rows = [list(map(readable, row)) for row in zip(*columns, strict=True)]
            gap = "\n" if number or start else ""
            yield (gap + aligned([list(table), *rows], numeric) + "\n").encode()


def _csv_field(separator: str, raw: bool, terminal: bool, text: str) -> str:
    if not raw and text.startswith(_FORMULA_STARTS):
        text = "'" + text
    if terminal:
        text = printable(text)
    # Spreadsheets in some locales split at semicolons, which could start a formula mid-text.
    if separator in text or re.search(r'["\r\n;]|^\s|\s$|^$', text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _csv_lines(separator: str, field: Callable[[str], str], table: Table) -> memoryview:
    columns = [_spelled(column, field, quote="", missing="") for column in table.values()]
    return _lines(["", *[separator] * (len(columns) - 1)], columns, "\n")


def _json_lines(before: str, after: str, table: Table) -> memoryview:
    # JSON has no infinity.
    finite = (np.ma.masked_invalid(c) if c.dtype.kind == "f" else c for c in table.values())
    columns = [_spelled(column, json.dumps, quote='"', missing="null") for column in finite]
    keys = [f", {json.dumps(name)}: " for name in table]
    return _lines([before + "{" + keys[0][2:], *keys[1:]], columns, "}" + after)


def _json_array(records: Iterator[Any]) -> Iterator[Any]:
    yield b"["
    chunks = filter(len, records)
    yield next(chunks, b",")[1:]
    yield from chunks
    yield b"\n]\n"


def _spelled(column: Column, escape: Callable[[str], str], quote: str, missing: str) -> Cells:
    """Plain text goes between `quote`s, and `escape` spells the rest."""
    if column.dtype.kind == "f":
        column = column.astype(np.float64, copy=False)  # so that it reads back as the same number
    array = to_arrow(column)
    if pa.types.is_string(array.type):
        coded, mark = array.dictionary_encode(), text_scalar(quote)
        special = pc.match_substring_regex(words := coded.dictionary, _SPECIAL)
        escaped = text_array(map(escape, words.filter(special).to_pylist()))
        plain = pc.binary_join_element_wise(mark, words, mark, text_scalar(""))
        cells = pc.replace_with_mask(plain, special, escaped).take(coded.indices)
    else:
        cells = array.cast(pa.string())
    return pc.coalesce(cells, text_scalar(missing)) if cells.null_count else cells


def _lines(prefixes: list[str], columns: list[Cells], end: str) -> memoryview:
    """The bytes of one line per row: each column's cell after its prefix, then `end`."""
    parts = chain.from_iterable(zip(map(text_scalar, prefixes), columns, strict=True))
    lines = pc.binary_join_element_wise(*parts, text_scalar(end), text_scalar(""))
    return text_bytes(lines)[0].data
