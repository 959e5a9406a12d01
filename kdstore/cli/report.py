"""Compare predictions with the true values, a batch at a time."""

from collections import Counter
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from kdstore.cli.console import counted, say
from kdstore.terminal import aligned, readable

_MOST_CLASSES = 30
_CONFUSIONS_LISTED = 10


class ClassReport:
    def __init__(self) -> None:
        self._pairs: Counter[tuple[Any, Any]] = Counter()

    def add(self, truth: NDArray[Any], predicted: NDArray[Any]) -> None:
        true, guessed = _where_known(truth, predicted)
        self._pairs.update(zip(true.tolist(), guessed.tolist(), strict=True))

    def show(self) -> None:
        if not (total := self._pairs.total()):
            return
        right = sum(count for (true, guessed), count in self._pairs.items() if true == guessed)
        say(f"Accuracy {right / total:.4f} ({right:,} of {total:,})")
        classes = sorted({label for pair in self._pairs for label in pair})
        if len(classes) <= _MOST_CLASSES:
            rows = [["true \\ predicted", *classes]]
            rows += [[true, *(self._pairs[true, guess] for guess in classes)] for true in classes]
        else:
            wrong = [[*pair, n] for pair, n in self._pairs.most_common() if pair[0] != pair[1]]
            rows = [["true", "most often confused with", "count"], *wrong[:_CONFUSIONS_LISTED]]
        cells = [list(map(readable, row)) for row in rows]
        click.echo(aligned(cells, [False] + [True] * len(rows[0])), err=True)


class ValueReport:
    def __init__(self) -> None:
        self._count = 0
        self._mean = self._variation = self._squared_error = 0.0

    def add(self, truth: NDArray[Any], predicted: NDArray[Any]) -> None:
        true, guessed = (side.astype(np.float64) for side in _where_known(truth, predicted))
        if not len(true):
            return
        self._squared_error += float(np.square(true - guessed).sum())
        # Chan's update, since a sum of squares would cancel on values with a large offset.
        shift, share = float(true.mean()) - self._mean, len(true) / (self._count + len(true))
        self._variation += len(true) * float(true.var()) + shift**2 * self._count * share
        self._mean += shift * share
        self._count += len(true)

    def show(self) -> None:
        if self._count:
            fit = f"{1 - self._squared_error / self._variation:.4f}" if self._variation else "n/a"
            error = (self._squared_error / self._count) ** 0.5
            say(f"R² {fit}, RMSE {error:.6g} ({counted(self._count, 'row')})")


def _where_known(*sides: NDArray[Any]) -> list[NDArray[Any]]:
    unknown = np.any([np.ma.getmaskarray(side) | (side != side) for side in sides], axis=0)
    return [np.ma.getdata(side)[~unknown] for side in sides]
