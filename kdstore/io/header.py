"""Find the table in the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kdstore.errors import InputError
from kdstore.io.cells import AMBIGUOUS, is_number_like
from kdstore.io.source import Options, positional_names, require_distinct

HEAD_ROWS = 200
"""How many rows are looked at."""


class Row(NamedTuple):
    line: int
    """The line on which the row ends, counted from 1."""
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Layout:
    names: list[str]
    lines_above: int
    """The lines above the data, the header included."""
    has_header: bool
    skipped: list[Row]
    """Titles and comments."""


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The most common number of cells, a tie going to the wider, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if row.filled)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def find_layout(head: Sequence[Row], label: str, options: Options) -> Layout:
    rows = [row for row in head if row.filled]
    if not rows:
        raise InputError(f"{label} is empty")
    width, _ = usual_width([row for row in rows if not _is_comment(row)] or rows)
    full = [row for row in rows if len(row.cells) == width]
    numeric = [
        axis
        for axis in range(width)
        if _mostly_numbers([row.cells[axis] for row in full[1:] or full])
    ]
    header = _find_header(rows, full, numeric, options)
    if header and options.header is None and not _is_header(header, full, numeric, label):
        header = None
    if header is None:
        # With no header to vouch for where the data starts, only comments are passed over.
        start = next((row for row in rows if not _is_comment(row)), rows[0])
        above = [row for row in rows if row.line < start.line]
        lines_above = above[-1].line if above else options.skip or 0
        return Layout(positional_names(width), lines_above, False, above)
    cells = [re.sub(r"^(# |//)\s*", "", header.cells[0]), *header.cells[1:]]
    names = [cell or name for cell, name in zip(cells, positional_names(len(cells)), strict=True)]
    require_distinct(names, f"{label}, line {header.line}")
    return Layout(names, header.line, True, [row for row in rows if row.line < header.line])


def find_decimal(rows: Sequence[Row]) -> str:
    """The decimal mark of most numbers."""
    marks = Counter(
        match[1]
        for row in rows
        for cell in row.cells
        if (match := re.fullmatch(r"[-+]?\d+([.,])\d+(?:[eE][-+]?\d+)?", cell))
        and not re.fullmatch(AMBIGUOUS, cell)
    )
    return "," if marks[","] > marks["."] else "."


def _find_header(
    rows: list[Row], full: list[Row], numeric: list[int], options: Options
) -> Row | None:
    """The only row that could be the header."""
    if options.header is False:
        return None
    if options.skip is not None or len(rows) == 1:
        return rows[0]
    if not numeric:
        return next((row for row in full if 2 * row.filled > len(row.cells)), full[0])

    def is_data(row: Row) -> bool:
        return 2 * sum(is_number_like(row.cells[axis]) for axis in numeric) > len(numeric)

    first_data = next(filter(is_data, full), full[min(1, len(full) - 1)])
    lines = {row.line for row in rows}
    # The row with the most names. Among equals, a blank line ends a title or a block of details.
    best = max(
        (row for row in full if row.line < first_data.line),
        key=lambda row: (len(set(row.cells) - {""}), row.line > 1 and row.line - 1 not in lines),
        default=first_data,
    )
    return rows[0] if options.header and best is first_data else best


def _is_header(row: Row, full: list[Row], numeric: list[int], label: str) -> bool:
    """Tell a header from a first row of data, or refuse to guess."""
    below = [other for other in full if other.line > row.line]
    if not numeric:
        repeats = sum(
            any(other.cells[axis] == cell for other in below)
            for axis, cell in enumerate(row.cells[: len(full[0].cells)])
            if cell
        )
        return 2 * repeats <= row.filled
    cells = [row.cells[axis] for axis in numeric if axis < len(row.cells) and row.cells[axis]]
    numbers = [cell for cell in cells if is_number_like(cell) or _is_not_finite(cell)]
    if len(numbers) == len(cells):
        # pandas numbers the columns of a frame that has no names.
        numbered = len(cells) > 1 and cells == [str(number) for number in range(len(cells))]
        if not numbered or not below or any(below[0].cells[axis].isdigit() for axis in numeric[1:]):
            return False
    elif not numbers or (len(cells) - len(numbers) > 1 and all(map(str.isdigit, numbers))):
        return True
    raise InputError(
        f"{label}, line {row.line}: cannot tell whether {', '.join(row.cells[:6])!r} is a header "
        "or data; give --header or --no-header"
    )


def _mostly_numbers(cells: list[str]) -> bool:
    numbers, filled = sum(map(is_number_like, cells)), sum(map(bool, cells))
    return numbers > 0 and 2 * numbers >= filled


def _is_not_finite(cell: str) -> bool:
    return cell.lstrip("+-") in ("nan", "NaN", "inf", "Inf", "Infinity")


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("#", "//")) and not any(map(is_number_like, row.cells[1:2]))
