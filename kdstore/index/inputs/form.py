"""What a row of an index consists of, and how a caller's points are brought to that form."""

from collections.abc import Collection
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kdstore.errors import InputError
from kdstore.index import limits
from kdstore.index.inputs.sources import Column, Points
from kdstore.index.values import TEXT, Array, DType, Values, cast_exactly

Categories: TypeAlias = dict[int, dict[str, int]]
"""For each nominal axis, the code of each word: 0, 1, 2... in order of arrival."""

UNSEEN = -1
"""The code, in a query, of a word that no point has."""


class Form(NamedTuple):
    dtype: DType
    names: tuple[str, ...] | None
    nominal: tuple[bool, ...]
    columns: dict[str, DType]
    id_name: str | None

    @property
    def dims(self) -> int:
        return len(self.nominal)

    @property
    def point_bytes(self) -> int:
        return self.dims * self.dtype.itemsize

    def no_categories(self) -> Categories:
        return {axis: {} for axis, nominal in enumerate(self.nominal) if nominal}

    def encode_points(
        self, coordinates: Array | list[Values], categories: Categories, first_row: int
    ) -> Array:
        """Coordinates to store, exactly as given. New words join `categories`."""
        if isinstance(coordinates, np.ndarray):
            self._refuse_numbers_for_words(coordinates, first_row)
            return np.ascontiguousarray(cast_exactly(coordinates, self.dtype, "points", first_row))
        points = np.empty((len(coordinates[0].data), self.dims), self.dtype)
        for axis, values in enumerate(coordinates):
            values = self._axis_values(axis, values, self.dtype, first_row)
            if values.words is None:
                points[:, axis] = values.data
            else:
                points[:, axis] = self._enrol(axis, values.words, categories[axis])[values.data]
        return points

    def encode_queries(
        self, points: Points, categories: Categories, rows: slice = slice(None)
    ) -> Array:
        start, stop, _ = rows.indices(points.count)
        coordinates = self.read(points, start, stop, start)
        if isinstance(coordinates, np.ndarray):
            self._refuse_numbers_for_words(coordinates, start)
            return np.ascontiguousarray(coordinates, np.float64)
        queries = np.empty((stop - start, self.dims))
        for axis, values in enumerate(coordinates):
            if values.words is None:
                values = values._replace(data=values.data.astype(np.float64, copy=False))
            values = self._axis_values(axis, values, queries.dtype, start)
            if values.words is None:
                queries[:, axis] = values.data
            else:
                codes = [categories[axis].get(word, UNSEEN) for word in values.words]
                queries[:, axis] = np.array(codes)[values.data]
        return queries

    def read(
        self, points: Points, start: int, stop: int, first_row: int, others: Collection[str] = ()
    ) -> Array | list[Values]:
        """The coordinates in a range of rows. Table columns named in `others` are not any."""
        if points.table is None:
            if points.matrix.shape == (0, 0):
                return np.empty((0, self.dims))
            self._require_width(points.matrix.shape[1], points.what)
            return read_matrix(points, start, stop, first_row)
        names = self.names
        if names is None:
            taken = {*others}
            if len(points.table) - len(taken) != self.dims:
                taken |= {*self.columns, self.id_name or ""}
            names = tuple(name for name in points.table if name not in taken)
            self._require_width(len(names), points.what)
        return [points.column(name).read(start, stop, first_row) for name in names]

    def _require_width(self, width: int, what: str) -> None:
        if width != self.dims:
            raise InputError(
                f"wrong width: {width} coordinates in the {what}, and the index has {self.dims}"
            )

    def _label(self, axis: int) -> str:
        return f"coordinate {self.names[axis] if self.names else axis!r}"

    def _axis_values(self, axis: int, values: Values, dtype: DType, first_row: int) -> Values:
        label = self._label(axis)
        if not len(values.data):
            return Values(np.empty(0, dtype))
        values.complete(label, first_row)
        return values.cast(TEXT if self.nominal[axis] else dtype, label, first_row)

    def _refuse_numbers_for_words(self, numbers: Array, first_row: int) -> None:
        if True in self.nominal:
            axis = self.nominal.index(True)
            self._axis_values(axis, Values(numbers[:, axis]), TEXT, first_row)

    def _enrol(self, axis: int, words: list[str], codes: dict[str, int]) -> Array:
        if new := [word for word in words if word not in codes]:
            label = self._label(axis)
            total = len(codes) + len(new)
            limits.require_at_most(limits.MAX_CATEGORIES, total, f"categories on {label}")
            limits.require_storable(new, limits.MAX_CATEGORY_LENGTH, label)
            codes.update(zip(new, range(len(codes), total), strict=True))
        return np.array([codes[word] for word in words], self.dtype)


def read_matrix(points: Points, start: int, stop: int, first_row: int) -> Array | list[Values]:
    rows = points.read_matrix(start, stop)
    if isinstance(rows, np.ndarray):
        return rows
    return [column.read(0, column.count, first_row) for column in rows]


def infer_form(
    points: Points, stored: dict[str, Column], id_name: str | None, others: Collection[str]
) -> Form:
    """The form of a new index whose first array or table is `points`."""
    names = None
    if points.table is not None:
        names = tuple(name for name in points.table if name not in others)
    elif points.single or points.matrix.shape == (0, 0):
        raise InputError(
            "points must be 2-D, one row for each point; for points on a line use .reshape(-1, 1)"
        )
    dims = points.matrix.shape[1] if names is None else len(names)
    if dims == 0:
        raise InputError("the points have no coordinates")
    limits.require_at_most(limits.MAX_DIMS, dims, "dimensions")
    limits.require_at_most(limits.MAX_COLUMNS, len(stored), "stored columns")
    types: list[Any]
    if names is not None:
        types = [points.column(name).find_type() for name in names]
    elif isinstance(rows := points.read_matrix(0, 1), np.ndarray):
        types = [rows.dtype] * dims
    else:
        types = [column.find_type() for column in rows]
    numeric = {dtype.newbyteorder("=") for dtype in types if dtype != TEXT}
    return Form(
        dtype=np.dtype(np.float32 if numeric == {np.dtype(np.float32)} else np.float64),
        names=names,
        nominal=tuple(dtype == TEXT for dtype in types),
        columns={name: column.find_type() for name, column in stored.items()},
        id_name=id_name,
    )
