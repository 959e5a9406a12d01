"""The HDF5 structure around the arrays. This is the only home of h5py in the storage layer.

It uses h5py's low-level calls, which open a file in half the time and follow no link unasked.
"""

import io
import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from h5py import h5a, h5d, h5f, h5fd, h5g, h5l, h5p, h5s, h5t

from kdstore.errors import CorruptIndexError
from kdstore.storage import disk
from kdstore.storage.interrupts import uninterrupted

FORMAT_VERSION = 1
MANIFEST = "manifest"
PAGE = 4096

_FORMAT_ATTRIBUTE = b"kdstore_format"


class ArraySpec(NamedTuple):
    """The type of a named array: any number of rows of one shape."""

    dtype: np.dtype[Any]
    row_shape: tuple[int, ...] = ()

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.row_shape)


class Region(NamedTuple):
    """Where an array's rows lie in one file."""

    spec: ArraySpec
    capacity: int
    offset: int
    row_bytes: int

    def position(self, row: int) -> int:
        return self.offset + row * self.row_bytes


def write_structure(
    descriptor: int, specs: Mapping[str, ArraySpec], capacities: Mapping[str, int]
) -> dict[str, Region]:
    """Make an empty file into an HDF5 file of unwritten arrays, each a page long or more."""
    image = _SparseImage()
    regions = uninterrupted(_lay_out, image, specs, capacities)
    disk.truncate(descriptor, image.size)
    # libhdf5 keeps its records before the arrays and in the gaps between them.
    starts = {region.offset for region in regions.values()}
    head = image.read_at(0, min(starts))
    disk.write(descriptor, head, 0)
    for offset, data in image.writes:
        if offset >= len(head) and offset not in starts:
            disk.write(descriptor, data, offset)
    return regions


def _lay_out(
    image: "_SparseImage", specs: Mapping[str, ArraySpec], capacities: Mapping[str, int]
) -> dict[str, Region]:
    access = _access_through(image)
    access.set_libver_bounds(h5f.LIBVER_V18, h5f.LIBVER_V18)  # The oldest checksummed headers.
    access.set_alignment(PAGE, PAGE)
    creation = h5p.create(h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    layout = h5p.create(h5p.DATASET_CREATE)
    layout.set_fill_time(h5d.FILL_TIME_NEVER)
    layout.set_obj_track_times(False)

    regions, scalar = {}, h5s.create(h5s.SCALAR)
    file = h5f.create(repr(image).encode(), h5f.ACC_TRUNC, fcpl=creation, fapl=access)
    try:
        attribute = h5a.create(file, _FORMAT_ATTRIBUTE, h5t.STD_I64LE, scalar)
        attribute.write(np.array(FORMAT_VERSION))
        attribute.close()
        created = []
        for name, spec in specs.items():
            space = h5s.create_simple((capacities[name], *spec.row_shape))
            kind = _hdf5_type(spec.dtype)
            created.append((h5d.create(file, name.encode(), kind, space, dcpl=layout), space, kind))
        # An array gets its place at its first write. So all the headers lie together before them.
        for (name, spec), (dataset, space, kind) in zip(specs.items(), created, strict=True):
            space.select_hyperslab((0,) * (rank := 1 + len(spec.row_shape)), (1,) * rank)
            dataset.write(scalar, space, np.zeros((), spec.dtype), kind)
            regions[name] = Region(spec, capacities[name], dataset.get_offset(), spec.row_bytes)
            dataset.close()
    finally:
        file.close()
    return regions


def read_structure(descriptor: int, size: int, path: str, only: str | None) -> dict[str, Region]:
    """Find the arrays of an index, or `only` one, and check that it is safe to map them."""
    try:
        # Given our descriptor, libhdf5 takes no lock and cannot race with a rename.
        with io.FileIO(descriptor, closefd=False) as stream:
            file = h5f.open(repr(stream).encode(), h5f.ACC_RDONLY, fapl=_access_through(stream))
            try:
                regions = _read_regions(h5g.open(file, b"/"), path, only)
            finally:
                file.close()
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, OverflowError) as error:
        raise CorruptIndexError(f"{path} is not a kdstore index, or is damaged: {error}") from error

    spans = sorted((r.offset, r.position(r.capacity), name) for name, r in regions.items())
    for (_, end, name), (start, _, _) in pairwise([*spans, (size, size, "")]):
        if end > start:
            raise CorruptIndexError(f"{path} is damaged: array {name!r} overruns its place")
    return regions


