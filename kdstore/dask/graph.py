"""Tasks in one layer of a Dask graph.

An exchange has a task for each pair of a block and a shard. `dask.delayed` would give each its own
layer and a copy of the list of layers before it, which takes quadratic time.
"""

import uuid
from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef


class Graph:
    def __init__(self) -> None:
        self._name = uuid.uuid4().hex
        self._tasks: dict[tuple[str, int], Any] = {}
        self._inputs: dict[Any, Any] = {}

    def share(self, value: object) -> Any:
        """A reference to a value that many tasks take, so that a worker gets it once."""
        key = self._key(type(value).__name__)
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A reference to a call's result. Arguments may be references or delayed objects."""
        key = self._key(function.__name__)
        self._tasks[key] = Task(key, function, *map(self._argument, arguments))
        return TaskRef(key)

    def items(self, reference: Any, count: int) -> list[Any]:
        """A reference to each item of a result, which Dask can then move separately."""
        return [self.call(getitem, reference, item) for item in range(count)]

    def finish(self, references: Sequence[Any]) -> list[Any]:
        """Delayed objects for these results."""
        graph = HighLevelGraph.from_collections(self._name, self._tasks, [*self._inputs.values()])
        return [Delayed(reference.key, graph, layer=self._name) for reference in references]

    def _key(self, label: str) -> tuple[str, int]:
        return f"{label}-{self._name}", len(self._tasks)

    def _argument(self, value: Any) -> Any:
        if not isinstance(value, Delayed):
            return value
        self._inputs[value.__dask_layers__()] = value
        return TaskRef(value.key)
