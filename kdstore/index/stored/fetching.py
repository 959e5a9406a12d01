"""Gather a stored column's values from all the segments."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from kdstore.index.stored.segment import Found, Segment
from kdstore.index.stored.text import words_of
from kdstore.index.values import TEXT, DType, Flags


class Fetch:
    """Text stays codes until the end, so that threads can fill in parts side by side."""

    def __init__(self, segments: Sequence[Segment], name: str, dtype: DType, gaps: Flags) -> None:
        self._name, self._is_text, self._gaps = name, dtype == TEXT, gaps
        self._data = np.empty(len(gaps), np.int64 if self._is_text else dtype)
        columns = [segment.column(name) for segment in segments]
        self._texts = [column.entries for column in columns if column.entries is not None]
        firsts = accumulate(map(len, self._texts), initial=0)
        self._first_codes = dict(zip(segments, firsts, strict=False))

    def fill(self, part: slice, found: Sequence[Found]) -> None:
        data, gaps = self._data[part], self._gaps[part]
        for segment, places, ranks in found:
            values, missing = segment.column(self._name).fetch(ranks)
            first_code = self._first_codes.get(segment)
            data[places] = np.add(values, first_code, dtype=np.int64) if first_code else values
            if missing is not None:
                gaps[places] = missing
        if gaps.any():
            data[gaps] = -1 if self._is_text else 0

    def result(self, shape: tuple[int, ...]) -> "np.ma.MaskedArray[Any, Any]":
        data = words_of(self._data, self._texts) if self._is_text else self._data
        return np.ma.MaskedArray(data.reshape(shape), self._gaps.reshape(shape))
