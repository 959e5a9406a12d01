"""One column of a caller's data as NumPy arrays, and conversions that never change a value."""

from collections.abc import Iterator, Set, ValuesView
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdstore.errors import InputError
from kdstore.index.limits import MAX_ID

Array: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
DType: TypeAlias = np.dtype[Any]

TEXT: DType = np.dtype(object)
BYTES_PER_WORD = 150
"""What a word costs in a dict, besides its characters."""

_BOOLEANS = (bool, np.bool_)
_INTEGERS = (*_BOOLEANS, int, np.integer)
_UNINDEXED = (Set, ValuesView, Iterator)
_NUMBERS = (*_INTEGERS, float, np.floating)


class Values(NamedTuple):
    """Numbers, or for text the positions in `words`. `data` is 0 where a value is missing."""

    data: Array
    missing: Flags | None = None
    words: list[str] | None = None

    @classmethod
    def absent(cls, count: int, dtype: DType) -> "Values":
        if dtype == TEXT:
            return cls(np.zeros(count, np.int64), np.ones(count, bool), [])
        return cls(np.zeros(count, dtype), np.ones(count, bool))

    @classmethod
    def of(cls, items: list[Any], dtype: DType) -> "Values":
        """From built-in values that the type can hold, and None for those that are missing."""
        missing = np.array([item is None for item in items]) if None in items else None
        if dtype != TEXT:
            filled = items if missing is None else [0 if item is None else item for item in items]
            return cls(np.array(filled, dtype), missing)
        words = [word for word in dict.fromkeys(items) if word is not None]
        codes = {None: 0, **dict(zip(words, range(len(words)), strict=True))}
        return cls(np.fromiter(map(codes.get, items), np.int64, len(items)), missing, words)

    def items(self) -> list[Any]:
        """The reverse of `of`."""
        items = np.array(self.words, object)[self.data] if self.words else self.data.astype(object)
        items[self.gaps] = None
        return list(items)

    @property
    def dtype(self) -> DType:
        return self.data.dtype if self.words is None else TEXT

    @property
    def gaps(self) -> Flags:
        return np.zeros(len(self.data), bool) if self.missing is None else self.missing

    def cast(self, dtype: DType, label: str, first_row: int) -> "Values":
        """The same values in a column's stored type."""
        if self.dtype == dtype:
            return self
        if self.missing is not None and self.missing.all():
            return Values.absent(len(self.data), dtype)
        if TEXT in (dtype, self.dtype):
            row = int(self.gaps.argmin())
            value = self.words[self.data[row]] if self.words else self.data[row].item()
            raise InputError(
                f"{label} holds {type_name(dtype)}, but row {first_row + row} has {value!r:.60}"
            )
        return Values(cast_exactly(self.data, dtype, label, first_row), self.missing)

    def complete(self, label: str, first_row: int) -> "Values":
        if self.missing is not None and self.missing.any():
            row = first_row + int(self.missing.argmax())
            raise InputError(f"{label} is missing or NaN in row {row}")
        return self


def type_name(dtype: DType) -> str:
    return "text" if dtype == TEXT else dtype.name


def as_values(column: Array, label: str, first_row: int, missing: Flags | None = None) -> Values:
    """Read a 1-D array. None, NaN and whatever `missing` marks are missing values."""
    kind = column.dtype.kind
    if kind in "OUST":
        items = column.astype(object, copy=False)
        if missing is not None:
            items = np.where(missing, np.array(None), items)
        return _from_objects(items.tolist(), label, first_row)
    if kind not in "biuf":
        raise InputError(
            f"{label} has type {column.dtype}; convert it to integers, floats, booleans or text"
        )
    if kind == "f":
        missing = np.isnan(column) if missing is None else missing | np.isnan(column)
        width = 4 if column.itemsize <= 4 else 8
        column = cast_exactly(column, np.dtype(f"f{width}"), label, first_row)
    column = column.astype(column.dtype.newbyteorder("="), copy=False)
    if missing is None or not missing.any():
        return Values(column)
    return Values(np.where(missing, column.dtype.type(0), column), missing)


