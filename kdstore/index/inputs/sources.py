"""Arrays and tables of any library, read a range of rows at a time."""

import sys
from collections.abc import Iterator, Mapping, Sequence, ValuesView
from typing import Any

import numpy as np

from kdstore.errors import InputError
from kdstore.index.values import TEXT, Array, DType, Flags, Ints, Values, as_ids, as_values

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")
_SAMPLE_ROWS = 4096


class Column:
    """A caller's 1-D data: an array, a dataset, a series, a list or one value."""

    def __init__(self, data: Any, label: str) -> None:
        self.label = label
        self.scalar = False
        self._series = _as_series(data)
        if self._series is not None:
            self.count = len(self._series)
            return
        if not _is_sliceable(data):
            data = np.arange(data.start, data.stop, data.step) if isinstance(data, range) else data
            data = data if isinstance(data, np.ndarray) else _as_objects(data, label)
            self.scalar = data.ndim == 0
            data = np.atleast_1d(data)
        if len(data.shape) != 1:
            raise InputError(f"{label} must hold one value per point, but has shape {data.shape}")
        self._data = data
        self.count = int(data.shape[0])

    def read(self, start: int, stop: int, first_row: int) -> Values:
        """Rows start to stop, of which the first is called `first_row` in errors."""
        data, missing = self._slice(start, stop)
        return as_values(data, self.label, first_row, missing)

    def read_ids(self, start: int, stop: int, first_row: int) -> Ints:
        data, missing = self._slice(start, stop)
        Values(data, missing).complete("the id", first_row)
        return as_ids(data, first_row)

    def find_type(self) -> DType:
        """The type to store. Among Python objects it is the widest number's, or else text."""
        if self._slice(0, 1)[0].dtype != object:
            return self.read(0, 1, 0).dtype
        numbers = []
        for start in range(0, self.count, _SAMPLE_ROWS):
            values = self.read(start, start + _SAMPLE_ROWS, start)
            if values.words:
                return TEXT
            if values.words is None:
                numbers.append(values.dtype)
        return np.result_type(*numbers) if numbers else TEXT

    def _slice(self, start: int, stop: int) -> tuple[Array, Flags | None]:
        if self._series is None:
            return _unmasked(self._data[start:stop])
        whole = start == 0 and stop >= self.count
        series = self._series if whole else self._series[start:stop]
        if series.dtype.is_nested():
            raise InputError(f"{self.label} must hold one value per point, not {series.dtype}")
        return _from_series(series)


class Points:
    """One table, or one array of points. A 1-D array or a dict of scalars is a single point."""

    def __init__(self, data: Any, what: str, names: Sequence[str] | None = None) -> None:
        self.what = what
        if names and _is_labelled_row(data, names):
            data = {name: data[name] for name in names}
        self.table = as_table(data)
        self.matrix: Any = None
        if self.table is not None:
            columns = self.table.values()
            self.single = all(column.scalar for column in columns)
            self.count = max((column.count for column in columns), default=0)
            return
        matrix = data if _is_sliceable(data) else _as_array(data, what)
        if len(matrix.shape) not in (1, 2):
            found = f"shape {matrix.shape}" if matrix.shape else f"a {type(data).__name__}"
            hint = "; give a list of batches as iter(batches)" * (len(matrix.shape) == 3)
            raise InputError(f"{what} must be a 2-D array or a table, not {found}{hint}")
        self.single = len(matrix.shape) == 1 and matrix.shape[0] > 0
        if len(matrix.shape) == 1:
            matrix = np.asanyarray(matrix).reshape(int(self.single), matrix.shape[0])
        self.matrix, self.count = matrix, int(matrix.shape[0])

    def column(self, name: str) -> Column:
        if self.table is None:
            raise InputError(f"{name!r} names a column, but the {self.what} are not a table")
        if name not in self.table:
            raise InputError(f"the table has no column {name!r}; it has {listing(self.table)}")
        column = self.table[name]
        if column.count != self.count:
            raise InputError(f"{column.label} has {column.count} rows and another has {self.count}")
        return column

    def read_matrix(self, start: int, stop: int) -> Array | list[Column]:
        """Rows of an array: as they are if they are all numbers, and otherwise by column."""
        rows, missing = _unmasked(self.matrix[start:stop])
        if rows.dtype.kind in "biuf" and missing is None:
            return rows
        cells = rows if missing is None else np.ma.masked_array(rows, missing)
        return [Column(cells[:, axis], f"coordinate {axis}") for axis in range(rows.shape[1])]


