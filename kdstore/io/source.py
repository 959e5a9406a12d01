"""What every input format offers to the reader."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from kdstore.errors import InputError, MissingExtraError
from kdstore.io.arrays import Cells, Column
from kdstore.io.cells import Notation

Batch: TypeAlias = dict[str, Column | Cells]
"""Consecutive rows of a file: numbers where the format has them, cells where it has text."""


@dataclass(frozen=True)
class Options:
    """How to read a file. `kdstore.io.read` describes each option."""

    format: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    header: bool | None = None
    skip: int | None = None
    dataset: str | None = None


class Source(ABC):
    """One input file, which can be read more than once."""

    uniform = False
    """Whether the first rows tell the type of every column."""

    def __init__(self, path: Path, label: str, options: Options) -> None:
        self.path = path
        self.label = label
        self.options = options
        self.notation = Notation(options.decimal or ".", options.thousands)
        self.notes: list[str] = []
        self.is_wanted: Callable[[str], bool] = lambda name: True
        """Whether a column is needed. A format may leave out the others, where that saves work."""

    @abstractmethod
    def batches(self, size: int) -> Iterator[Batch]:
        """Yield every row, in batches of about `size` values."""

    def wanted(self, names: list[str]) -> list[str]:
        return list(filter(self.is_wanted, names)) or names

    def declares_text(self, name: str) -> bool:
        """Whether the file itself says that a column's cells are text, even if they are digits."""
        return self.uniform

    def locate(self, row: int) -> str:
        """Where a person finds the data row with this number, counted from 0."""
        return f"row {row}"

    def choose_dataset(self, names: Sequence[str], noun: str) -> str:
        """The sheet or dataset that was asked for, or else the only one."""
        wanted = self.options.dataset
        if wanted in names:
            return str(wanted)
        if wanted is None and len(names) == 1:
            return names[0]
        if not names:
            raise InputError(f"{self.label} has no {noun} with rows")
        problem = f"no {noun} {wanted!r}" if wanted else f"several {noun}s"
        raise InputError(f"{self.label} has {problem}; give --{noun} one of {listing(names)}")


def positional_names(count: int) -> list[str]:
    """The names of columns that have none."""
    return [f"column{number}" for number in range(1, count + 1)]


def require_distinct(names: Sequence[str], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{where}: {count} columns are named {name!r}; rename one")


def listing(names: Sequence[str], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(f"Reading {extra.upper()} files", extra) from error