def cast_exactly(array: Array, dtype: DType, label: str, first_row: int) -> Array:
    """`array` as `dtype`, or an error that names the first row that would change."""
    given = array.dtype
    wide_integers = given.kind in "iu" and given.itemsize == 8 and dtype.kind == "f"
    if np.can_cast(given, dtype) and not wide_integers:
        return array.astype(dtype, copy=False)
    if given.kind in "iu" and dtype.kind == "f" and array.size:
        exact = 2**24 if dtype.itemsize == 4 else 2**53
        if int(array.min()) >= -exact and int(array.max()) <= exact:
            return array.astype(dtype)
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        # Each comparison alone misses a case: rounding to the common type, or wrapping around.
        changed = ((result != array) | (result.astype(given) != array)) & (array == array)
    if dtype.kind in "iu" and given.kind == "f":
        changed |= array >= np.float64(np.iinfo(dtype).max + 1)
    elif wide_integers:
        changed |= result >= np.float64(np.iinfo(given).max + 1)
    if changed.any():
        place = tuple(np.argwhere(changed)[0])
        raise InputError(
            f"{array[place].item()!r} in row {first_row + place[0]} of {label} does not fit the "
            f"stored type {dtype}. Convert with .astype('{dtype}') if the loss is acceptable, or "
            "build the index with a wider type"
        )
    return result


def as_ids(ids: Any, first_row: int = 0, *, least: int = 0) -> Ints:
    """Ids of any shape as int64."""
    if type(ids) is int and least <= ids <= MAX_ID:
        return np.array(ids, np.int64)
    if isinstance(ids, _UNINDEXED):
        ids = list(ids)
    if hasattr(ids, "mask") and isinstance(ids, np.ndarray):
        Values(ids, np.ma.getmaskarray(ids)).complete("the id", first_row)
    try:
        array = np.asarray(ids)
        if array.dtype.kind in "fO" and array.size:
            array = _whole_numbers(np.array(ids, object), first_row)
    except ValueError as error:
        raise InputError(f"ids must be integers: {error}") from error
    if not array.size:
        return np.empty(array.shape, np.int64)
    if array.dtype.kind not in "iuO":
        raise InputError(f"ids must be integers, not {array.dtype}")
    if array.min() < least or (array.dtype.kind != "i" and array.max() > MAX_ID):
        row = int(np.argmax((array < least) | (array > MAX_ID)))
        raise InputError(
            f"id {array.flat[row]} in row {first_row + row} is not between 0 and 2**63 - 1"
        )
    return array.astype(np.int64, copy=False)


def _whole_numbers(items: Array, first_row: int) -> Array:
    """Python integers, which NumPy would turn to floats if they span both 64-bit types."""
    for row, item in () if set(map(type, items.flat)) == {int} else enumerate(items.flat):
        if isinstance(item, _BOOLEANS) or not isinstance(item, _INTEGERS):
            raise ValueError(f"row {first_row + row} has {item!r:.60}")
    return items


def _from_objects(items: list[Any], label: str, first_row: int) -> Values:
    types = set(map(type, items))
    if not types <= {str, int, bool, NoneType}:
        items = [plain_value(item, label, first_row + row) for row, item in enumerate(items)]
        types = set(map(type, items))
    if types <= {str, NoneType}:
        return Values.of(items, TEXT)
    if str in types:
        filled = [(row, item) for row, item in enumerate(items) if item is not None]
        text_first = isinstance(filled[0][1], str)
        row, item = next(pair for pair in filled if isinstance(pair[1], str) != text_first)
        raise InputError(f"{label} mixes text and numbers: row {first_row + row} has {item!r:.60}")
    missing = None
    if NoneType in types:
        missing = np.array([item is None for item in items])
        items = [False if item is None else item for item in items]
    numbers = np.array(items)
    if numbers.dtype.kind in "fO" and int in types and numbers.tolist() != items:
        numbers = numbers.astype(object)
    if numbers.dtype == object:
        row = max(range(len(items)), key=lambda row: abs(items[row]) * (type(items[row]) is int))
        raise InputError(f"the integer in row {first_row + row} of {label} is too large to store")
    return Values(numbers, missing)


def plain_value(item: Any, label: str, row: int) -> str | float | None:
    """An item as a built-in type, or None if it is missing."""
    if item is None or type(item) is str:
        return item
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, _NUMBERS):
        if isinstance(item, _INTEGERS):
            return bool(item) if isinstance(item, _BOOLEANS) else int(item)
        return float(item) if item == item else None
    if type(item).__name__ in ("NAType", "MaskedConstant"):
        return None
    if isinstance(item, bytes):
        try:
            return item.decode()
        except UnicodeDecodeError:
            raise InputError(f"row {row} of {label} is not UTF-8 text") from None
    raise InputError(
        f"row {row} of {label} has type {type(item).__name__}; "
        "convert it to an integer, a float, a boolean or text"
    )