def as_table(data: Any) -> dict[str, Column] | None:
    """The columns by name, or None if `data` is not a table."""
    if isinstance(data, Mapping):
        columns = list(data.items())
    elif names := getattr(getattr(data, "dtype", None), "names", None):
        by_field = getattr(data, "fields", data.__getitem__)  # h5py reads a field lazily this way
        columns = [(name, _Field(data, by_field(name))) for name in names]
    elif (frame := _as_frame(data)) is not None:
        columns = [(name, frame.get_column(name)) for name in frame.columns]
    else:
        return None
    table = {str(name): Column(column, f"column {str(name)!r}") for name, column in columns}
    if len(table) < len(columns):
        raise InputError("two columns of the table have the same name")
    return table


def listing(names: Any, most: int = 12) -> str:
    names = list(names)
    return ", ".join(map(repr, names[:most])) + ", ..." * (len(names) > most) or "none"


class _Field:
    """One field of an array of records."""

    def __init__(self, records: Any, field: Any) -> None:
        self.shape = records.shape or (1,)
        self._field = field if records.shape else np.atleast_1d(field)

    def __getitem__(self, rows: slice) -> Any:
        if (values := self._field[rows]).ndim != 1:
            raise InputError("each field of an array of records must hold one value per point")
        return values


def _library(data: Any) -> str:
    """Spares everyone else the import of narwhals. A subclass counts as its base."""
    roots = (base.__module__.partition(".")[0] for base in type(data).__mro__)
    return next((root for root in roots if root in (*_FRAME_LIBRARIES, "narwhals")), "")


def _is_labelled_row(data: Any, names: Sequence[str]) -> bool:
    """Whether this is a row of a pandas frame, whose order need not be the index's."""
    return hasattr(data, "iloc") and data.ndim == 1 and all(name in data.index for name in names)


def _as_frame(data: Any) -> Any:
    if not hasattr(type(data), "columns"):
        return None
    import narwhals

    if _library(data) == "pyarrow":
        data = sys.modules["pyarrow"].table(data)  # a record batch becomes a table
    try:
        return narwhals.from_native(data, eager_only=True)
    except (TypeError, narwhals.exceptions.NarwhalsError) as error:
        raise InputError(
            f"a {type(data).__name__} cannot be read as a table in memory: {error}"
        ) from error


def _as_series(data: Any) -> Any:
    if isinstance(data, np.ndarray | list) or not (library := _library(data)):
        return None
    import narwhals

    if library == "pyarrow" and isinstance(data, sys.modules["pyarrow"].Array):
        data = sys.modules["pyarrow"].chunked_array([data])
    series = narwhals.from_native(data, series_only=True, pass_through=True)
    return series if isinstance(series, narwhals.Series) else None


def _from_series(series: Any) -> tuple[Array, Flags | None]:
    if not series.null_count():
        return series.to_numpy(), None
    missing = series.is_null().to_numpy()
    # Converting the nulls too would turn integers into floats.
    filled = series.drop_nulls().to_numpy()
    data = np.zeros(len(missing), filled.dtype)
    data[~missing] = filled
    return data, missing


def _is_sliceable(data: Any) -> bool:
    """Whether this is an array that may be larger than memory, to be read by slices."""
    shape = getattr(data, "shape", None)
    return isinstance(shape, tuple) and len(shape) > 0 and hasattr(data, "__getitem__")


def _unmasked(data: Any) -> tuple[Array, Flags | None]:
    if isinstance(data, np.ndarray) and hasattr(data, "mask") and np.ma.is_masked(data):
        return np.asarray(data), np.ma.getmaskarray(data)
    if hasattr(data, "toarray"):  # a sparse matrix
        data = data.toarray()
    return np.asarray(data), None


def _as_objects(data: Any, label: str) -> Array:
    if isinstance(data, list | tuple) and not data:
        return np.empty(0)  # floats, as NumPy has it
    try:
        return np.array(list(data) if isinstance(data, Iterator | ValuesView) else data, object)
    except ValueError as error:
        raise InputError(f"{label} must hold one value per point") from error


def _as_array(data: Any, what: str) -> Array:
    try:
        array = np.asarray(data)
    except ValueError as error:
        widths = [len(row) if hasattr(row, "__len__") else 1 for row in data]
        for row, width in enumerate(widths):
            if width != widths[0]:
                raise InputError(
                    f"row {row} of the {what} has {width} coordinates and row 0 has {widths[0]}"
                ) from error
        raise InputError(f"{what} must be a 2-D array or a table: {error}") from error
    # Beside text, NumPy would turn numbers into text.
    return np.array(data, object) if array.dtype.kind in "US" else array
