"""What an index fixes when it is built, and the categories, which grow with it.

Each is msgpack in a block of its own, which keeps the manifest small.
"""

from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

from kdstore.errors import InputError
from kdstore.index import limits
from kdstore.index.inputs.form import Categories, Form
from kdstore.index.inputs.plain import plain_numbers
from kdstore.index.inputs.sources import Points
from kdstore.index.lazy import lazy
from kdstore.index.stored.columns import NUMBER_TYPES, column_specs
from kdstore.index.stored.records import damaged, require_intact
from kdstore.index.values import TEXT, Array, DType, type_name
from kdstore.metrics import Space
from kdstore.storage import ArraySpec, Draft, Version
from kdstore.tree.layout import array_shapes

SCHEMA = "schema"
CATEGORIES = "categories"
SPLITS = ("variance", "cycle")

_BYTES = ArraySpec(np.dtype(np.uint8), ())
_WORDS = ArraySpec(np.dtype(np.uint32), ())
_COLUMN_TYPES = {type_name(dtype): dtype for dtype in (*NUMBER_TYPES, TEXT)}
_FLOAT64 = np.dtype(np.float64)
_POINT_TYPES: dict[str, DType] = {"float32": np.dtype(np.float32), "float64": _FLOAT64}
_contiguous = np.ascontiguousarray


