"""Checks on the records that are read from a file, which may hold anything."""

from collections.abc import Mapping
from typing import Any

from kdstore.errors import CorruptIndexError
from kdstore.index.values import Array
from kdstore.storage import Draft, Version


def damaged(path: str, problem: str) -> CorruptIndexError:
    return CorruptIndexError(f"{path} is damaged: {problem}")


def whole_number(record: Mapping[str, Any], name: str, least: int, most: int, where: str) -> int:
    value = record.get(name)
    if type(value) is not int or not least <= value <= most:
        raise CorruptIndexError(f"{where} has {value!r:.40} as its {name}")
    return value


def arrays_of(source: Version | Draft, key: str) -> dict[str, Array]:
    return {name: source.array(key, name) for name in source.blocks[key].extents}


def require_intact(source: Version | Draft, key: str) -> None:
    """Check a block's checksums."""
    for problem in source.problems(key):
        raise damaged(source.path, problem)
