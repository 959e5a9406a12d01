"""Gather a stored column's values from all the segments.

A value must cost far less than finding its id did, which takes one pass on every core.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kdstore.index.stored.ranks import ABSENT
from kdstore.index.stored.segment import Segment, locate
from kdstore.index.stored.text import Words
from kdstore.index.values import TEXT, Array, DType, Flags, Ints
from kdstore.native import Span, kernel, threads
from kdstore.native.lanes import maximum, minimum, prefetch, where

_IDS_IN_A_TASK = 2**17
_AHEAD = 32
_NO_FLAGS = np.empty(0, np.uint8)


def fetch(
    segments: Sequence[Segment], name: str, dtype: DType, ids: Ints, gaps: Flags
) -> Array | None:
    """The values of the ids, or None unless each is live exactly once.

    `gaps` marks the ids that stand for no point, and gains the values that are missing.
    """
    columns = [segment.column(name) for segment in segments]
    texts = [column.entries for column in columns if column.entries is not None]
    words = Words(texts, len(ids)) if dtype == TEXT else None
    values, wanted, found = np.empty(len(ids), dtype), len(ids) - np.count_nonzero(gaps), []

    def fill(part: slice) -> None:
        # The kernel moves numbers as integers of their size, and text as codes.
        asked, marks = ids[part], gaps[part]
        data = np.full(len(asked), -1) if words else values[part].view(f"i{dtype.itemsize}")
        for place, (segment, column) in enumerate(zip(segments, columns, strict=True)):
            source = column.data if words else column.data.view(data.dtype)
            plus = words.first_codes[place] if words else 0
            present = _NO_FLAGS if column.present is None else column.present
            ranks = _ranks(segment, asked)
            found.append(_gather(*ranks, source, plus, present, data, marks.view(np.uint8)))
        if marks.any():
            data[marks] = -1 if words else 0
        if words:
            words.put(data, values[part])

    step = _IDS_IN_A_TASK if all(each.id_map.is_quick for each in segments) else len(ids) + 1
    tasks = [partial(fill, slice(start, start + step)) for start in range(0, len(ids), step)]
    threads.run(tasks, threads.worker_count(None) if len(tasks) > 1 else 1)
    return values if sum(found) == wanted else None


def _ranks(segment: Segment, ids: Ints) -> tuple[Ints, int, Array]:
    """Keys, what to take from a key to get its rank, and which ranks are live if not all."""
    if segment.id_map.dense:
        if not segment.deletions.count:
            return ids, segment.id_map.first, _NO_FLAGS
        if (live := segment.live_ranks_for(len(ids))) is not None:
            return ids, segment.id_map.first, live.view(np.uint8)
    found = next(locate([segment], ids), None)
    if found and isinstance(found.places, slice):
        return found.ranks, 0, _NO_FLAGS
    every = np.full(len(ids), ABSENT)
    if found:
        every[found.places] = found.ranks
    return every, 0, _NO_FLAGS


@kernel
def _gather(
    keys: Span, first: int, live: Span, source: Span, plus: int, present: Span, to: Span, gaps: Span
) -> int:
    found, last = 0, len(keys) - 1
    for at in range(len(keys)):
        soon = minimum(keys[minimum(at + _AHEAD, last)] - first, len(source))
        prefetch(source, maximum(soon, 0), 1)
        rank = keys[at] - first
        if 0 <= rank < len(source) and (len(live) == 0 or live[rank] != 0):
            to[at] = source[rank] + plus
            found += 1
            if len(present):
                gaps[at] = where(present[rank] == 0, 1, 0)
    return found
