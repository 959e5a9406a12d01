"""Decide which columns of text are numbers, and convert them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kdstore.io.arrays import Cells, Column, text_array, text_bytes, text_scalar, to_numpy

TEXT = np.dtype(object)

NUMBER_LIKE = r"^[-+−(]?[$€£]?[.,]?\d[\d.,'’ \xa0]*([eE][-+]?\d+)?([-)%°]| \S{1,4})?$"  # noqa: RUF001
"""A number in any spelling, ours or not: 1,234.5, (12), 48.8° or 3 kg."""

_MISSING_MARKS = text_array(["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "?"])
_PROBE = 64  # a cast that fails is slow, so a few cells go first


def is_number_like(cell: str) -> bool:
    return bool(re.match(NUMBER_LIKE, cell))


def trimmed(cells: Cells) -> Cells:
    """The cells without the spaces around them, null where nothing is left."""
    data, _ = text_bytes(cells)
    if data.view(np.int8).min(initial=127) > ord(" "):  # all visible ASCII: nothing to trim
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    return _without(cells, pc.equal(cells, text_scalar("")))


def parse_numbers(cells: Cells, decimal: str) -> Column | None:
    """The cells as int64 or float64, or None if one of them is not a number."""
    if decimal == ",":
        # A point may then stand between thousands, so it must not pass as a decimal mark.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    numbers = _cast_numbers(cells)
    return _cast_numbers(_without_marks(cells)) if numbers is None else numbers


def first_stray(cells: Cells, decimal: str) -> int:
    """The position of the first cell that `parse_numbers` refuses."""
    good, bad = 0, len(cells)
    while bad - good > 1:
        middle = (good + bad) // 2
        if parse_numbers(cells[good:middle], decimal) is None:
            bad = middle
        else:
            good = middle
    return good


@dataclass
class Profile:
    """What the values of one column, seen so far, say about its type."""

    widest: np.dtype[Any] | None = None
    values: int = 0
    number_like: int = 0
    only_digits: bool = True
    stray: str | None = None
    """The first value that is not a number."""
    parsed: bool = False
    """Whether `observe` has replaced some cells by numbers, which forgets their spelling."""
    filled: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return TEXT if self.widest is None else self.widest

    @property
    def mostly_numbers(self) -> bool:
        return 0 < self.values <= 2 * self.number_like

    @property
    def spoilt(self) -> bool:
        """Whether this is a column of numbers with a stray word in it."""
        return self.mostly_numbers and self.stray is not None

    def observe(self, column: Column | Cells, decimal: str, is_text: bool) -> Column | Cells:
        """Take in a batch of values; return them converted, if they are numbers or booleans."""
        if isinstance(column, np.ndarray):
            self._widen(column)
            return column
        self.filled |= column.null_count < len(column)
        numbers = parse_numbers(column, decimal)
        if numbers is not None and not np.ma.count(numbers):
            return column
        if not is_text and self.widest is not TEXT:
            values = _cast(column, pa.bool_()) if numbers is None else numbers
            if values is not None and (numbers is None or not _are_codes(column, numbers)):
                self._widen(values)
                self.parsed = True
                return values
        self.widest = TEXT
        present = _without_marks(column).drop_null()
        self.values += len(present)
        self.number_like += pc.match_substring_regex(present, NUMBER_LIKE).true_count
        self.only_digits = self.only_digits and not pc.utf8_is_digit(present).false_count
        if numbers is None and self.stray is None:
            self.stray = column[first_stray(column, decimal)].as_py()
        return column

    def _widen(self, values: Column) -> None:
        self.filled = True
        self.values += len(values)
        self.number_like += 0 if values.dtype == bool else len(values)
        if self.widest is None:
            self.widest = values.dtype
        elif (self.widest.kind == "b") != (values.dtype.kind == "b"):
            self.widest = TEXT
        else:
            self.widest = np.result_type(self.widest, values.dtype)


def _cast(cells: Cells, target: Any) -> Column | None:
    try:
        cells[:_PROBE].cast(target)
        return to_numpy(cells.cast(target))
    except pa.ArrowInvalid:
        return None


def _cast_numbers(cells: Cells) -> Column | None:
    integers = _cast(cells, pa.int64())
    if integers is None:
        return _cast(cells, pa.float64())
    hexadecimal = (text_bytes(cells)[0] | 0x20) == ord("x")  # Arrow would read 0x10 as 16
    return None if hexadecimal.any() else integers


def _are_codes(cells: Cells, numbers: Column) -> bool:
    """Whether numbers would lose something: a postcode's 0, a phone number's +, a last digit."""
    data, offsets = text_bytes(cells)
    starts = offsets[:-1][np.diff(offsets) > 1]
    first, second = data[starts], data[starts + 1]
    if ((first == ord("0")) & (second >= ord("0")) & (second <= ord("9"))).any():
        return True
    if numbers.dtype.kind != "f" or not ((first == ord("+")).any() or abs(numbers).max() >= 2**53):
        return False
    return bool(pc.match_substring_regex(cells, r"^(\+\d{6,}|-?\d{16,})$").true_count)


def _without_marks(cells: Cells) -> Cells:
    return _without(cells, pc.is_in(cells, _MISSING_MARKS))


def _without(cells: Cells, unwanted: Any) -> Cells:
    return pc.if_else(unwanted, text_scalar(None), cells) if unwanted.true_count else cells
