"""Spot the row of sums that people put below a table."""

import re

import numpy as np

from kdstore.io.source import Batch


class Totals:
    def __init__(self) -> None:
        self.rows = 0
        self._sums: dict[str, float] = {}
        self._last: Batch = {}

    def add(self, batch: Batch, rows: int) -> None:
        self.rows += rows
        self._last = batch if rows else self._last
        for name, column in batch.items():
            if isinstance(column, np.ndarray):
                with np.errstate(all="ignore"):
                    total = float(np.ma.filled(column, 0).sum(dtype=float))
                self._sums[name] = self._sums.get(name, 0.0) + total

    def are_in_last_row(self) -> bool:
        """Whether the last row says "total", and holds the sum of a column."""
        labelled = summed = False
        for name, column in self._last.items():
            if isinstance(column, np.ndarray):
                last = float(np.ma.filled(column[-1:], 0)[0])
                summed |= last != 0 and bool(np.isclose(2 * last, self._sums[name], rtol=1e-3))
            else:
                labelled |= bool(re.match(r"(?i)(grand )?(totals?|sum)\b", str(column[-1])))
        return labelled and summed and self.rows > 2
