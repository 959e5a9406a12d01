"""The collector of any number of nearest points."""

from typing import Self

import numpy as np

from kdstore.native import Lanes, Span
from kdstore.native.lanes import (
    count_bits,
    load,
    store_chosen,
)
from kdstore.tree.layout import LEAF
from kdstore.tree.nearest.base import Nearest
from kdstore.tree.pairs import SLACK, sort_pairs
from kdstore.tree.rule import Rule


class Many(Nearest):
    """Any k: candidates pile up, and are cut back to k whenever their room is full."""

    used: int
    room: int
    keys: Span
    ids: Span

    def private(self) -> Self:
        room = self.wanted + self.wanted // 2 + LEAF + SLACK
        return self.replaced(keys=np.empty(room), ids=np.empty(room, np.int64))

    def begin(self, rule: Rule, row: int) -> None:
        self.reset(rule)
        self.used, self.room = 0, self.wanted

    def offer(self, rule: Rule, keys: Lanes, ids: Span, rows: int) -> None:
        hits = self.hits(keys, ids, rows)
        if not hits:
            return
        store_chosen(self.keys, self.used, keys, hits)
        store_chosen(self.ids, self.used, load(ids, 0, LEAF), hits)
        self.used += count_bits(hits)
        if self.used >= self.room:
            last = self.wanted - 1
            sort_pairs(self.keys, self.ids, 0, self.used, last, last + 1)
            self.tighten(self.keys[last], self.ids[last])
            self.used, self.room = self.wanted, len(self.keys) - LEAF - SLACK

    def finish(self, rule: Rule, row: int, distances: Span, ids: Span) -> None:
        sort_pairs(self.keys, self.ids, 0, self.used, 0, self.wanted)
        self.write(rule, self.keys, self.ids, min(self.used, self.wanted), row, distances, ids)
