"""Files that are a grid of text cells with, perhaps, a title and a header."""

from abc import abstractmethod
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property, partial, reduce
from itertools import islice
from typing import Any

import pyarrow.compute as pc

from kdstore.errors import InputError
from kdstore.io.arrays import Cells, text_array
from kdstore.io.cells import Notation, trimmed
from kdstore.io.header import HEAD_ROWS, Layout, Row, find_decimal, find_layout
from kdstore.io.source import Batch, Source, import_extra


class Grid(Source):
    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Yield the rows below the skipped lines one by one: slow, but it knows their lines."""

    @cached_property
    def head(self) -> list[Row]:
        return list(islice((row for row in self.rows() if row.filled), HEAD_ROWS))

    @cached_property
    def layout(self) -> Layout:
        layout = find_layout(self.head, self.label, self.options)
        if layout.skipped:
            self.notes.append(f"passed over the text down to line {layout.skipped[-1].line}")
        if not layout.has_header:
            self.notes.append("no header, so every row is data")
        return layout

    def batches(self, size: int) -> Iterator[Batch]:
        names = self.layout.names
        self.notation = Notation(
            self.options.decimal or find_decimal(self.head), self.options.thousands
        )
        yield {name: text_array([]) for name in names}
        for columns in self.blocks(size):
            columns = [trimmed(cells) for cells in columns]
            if all(cells.null_count for cells in columns):
                filled = reduce(pc.or_, (cells.is_valid() for cells in columns))
                columns = [cells.filter(filled) for cells in columns]
            yield dict(zip(names, columns, strict=True))

    def blocks(self, size: int) -> Iterator[list[Cells]]:
        """Yield the data as columns of cells, which may still hold spaces and empty rows."""
        rows = (row.cells for row in self.data_rows())
        while block := list(islice(rows, size // len(self.layout.names) + 1)):
            yield [text_array(cell or None for cell in cells) for cells in zip(*block, strict=True)]

    def data_rows(self) -> Iterator[Row]:
        width = len(self.layout.names)
        for row in self.rows():
            if row.line <= self.layout.lines_above or not row.filled:
                continue
            if len(row.cells) != width:
                raise InputError(
                    f"{self.label}, line {row.line}: {len(row.cells)} "
                    f"field{'s' * (len(row.cells) > 1)} where the table has {width}, starting "
                    f"with {row.cells[0][:40]!r}. Mend the line, or see --separator and --skip"
                )
            yield row

    def locate(self, row: int) -> str:
        return f"line {next(islice(self.data_rows(), row, None)).line}"


class Workbook(Grid):
    """One sheet of a spreadsheet."""

    @cached_property
    def _sheet(self) -> list[list[Any]]:
        calamine = import_extra("python_calamine", "xlsx")
        with calamine.CalamineWorkbook.from_path(self.path) as book:
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            wanted = [name for name in book.sheet_names if name == self.options.dataset]
            sheets: dict[str, list[list[Any]]] = {
                name: rows
                for name in wanted or book.sheet_names
                if (rows := load(name).to_python(skip_empty_area=False))
            }
        # A sheet of notes has one column.
        tables = [name for name, rows in sheets.items() if any(map(_has_several_cells, rows))]
        name = self.choose_dataset(tables or list(sheets), "sheet")
        if len(sheets) > 1:
            self.notes.append(f"read the sheet {name!r}, the only one with a table")
        return sheets[name]

    def rows(self) -> Iterator[Row]:
        for line, values in islice(enumerate(self._sheet, 1), self.options.skip, None):
            yield Row(line, [_as_typed(value) for value in values])


def _has_several_cells(row: list[Any]) -> bool:
    return len(row) - row.count("") > 1


def _as_typed(value: object) -> str:
    """A cell as it would be saved to CSV. A sheet holds 12 as 12.0."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return value.isoformat(" ") if isinstance(value, datetime) else str(value).strip()
