"""The collector of the one nearest point."""

import numpy as np

from kdstore.native import Lanes, Span
from kdstore.native.lanes import (
    after,
    bits,
    first_bit,
    from_bits,
    full,
    lane,
    least,
    minimum,
    prefetch,
    rarely,
    where,
)
from kdstore.tree.layout import LEAF, NO_ID, WHOLE_LEAF
from kdstore.tree.nearest.base import Nearest
from kdstore.tree.rule import Rule


class One(Nearest):
    """k = 1: the bound is the answer. Its id is read late, as that often misses the cache."""

    reads_ids = 0

    best: Span  # starts at its id
    nothing: Span  # holds -1

    def begin(self, rule: Rule, row: int) -> None:
        self.reset(rule)
        self.best = self.nothing

    def last_id(self) -> int:
        best_id: int = self.best[0]
        return best_id & NO_ID

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        if rarely(rows != WHOLE_LEAF):
            keys = where(from_bits(rows, LEAF), keys, np.inf)
        key = least(keys)
        # Ids ascend within a leaf, so the first of equal keys is the right one.
        nearest = after(ids, first_bit(bits(keys == key)) & (LEAF - 1))
        better = key < self.bound
        if rarely(key == self.bound):
            better = nearest[0] <= self.last_id()
        self.best = where(better, nearest, self.best)
        self.reach = where(better, key * self.leeway, self.reach)
        self.bound = minimum(key, self.bound)
        prefetch(self.best, 0, 1)

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        distance = lane(rule.distances(full(self.bound, 1)), 0)
        if self.best[0] >= 0 and distance <= self.max_distance:
            distances[row], ids[row] = distance, self.best[0]
        else:
            distances[row], ids[row] = np.inf, -1
