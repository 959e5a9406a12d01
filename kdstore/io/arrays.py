"""Move columns between NumPy and Arrow.

These go through buffers because `pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas
wherever it is installed, which takes longer than a whole one-point query.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Column: TypeAlias = NDArray[Any]
"""One value per row, masked where missing. Text has dtype object."""
Table: TypeAlias = dict[str, Column]
Cells: TypeAlias = Any
"""An Arrow array of strings, null where a cell is empty."""

T = TypeVar("T")

_WORTH_AN_IMPORT = 50_000


def text_array(texts: Iterable[str | None]) -> Cells:
    """An Arrow array of strings, null where a text is None."""
    values = list(texts)
    if len(values) > _WORTH_AN_IMPORT:
        return pa.array(values, pa.string())
    encoded = [(text or "").encode() for text in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    present = _bits(np.array([text is not None for text in values], bool))
    buffers = [present, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def text_scalar(text: str | None) -> Any:
    return text_array([text])[0]


def text_bytes(cells: Cells) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """The UTF-8 bytes of all the cells, and the offsets at which each starts and the last ends."""
    _, offsets, data = cells.buffers()
    starts = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]], starts - starts[0]


def to_arrow(column: Column) -> Any:
    values, missing = np.ma.getdata(column), np.ma.getmask(column)
    if values.dtype.kind in "OU":
        return text_array(np.where(missing, np.array(None), values).tolist())
    values = np.ascontiguousarray(values)
    data = _bits(values) if values.dtype == bool else pa.py_buffer(values)
    validity = _bits(~np.asarray(missing)) if missing.any() else None
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def to_numpy(array: Any) -> Column:
    """The values of an Arrow array of numbers, booleans or strings; masked only if it has nulls."""
    values: Column
    if pa.types.is_string(array.type):
        values = array.to_numpy(zero_copy_only=False)
    elif pa.types.is_boolean(array.type):
        values = np.ma.getdata(to_numpy(array.cast(pa.uint8()))).view(bool)
    else:
        values = np.frombuffer(array.buffers()[1], array.type.to_pandas_dtype())
        values = values[array.offset : array.offset + len(array)]
    return np.ma.masked_array(values, to_numpy(array.is_null())) if array.null_count else values


def prefetched(items: Iterator[T]) -> Iterator[T]:
    """Make each item on another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _bits(flags: NDArray[np.bool_]) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
