"""Find the top splits of a tree at their exact ranks, without holding the points in memory.

This is Floyd and Rivest's selection, for several levels at once. A sample puts a narrow band
around each split. One pass counts the points that clear the bands and keeps those that stop in
one. Among these few the same splits are wanted, at ranks lowered by the counts, and so on until
they fit in memory. A split that turns out to lie outside its band is left for a later round.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kdstore.index.bulk.budget import Budget
from kdstore.index.bulk.pile import Chunk, Pile
from kdstore.index.bulk.scatter import Routes
from kdstore.index.bulk.sieve import Band, Sieve, keys_at, sides
from kdstore.index.bulk.spool import Spool
from kdstore.tree.layout import left_size

Boundary: TypeAlias = tuple[int, float] | None  # an axis and a value
AxisChooser: TypeAlias = Callable[[NDArray[Any], int], int]  # from a sample and its level

_MAX_LEVELS = 8  # a route is one byte
_BAND = 2.5  # half a band, in square roots of a node's sample: five standard deviations
_MOST_IN_BANDS = 0.35
_SAMPLE_SIZES = (1024, 1 << 21)
_AXIS_SAMPLE = 4096


class Part(NamedTuple):
    node: int
    size: int
    boundary: Boundary  # the split between this part and the one before it

    @property
    def level(self) -> int:
        return self.node.bit_length() - 1


class Cuts:
    """Exact splits that divide some points into subtrees, of at most `fitting` if one round can."""

    def __init__(
        self,
        points: Spool,
        budget: Budget,
        fitting: int,
        choose_axis: AxisChooser,
        phase: str | None,
    ) -> None:
        count = len(points)
        self._choose_axis = choose_axis
        self._axes: dict[int, int] = {}
        self._random = np.random.default_rng(count)
        affordable = (
            budget.working_rows(4 * points.row_bytes + 96) // 2
        )  # the bands fill memory too
        self._sample_size = int(np.clip(min(affordable, count // 64), *_SAMPLE_SIZES))
        ranks = dict(_ranks(1, count, fitting, _levels_for(self._sample_size)))
        keys = Pile(budget, {"points": points, "positions": Spool.borrowing(budget, range(count))})
        self._splits: dict[int, Band] = {}
        while 1 not in self._splits:  # the root's band misses once in a million times
            self._splits = self._select(keys, ranks, phase)
        self.parts = list(self._parts(1, count, None))
        self._sieve = Sieve(self._splits)
        self._part_at = np.zeros(self._sieve.nodes, np.uint8)
        self._part_at[[part.node for part in self.parts]] = range(len(self.parts))

    def route(self, points: NDArray[Any], first: int) -> Routes:
        """The part of each point, where the first has this position in the pile."""
        return self._part_at.take(self._sieve.stops(points, np.arange(first, first + len(points))))

    def _parts(self, node: int, count: int, boundary: Boundary) -> Iterator[Part]:
        if node not in self._splits:
            yield Part(node, count, boundary)
            return
        axis, (value, _), _ = self._splits[node]
        yield from self._parts(2 * node, left_size(count), boundary)
        yield from self._parts(2 * node + 1, count - left_size(count), (axis, value))

    def _select(self, keys: Pile, ranks: dict[int, int], phase: str | None) -> dict[int, Band]:
        """For each node that can be settled, the split with `ranks[node]` keys on its left."""
        if len(keys) <= self._sample_size:
            return self._bands(keys.read(0, len(keys)), len(keys), ranks)
        sample = keys.sample(self._sample_size, self._random, phase and "sampling")
        bands = self._bands(sample, len(keys), ranks)
        del sample
        if not bands:
            return {}
        with Pile(keys.budget) as undecided:
            passed = _sift(keys, bands, undecided, phase)
            remaining = {node: ranks[node] - passed[2 * node] for node in bands}
            found = self._select(undecided, remaining, None) if len(undecided) else {}
        splits: dict[int, Band] = {}
        for node, split in sorted(found.items()):
            if bands[node].low <= split.low <= bands[node].high and (
                node == 1 or node // 2 in splits
            ):
                splits[node] = split
        return splits

    def _bands(self, sample: Chunk, count: int, ranks: dict[int, int]) -> dict[int, Band]:
        """A band around each split, from a sample of `count` keys. With them all, it is empty."""
        bands = {}
        sampled = len(sample["points"])
        waiting = [(1, sample["points"], sample["positions"])]
        while waiting:
            node, points, positions = waiting.pop()
            if node not in ranks or (rank := ranks[node] * sampled // count) < 0:
                continue
            if not len(points) or (sampled == count and rank >= len(points)):
                continue
            if node not in self._axes:
                few = points[:: 1 + len(points) // _AXIS_SAMPLE]
                self._axes[node] = self._choose_axis(few, node.bit_length() - 1)
            values = np.ascontiguousarray(points[:, self._axes[node]])
            margin = 0 if sampled == count else math.ceil(_BAND * math.sqrt(len(points)))
            rank = min(rank, len(points) - 1)
            low, split, high = keys_at(values, positions, (rank - margin, rank, rank + margin))
            bands[node] = Band(self._axes[node], low, high)
            for child, rows in enumerate(sides(values, positions, split), 2 * node):
                if child in ranks:
                    waiting.append((child, points.take(rows, axis=0), positions.take(rows)))
        return bands


def _sift(keys: Pile, bands: dict[int, Band], undecided: Pile, phase: str | None) -> list[int]:
    """Keep the keys that stop in a band, and count the others that pass through each node."""
    sieve = Sieve(bands)
    banded = np.isin(np.arange(sieve.nodes), list(bands))

    def sift(start: int, stop: int) -> tuple[NDArray[np.intp], Chunk]:
        chunk = keys.read(start, stop)
        stops = sieve.stops(chunk["points"], chunk["positions"])
        kept = np.flatnonzero(banded.take(stops))
        counts = np.bincount(stops, minlength=sieve.nodes)
        return counts, {name: rows.take(kept, axis=0) for name, rows in chunk.items()}

    passed = np.zeros(sieve.nodes, np.int64)
    for counts, kept in keys.budget.sweep(len(keys), keys.row_bytes, sift, phase):
        passed += counts
        undecided.append(kept)
    for node in sorted(bands, reverse=True):
        passed[node] = passed[2 * node] + passed[2 * node + 1]
    return [int(count) for count in passed]


def _ranks(node: int, count: int, fitting: int, levels: int) -> Iterator[tuple[int, int]]:
    """Each node to split, and the size of its left side."""
    if count > fitting and levels:
        left = left_size(count)
        yield node, left
        yield from _ranks(2 * node, left, fitting, levels - 1)
        yield from _ranks(2 * node + 1, count - left, fitting, levels - 1)


def _levels_for(sample_size: int) -> int:
    """As many levels as leave most points outside the bands."""
    shares = np.cumsum(2 * _BAND * np.sqrt(2.0 ** np.arange(_MAX_LEVELS) / sample_size))
    return int(np.count_nonzero(shares <= _MOST_IN_BANDS))
