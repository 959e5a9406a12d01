"""Collectors of the k nearest points. Each size of k has the one that suits it."""

from typing import NamedTuple

import numpy as np

from kdstore.native import Scratch
from kdstore.tree.layout import Array
from kdstore.tree.nearest.base import Nearest
from kdstore.tree.nearest.few import SLOTS, Few, Few32, Few64
from kdstore.tree.nearest.many import Many
from kdstore.tree.nearest.one import One
from kdstore.tree.nearest.whole import Whole, Whole32, Whole64
from kdstore.tree.pairs import SLACK

__all__ = ["Nearest", "Request"]

_NO_NEIGHBOUR = np.array([-1])
_KEYS, _IDS = Scratch(np.float64, SLOTS + SLACK), Scratch(np.int64, SLOTS + SLACK)
_MOST_ID_BITS = 44  # of a float's 52, which leaves room for keys up to 255


class Request(NamedTuple):
    """The k nearest out of so many points."""

    k: int
    points: int
    max_distance: float
    leeway: float
    own_ids: Array = np.empty(0, np.int64)

    @property
    def wanted(self) -> int:
        return self.k + bool(len(self.own_ids))

    def collector(self) -> Nearest:
        """A collector for any keys."""
        if self.wanted == 1:
            return One(*self._common(1), _NO_NEIGHBOUR, _NO_NEIGHBOUR)
        wanted = min(self.wanted, max(self.points, 1))
        for few in (Few, Few32, Few64):
            if wanted < few.lanes:
                ranking = Scratch(np.int32, few.lanes)
                return few(*self._common(wanted), 0, 0, ranking, _KEYS, _IDS, _KEYS, _IDS)
        return Many(*self._common(wanted), 0, 0, _KEYS, _IDS)

    def collector_of_whole_keys(self, id_limit: int) -> Nearest | None:
        """A collector for ids below a limit, if there is one for this k."""
        id_bits = id_limit.bit_length()
        for whole in (Whole, Whole32, Whole64):
            if 1 < self.wanted <= whole.lanes and id_bits <= _MOST_ID_BITS:
                origin, ranking = 2.0 ** (52 - id_bits), Scratch(np.float64, whole.lanes)
                return whole(*self._common(self.wanted), origin, 0, ranking, _KEYS, _IDS)
        return None

    def _common(self, wanted: int) -> tuple[float, float, int, int, float, float, Array, int]:
        return 0.0, 0.0, wanted, self.k, self.max_distance, self.leeway, self.own_ids, 0