def _read_regions(root: Any, path: str, only: str | None) -> dict[str, Region]:
    _check_format(root, path)
    if only:
        return {only: _read_region(root, only.encode())}
    names: list[bytes] = []
    root.links.iterate(names.append)
    return {name.decode(): _read_region(root, name) for name in names}


def _check_format(root: Any, path: str) -> None:
    if not h5a.exists(root, _FORMAT_ATTRIBUTE):
        raise CorruptIndexError(f"{path} is an HDF5 file, but not a kdstore index")
    attribute = h5a.open(root, _FORMAT_ATTRIBUTE)
    if attribute.shape != () or attribute.get_type() != h5t.STD_I64LE:
        raise ValueError("its format version is not an integer")
    version = np.zeros((), np.int64)
    attribute.read(version, mtype=h5t.NATIVE_INT64)
    if version != FORMAT_VERSION:
        advice = " Upgrade kdstore to open it." if version > FORMAT_VERSION else ""
        raise CorruptIndexError(
            f"{path} has format version {version}, and this release of kdstore reads "
            f"version {FORMAT_VERSION}.{advice}"
        )


def _read_region(root: Any, name: bytes) -> Region:
    label = repr(name.decode())
    if root.links.get_info(name).type != h5l.TYPE_HARD:
        raise ValueError(f"{label} is a link to somewhere else")
    dataset = h5d.open(root, name)
    offset = dataset.get_offset()  # None if chunked, virtual, or stored in another file.
    if offset is None:
        raise ValueError(
            f"array {label} is chunked, compressed or stored elsewhere, so it cannot be mapped. "
            "`h5repack -f NONE -l CONTI` makes a plain copy of a compressed index"
        )
    stored_type = dataset.get_type()
    dtype = stored_type.dtype
    if dtype.kind not in "biuf" or not dtype.isnative or stored_type != _hdf5_type(dtype):
        raise ValueError(f"array {label} has the type {dtype}")
    capacity, *row_shape = dataset.shape
    spec = ArraySpec(np.dtype(dtype.str), tuple(row_shape))
    if not capacity * spec.row_bytes:
        raise ValueError(f"array {label} has no room")
    return Region(spec, capacity, offset, spec.row_bytes)


@cache
def _hdf5_type(dtype: np.dtype[Any]) -> Any:
    return h5t.py_create(np.dtype(dtype.str), logical=True)


def _access_through(stream: object) -> Any:
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fileobj_driver(h5fd.fileobj_driver, stream)
    access.set_fclose_degree(h5f.CLOSE_STRONG)
    return access


class _SparseImage:
    """A file object that keeps what libhdf5 writes, so that it never meets a failing disk."""

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []
        self.size = 0
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> None:
        self._position = offset + (self.size if whence == io.SEEK_END else 0)

    def tell(self) -> int:
        return self._position

    def write(self, data: memoryview) -> None:
        self.writes.append((self._position, bytes(data)))
        self._position += len(data)
        self.size = max(self.size, self._position)

    def read(self, count: int) -> bytes:
        """libhdf5 reads headers back once thousands of arrays overflow its cache."""
        self._position += count
        return self.read_at(self._position - count, count)

    def read_at(self, position: int, count: int) -> bytes:
        result = bytearray(count)
        for offset, data in self.writes:
            shift = offset - position
            if -len(data) < shift < count:
                start, stop = max(shift, 0), min(shift + len(data), count)
                result[start:stop] = data[start - shift : stop - shift]
        return bytes(result)

    def truncate(self, size: int) -> None:
        self.size = size

    def flush(self) -> None:
        """There is nothing to flush, but h5py calls this."""
