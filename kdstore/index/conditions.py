"""The conditions of a filter, and the rows of a segment that meet them."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kdstore.errors import InputError
from kdstore.index.stored.schema import Schema
from kdstore.index.stored.segment import Segment, locate
from kdstore.index.stored.snapshot import NO_NEIGHBOUR, Snapshot, column_type
from kdstore.index.values import TEXT, Array, DType, Flags, Ints, as_ids, plain_value, type_name

Value: TypeAlias = Any
"""A built-in number or a str."""

_RANKS_AT_ONCE = 2**20


class Between(NamedTuple):
    """A closed range, where None leaves a side open."""

    low: Value
    high: Value


class Conditions(NamedTuple):
    """Holds only what the caller asked for, so it applies to any generation."""

    ids: Ints | None
    columns: dict[str, Between | frozenset[Value]]

    def matching_rows(self, snapshot: Snapshot, segment: Segment) -> Flags:
        """Which of a segment's rows are live and meet every condition."""
        by_rank = np.full(segment.count, self.ids is None)
        for _, _, ranks in () if self.ids is None else locate([segment], self.ids):
            by_rank[ranks] = True
        for name, condition in self.columns.items():
            test = _test(name, condition, column_type(snapshot.schema, name))
            for start, found in segment.column(name).matching(test):
                by_rank[start : start + len(found)] &= found
        by_row = np.zeros(segment.count, bool)
        for start in range(0, segment.count, _RANKS_AT_ONCE):
            ranks = np.flatnonzero(by_rank[start : start + _RANKS_AT_ONCE]) + start
            by_row[segment.id_map.rows_at(ranks)] = True
        if segment.deletions.count:
            by_row &= ~segment.deletions.flags(0, segment.count)
        return by_row


def parse_conditions(schema: Schema, ids: Any, conditions: Mapping[str, Any]) -> Conditions:
    """Ids that the index does not have are no error: they may be added later."""
    columns = {name: _parse(name, condition) for name, condition in conditions.items()}
    for name, condition in columns.items():
        _test(name, condition, column_type(schema, name))
    return Conditions(None if ids is None else as_ids(ids, least=NO_NEIGHBOUR).flatten(), columns)


def _parse(name: str, condition: Any) -> Between | frozenset[Value]:
    def plain(value: Any, position: int = 0) -> Value:
        return plain_value(value, f"the condition on {name!r}", position)

    if isinstance(condition, slice):
        if condition.step is not None:
            raise InputError(f"the range on {name!r} cannot have a step")
        ends = (condition.start, condition.stop)
        if any(end is not None and plain(end) is None for end in ends):
            raise InputError(f"the range on {name!r} has NaN as an end; None leaves a side open")
        return Between(*map(plain, ends))
    if hasattr(condition, "tolist"):
        condition = condition.tolist()
    several = isinstance(condition, Iterable) and not isinstance(condition, str | bytes)
    values = condition if several else [condition]
    return frozenset(plain(value, position) for position, value in enumerate(values)) - {None}


def _test(
    name: str, condition: Between | frozenset[Value], dtype: DType
) -> Callable[[Array], Flags]:
    for value in condition:
        if value is not None and isinstance(value, str) != (dtype == TEXT):
            raise InputError(
                f"column {name!r} holds {type_name(dtype)}, so {value!r:.60} can never match"
            )
    if isinstance(condition, Between):
        low, high = (
            None if end is None else _in_type(end, dtype, inwards)
            for end, inwards in zip(condition, (math.ceil, math.floor), strict=True)
        )
        return lambda values: _within(values, low, high)
    if dtype == TEXT:
        return lambda words: np.fromiter(map(condition.__contains__, words), bool, len(words))
    if dtype.kind == "f":
        wanted = np.array([value for value in condition if not _overflows(value, dtype)], dtype)
    else:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        whole = [int(value) for value in condition if least <= value <= most and value % 1 == 0]
        wanted = np.array(whole, dtype)
    return lambda values: values == wanted[0] if len(wanted) == 1 else np.isin(values, wanted)


def _in_type(value: Value, dtype: DType, inwards: Callable[[float], int]) -> Value:
    """A bound that compares exactly with integers. In a float32 column, 0.1 means float32's."""
    if dtype == TEXT or value in (math.inf, -math.inf):
        return value
    if dtype.kind != "f":
        return inwards(value)
    if not _overflows(value, dtype):
        return dtype.type(value)
    size = math.inf if (value > 0) == (inwards is math.ceil) else np.finfo(dtype).max
    return size if value > 0 else -size


def _overflows(value: Value, dtype: DType) -> bool:
    return bool(float(np.finfo(dtype).max) < abs(value) < math.inf)


def _within(values: Array, low: Value, high: Value) -> Flags:
    if values.dtype == bool:
        values = values.view(np.uint8)
    found = np.ones(len(values), bool)
    if low is not None:
        found &= values >= low
    if high is not None:
        found &= values <= high
    return found
