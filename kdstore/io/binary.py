"""Formats that state the type of each column: Parquet, NumPy, HDF5, LAS and PLY."""

import json
import os
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from kdstore.errors import InputError
from kdstore.io.arrays import Cells, Column, text_array, to_numpy
from kdstore.io.source import Batch, Source, import_extra, positional_names, require_distinct

_LAZ_ROWS = 200_000  # four of the usual chunks, which are decompressed side by side


class Parquet(Source):
    uniform = True

    def batches(self, size: int) -> Iterator[Batch]:
        from pyarrow.parquet import ParquetFile

        # With a buffer, Arrow reads a page at a time and not a whole row group.
        with (
            pa.OSFile(os.fsencode(self.path)) as file,
            ParquetFile(file, pre_buffer=False, buffer_size=1 << 16) as table,
        ):
            schema = table.schema_arrow
            require_distinct(schema.names, self.label)
            if not table.metadata.num_rows:
                yield {field.name: _from_arrow(pa.nulls(0, field.type)) for field in schema}
            names = self.wanted(schema.names)
            for batch in table.iter_batches(size // len(names) + 1, columns=names):
                yield {name: _from_arrow(batch[name]) for name in names}


class Npy(Source):
    uniform = True

    def batches(self, size: int) -> Iterator[Batch]:
        return _slices(np.lib.format.open_memmap(self.path, "r"), size, self.label)


class Hdf5(Source):
    uniform = True

    def batches(self, size: int) -> Iterator[Batch]:
        import h5py

        with h5py.File(self.path, "r") as file:
            names: list[str] = []
            file.visit(names.append)
            datasets = [name for name in names if getattr(file[name], "ndim", 0) > 0]
            name = self.options.dataset
            if name is None or not isinstance(file.get(name), h5py.Dataset):
                name = self.choose_dataset(datasets, "dataset")
            yield from _slices(file[name], size, self.label)


class Las(Source):
    uniform = True

    def batches(self, size: int) -> Iterator[Batch]:
        laspy = import_extra("laspy", "las")
        with laspy.open(self.path) as file:
            # X, Y and Z are the integers of the file; x, y and z have its scale and offset.
            names = [*"xyz", *list(file.header.point_format.dimension_names)[3:]]
            count, rows = 0, size // len(names) + 1
            rows = rows // _LAZ_ROWS * _LAZ_ROWS or rows
            names = self.wanted(names)
            # No points give the types without decompressing anything.
            none = laspy.ScaleAwarePointRecord.zeros(0, header=file.header)
            for points in chain([none], file.chunk_iterator(rows)):
                count += len(points)
                yield _flattened({name: np.asarray(points[name]) for name in names})
            if count < file.header.point_count:
                raise InputError(
                    f"{self.label} is cut short: {count} of {file.header.point_count} points"
                )


class Ply(Source):
    # Not uniform: plyfile parses a text file whole, so the first pass keeps what it has read.

    def batches(self, size: int) -> Iterator[Batch]:
        with self.path.open("rb") as file:
            elements = import_extra("plyfile", "ply").PlyData.read(file, mmap="r")
        if "vertex" not in elements:
            raise InputError(f"{self.label} has no vertices")
        return _slices(elements["vertex"].data, size, self.label)


def _slices(array: Any, size: int, label: str) -> Iterator[Batch]:
    """Batches of a matrix, or of a vector of numbers or records."""
    fields = array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)) or 0 in array.shape[1:]:
        raise InputError(f"{label} has shape {array.shape}; expected one row per point")
    width = len(fields) if fields else int(np.prod(array.shape[1:]))
    rows = size // width + 1
    for start in range(0, len(array) or 1, rows):
        block = np.asarray(array[start : start + rows])
        if fields:
            yield _flattened({name: block[name] for name in fields})
        else:
            columns = map(_from_numpy, block.reshape(-1, width).T)
            yield dict(zip(positional_names(width), columns, strict=True))


def _flattened(fields: dict[str, Column]) -> Batch:
    """A field with several values per row becomes name_1, name_2 and so on."""
    batch: Batch = {}
    for name, values in fields.items():
        if values.ndim == 1:
            batch[name] = _from_numpy(values)
        else:
            for number, axis in enumerate(np.ndindex(values.shape[1:]), 1):
                batch[f"{name}_{number}"] = _from_numpy(values[:, *axis])
    return batch


def _from_numpy(values: Column) -> Column | Cells:
    if values.dtype.kind in "biuf":
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind == "c":
        raise ValueError("it holds complex numbers")
    return text_array(item.decode() if isinstance(item, bytes) else str(item) for item in values)


def _from_arrow(array: Any) -> Column | Cells:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if pa.types.is_decimal(kind):
        # By way of text, which rounds correctly.
        return to_numpy(array.cast(pa.string()).cast(pa.float64() if kind.scale else pa.int64()))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return to_numpy(array)
    try:
        return array.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, records and raw bytes
        return text_array(map(_as_text, array.to_pylist()))


def _as_text(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    if isinstance(value, bytes):
        return value.hex()
    return None if value is None else str(value)
