"""Pass a tree's arrays to the file, at once or while the next part is being built."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from numpy.typing import NDArray

from kdstore.index.bulk.budget import Budget
from kdstore.native import threads

Append: TypeAlias = Callable[[str, NDArray[Any]], None]
_Arrays: TypeAlias = list[tuple[str, NDArray[Any]]]


class Outbox:
    def __init__(self, append: Append, budget: Budget, count: int) -> None:
        self._append, self._budget, self._count = append, budget, count
        self._waiting: _Arrays = []
        self._holding = False
        self._written = 0

    def put(self, name: str, values: NDArray[Any]) -> None:
        self._waiting.append((name, values))
        if not self._holding:
            self.flush()

    def overlap(self, build: Callable[[], None]) -> None:
        """Write what waits while `build` runs. What that puts waits in its turn."""
        earlier, self._waiting, self._holding = self._waiting, [], True
        self._writing(partial(threads.run, [build, partial(self._write, earlier)], 2))
        self._holding = False

    def flush(self) -> None:
        self._writing(partial(self._write, self._waiting))

    def _writing(self, work: Callable[[], None]) -> None:
        """Progress is reported here, because this is the caller's thread."""
        before = self._written
        work()
        if self._written > before:
            self._budget.report("building", min(self._written / self._count, 1.0))

    def _write(self, arrays: _Arrays) -> None:
        while arrays:
            name, values = arrays.pop(0)
            self._append(name, values)
            self._written += values.size if name == "ids" else 0