class Schema:
    def __init__(self, form: Form, space: Space, split: str, attrs: dict[str, str]) -> None:
        self.form, self.space, self.split, self.attrs = form, space, split, attrs
        self.dims, self.dtype, self.names = form.dims, form.dtype, form.names
        self.nominal, self.columns = form.nominal, form.columns
        self.numeric = not any(form.nominal)
        self.one_point_shapes = (form.dims,), (1, form.dims)
        self._shape = (form.dims,) if self.numeric else None
        self._source: Version | None = None

    @classmethod
    def read(cls, version: Version) -> "Schema":
        try:
            schema = cls._from_record(_unpack(version, SCHEMA))
        except (ValueError, TypeError, KeyError) as error:
            raise damaged(version.path, f"its schema is malformed: {error!s:.100}") from error
        for name, spec in schema.specs().items():
            if version.specs.get(name) != spec:
                raise damaged(version.path, f"the array {name!r} does not fit its schema")
        schema._source = version
        return schema

    @classmethod
    def _from_record(cls, record: Any) -> "Schema":
        dims, names, id_name = record["dims"], record["names"], record["id_name"]
        columns, attrs, split = dict(record["columns"]), dict(record["attrs"]), record["split"]
        axes = set(record["nominal"])
        if type(dims) is not int or not 0 < dims <= limits.MAX_DIMS or axes - {*range(dims)}:
            raise ValueError("its axes are out of range")
        names = None if names is None else tuple(names)
        texts = [*(names or ()), *columns, *attrs, *attrs.values(), id_name or ""]
        if not all(type(text) is str for text in texts) or split not in SPLITS:
            raise ValueError("it has a wrong name")
        if (names is not None and len({*names}) != dims) or len(names or ()) > dims:
            raise ValueError("its names do not match its axes")
        form = Form(
            dtype=_POINT_TYPES[record["dtype"]],
            names=names,
            nominal=tuple(axis in axes for axis in range(dims)),
            columns={name: _COLUMN_TYPES[kind] for name, kind in columns.items()},
            id_name=id_name if type(id_name) is str else None,
        )
        return cls(form, Space.unpack(record["space"], form.nominal), split, attrs)

    def pack(self) -> dict[str, Array]:
        record = {
            "dims": self.dims,
            "dtype": self.dtype.name,
            "names": self.names,
            "nominal": list(self.form.no_categories()),
            "columns": [(name, type_name(dtype)) for name, dtype in self.columns.items()],
            "id_name": self.form.id_name,
            "split": self.split,
            "attrs": self.attrs,
            "space": self.space.pack(),
        }
        return {SCHEMA: _pack(record)}

    def specs(self) -> dict[str, ArraySpec]:
        """Every array of a file with this schema."""
        tree = array_shapes(self.dims, self.dtype, self.space.embedded_dims)
        return {
            SCHEMA: _BYTES,
            **({} if self.numeric else {CATEGORIES: _BYTES}),
            **{name: ArraySpec(*shape) for name, shape in tree.items()},
            "by_id": _WORDS,
            "by_id_high": _WORDS,
            "deleted_rows": ArraySpec(np.dtype(np.int64), ()),
            "deleted_bits": _WORDS,
            **column_specs(self.columns),
        }

    @lazy
    def categories(self) -> Categories:
        """Decoded at first use, as there may be millions. Not to be changed."""
        categories = self.form.no_categories()
        if self.numeric or self._source is None:
            return categories
        try:
            for codes, words in zip(
                categories.values(), _unpack(self._source, CATEGORIES), strict=True
            ):
                codes.update(zip(words, range(len(words)), strict=True))
                if len(codes) != len(words) or not set(map(type, words)) <= {str}:
                    raise ValueError("they are not distinct words")
        except (ValueError, TypeError) as error:
            raise damaged(self._source.path, f"its categories are malformed: {error}") from error
        return categories

    def encode_queries(self, x: Any, what: str = "query") -> tuple[Array, bool]:
        """Any points as a float64 matrix with codes on the nominal axes, and if it was just one."""
        if type(x) is np.ndarray and x.shape == self._shape and x.dtype is _FLOAT64:
            return _contiguous(x)[None], True
        if (numbers := plain_numbers(x)) is not None:
            if numbers.shape[1:] == self._shape:
                return _contiguous(numbers, _FLOAT64), False
            if numbers.shape == self._shape:
                return _contiguous(numbers, _FLOAT64)[None], True
        points = Points([x] if self.dims == 1 and np.isscalar(x) else x, what, self.names)
        return self.form.encode_queries(points, self.categories), points.single

    def decode_points(self, coded: Array) -> Array:
        """Stored points as they were given: with nominal axes, an array of objects."""
        if self.numeric:
            return coded
        points = coded.astype(object)
        for axis, words in self._words.items():
            points[:, axis] = words[self.codes_on(axis, coded)]
        return points

    def codes_on(self, axis: int, coded: Array) -> Array:
        codes = coded[:, axis]
        if not ((codes >= 0) & (codes < len(self.categories[axis]))).all():
            path = self._source.path if self._source else "The index"
            raise damaged(path, f"a point has no category on axis {axis}")
        return codes.astype(np.intp)

    @lazy
    def _words(self) -> dict[int, Array]:
        return {axis: np.array([*codes], object) for axis, codes in self.categories.items()}


def check_attrs(attrs: Mapping[str, str] | None, form: Form) -> dict[str, str]:
    if attrs is None:
        attrs = {}
    if not isinstance(attrs, Mapping) or not all(
        isinstance(text, str) for pair in attrs.items() for text in pair
    ):
        raise InputError("attrs must be a dict of text keys and text values")
    texts = [*attrs, *attrs.values(), *(form.names or ()), *form.columns, form.id_name or ""]
    limits.require_storable(["".join(texts)], limits.MAX_NOTES_LENGTH, "the names and attrs")
    return dict(attrs)


def pack_categories(categories: Categories) -> dict[str, Array]:
    return {CATEGORIES: _pack([list(codes) for codes in categories.values()])} if categories else {}


def write_records(draft: Draft, records: Mapping[str, Array]) -> None:
    """Write each as a block in the array of the same name, in place of any earlier one."""
    for key, packed in records.items():
        with draft.write(key, {}, {key: len(packed)}) as block:
            block.append(key, packed)


def _pack(record: Any) -> Array:
    return np.frombuffer(msgpack.packb(record), np.uint8)


def _unpack(version: Version, key: str) -> Any:
    packed = version.array(key, key)
    require_intact(version, key)
    return msgpack.unpackb(packed.data)
