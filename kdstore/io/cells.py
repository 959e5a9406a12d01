"""Decide which columns of text are numbers, and convert them."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kdstore.io.arrays import Cells, Column, text_array, text_bytes, text_scalar, to_numpy

TEXT = np.dtype(object)

NUMBER_LIKE = r"^[-+−(]?[$€£]?[.,]?\d[\d.,'’ \xa0]*([eE][-+]?\d+)?([-)%°]| \S{1,4})?$"  # noqa: RUF001
"""A number in any spelling, ours or not: 1,234.5, (12), 48.8° or 3 kg."""

AMBIGUOUS = r"[-+]?[1-9]\d{0,2}([.,])\d{3}"
"""1,234 or 1.234: the mark could come before decimals or after thousands."""

THOUSANDS = {",": ",", ".": r"\.", "'": "['’]", " ": "[ \xa0\u202f]"}  # noqa: RUF001
"""Each mark between thousands, and the pattern of the ways to type it."""

# Plain, or with any mark between thousands.
_NUMBER = (
    rf"^[-+−]?(\d*|\d{{1,3}}(({'|'.join(THOUSANDS.values())})\d{{3}})+)[.,]?\d*([eE][-+]?\d+)?$"
)
_CODE = r"^(0\d|\+\d{6,}$|-?\d{16,}$)"
_MISSING_MARKS = text_array(["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "?"])
_PROBE = 64  # a cast that fails is slow, so a few cells go first


class Notation(NamedTuple):
    """How a file writes its numbers."""

    decimal: str
    thousands: str | None


def is_number_like(cell: str) -> bool:
    return bool(re.match(NUMBER_LIKE, cell))


def trimmed(cells: Cells) -> Cells:
    """The cells without the spaces around them, null where nothing is left."""
    data, _ = text_bytes(cells)
    if data.view(np.int8).min(initial=127) > ord(" "):  # all visible ASCII: nothing to trim
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    return _without(cells, pc.equal(cells, text_scalar("")))


def parse_numbers(cells: Cells, notation: Notation) -> Column | None:
    """The cells as int64 or float64, or None if one of them is not a number."""
    if notation.thousands:
        mark = THOUSANDS[notation.thousands]
        grouped = rf"^[-+−]?\d{{1,3}}({mark}\d{{3}})+(\{notation.decimal}\d*)?$"
        plain = pc.replace_substring_regex(cells, mark, "")
        cells = pc.if_else(pc.match_substring_regex(cells, grouped), plain, cells)
    if notation.decimal == ",":
        # A point may then stand between thousands, so it must not pass as a decimal mark.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    if (numbers := _cast_numbers(cells)) is not None:
        return numbers
    return _cast_numbers(pc.replace_substring(_without_marks(cells), "−", "-"))


def first_stray(cells: Cells, notation: Notation) -> int:
    """The position of the first cell that `parse_numbers` refuses."""
    good, bad = 0, len(cells)
    while bad - good > 1:
        middle = (good + bad) // 2
        if parse_numbers(cells[good:middle], notation) is None:
            bad = middle
        else:
            good = middle
    return good


@dataclass
class Profile:
    """What the values of one column, seen so far, say about its type."""

    widest: np.dtype[Any] | None = None
    values: int = 0
    numbers: int = 0
    number_like: int = 0
    only_digits: bool = True
    has_codes: bool = False
    """Whether some digits would lose something as a number."""
    has_stray: bool = False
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
        return self.has_stray and not self.has_codes and self.values <= 2 * self.numbers

    def observe(self, column: Column | Cells, notation: Notation, is_text: bool) -> Column | Cells:
        """Take in a batch of values; return them converted, if they are numbers or booleans."""
        if isinstance(column, np.ndarray):
            self._widen(column)
            return column
        self.filled |= column.null_count < len(column)
        numbers = parse_numbers(column, notation)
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
        number_like = present.filter(pc.match_substring_regex(present, NUMBER_LIKE))
        self.number_like += len(number_like)
        if not is_text:
            self.numbers += pc.match_substring_regex(number_like, _NUMBER).true_count
        self.has_codes |= bool(pc.match_substring_regex(number_like, _CODE).true_count)
        self.only_digits = self.only_digits and not pc.utf8_is_digit(present).false_count
        self.has_stray |= numbers is None
        return column

    def _widen(self, values: Column) -> None:
        self.filled = True
        self.values += len(values)
        if values.dtype != bool:
            self.numbers += len(values)
            self.number_like += len(values)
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
    padded = (first == ord("0")) & (second >= ord("0")) & (second <= ord("9"))
    rounded = numbers.dtype.kind == "f" and abs(numbers).max() >= 2**53
    # The pattern is slow, so these tests come first.
    suspect = padded.any() or (first == ord("+")).any() or rounded
    return bool(suspect and pc.match_substring_regex(cells, _CODE).true_count)


def _without_marks(cells: Cells) -> Cells:
    return _without(cells, pc.is_in(cells, _MISSING_MARKS))


def _without(cells: Cells, unwanted: Any) -> Cells:
    return pc.if_else(unwanted, text_scalar(None), cells) if unwanted.true_count else cells
