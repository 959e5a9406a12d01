"""What the collectors of the k nearest points share."""

import numpy as np

from kdstore.native import Lanes, Span
from kdstore.native.lanes import (
    bits,
    load,
    minimum,
    prefetch,
    store,
)
from kdstore.tree.layout import LEAF, NO_ID
from kdstore.tree.pairs import keys_to_distances
from kdstore.tree.rule import Rule
from kdstore.tree.walk import LARGEST_KEY, ROUNDING, Collector


class Nearest(Collector):
    """The k-th key so far is at most `bound`."""

    tightens = 1

    bound: float
    wanted: int
    width: int  # of a row of the result
    max_distance: float
    leeway: float  # the share of the bound that boxes must beat: 1 unless eps is given
    own_ids: Span  # for each query an id to leave out; or empty
    bound_id: int  # the largest id that is wanted at a key of exactly `bound`

    def reset(self, rule: Rule) -> None:
        self.bound = minimum(rule.key_of(self.max_distance * (1 + ROUNDING)), LARGEST_KEY)
        self.reach = self.bound
        self.bound_id = NO_ID

    def tighten(self, bound: float, bound_id: int) -> None:
        self.bound, self.bound_id = bound, bound_id
        self.reach = bound * self.leeway

    def last_id(self) -> int:
        return self.bound_id

    def expect(self, row: int, distances: Span, ids: Span) -> None:
        for at in range(0, minimum(self.width + 7, 64), 8):
            prefetch(distances, row * self.width + minimum(at, self.width - 1), 1)
            prefetch(ids, row * self.width + minimum(at, self.width - 1), 1)

    def hits(self, keys: Lanes, ids: Span, rows: int) -> int:
        """A bit for each row that comes before the bound."""
        hits: int = rows & bits(keys <= self.bound)
        if self.bound_id != NO_ID and hits:
            hits &= bits((keys < self.bound) | (load(ids, 0, LEAF) < self.bound_id))
        return hits

    def write(
        self, rule: Rule, keys: Span, found: Span, count: int, row: int, distances: Span, ids: Span
    ) -> None:
        """Turn sorted pairs into a row of the result."""
        keys_to_distances(rule, keys, found, count)
        while count and keys[count - 1] > self.max_distance:
            count -= 1
        at, stop = row * self.width, (row + 1) * self.width
        copied = 0
        if len(self.own_ids):
            own = self.own_ids[row]
            while copied < count and at < stop:
                distances[at], ids[at] = keys[copied], found[copied]
                at += found[copied] != own
                copied += 1
        elif count >= 4:
            # The last step overlaps the one before, so as not to touch another row.
            for step in range(0, count, 4):
                copied = minimum(step, count - 4)
                store(distances, at + copied, load(keys, copied, 4))
                store(ids, at + copied, load(found, copied, 4))
            at += count
        else:
            for copied in range(count):
                distances[at + copied], ids[at + copied] = keys[copied], found[copied]
            at += count
        for missing in range(at, stop):
            distances[missing], ids[missing] = np.inf, -1
