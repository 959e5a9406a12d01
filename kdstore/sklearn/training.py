"""What an estimator asks of its training set, wherever that is kept."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from kdstore.index.stored.schema import Schema
from kdstore.index.values import Array, Ints
from kdstore.learn.labels import Labels
from kdstore.learn.voters import Queries, Voters

Output: TypeAlias = Labels | Array
"""One column of y."""


class Readable(Protocol):
    """One column of y, by id."""

    def classes(self) -> Array: ...
    def labels(self, ids: Ints) -> Labels: ...
    def numbers(self, ids: Ints) -> Array: ...


class Training(NamedTuple):
    """A training set at one moment."""

    voters: Voters
    outputs: Sequence[Readable]
    id_limit: int
    schema: Schema
    own_points: Callable[[], Queries]
