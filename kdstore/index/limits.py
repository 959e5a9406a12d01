"""The sizes past which input is refused. docs/limits.md states them."""

from collections.abc import Sequence

from kdstore.errors import InputError
from kdstore.tree.layout import MAX_DIMS as MAX_DIMS

MAX_ID = 2**63 - 1
MAX_COLUMNS = 1_000
MAX_CATEGORIES = 1_000_000
"""On one nominal axis. Codes are stored as coordinates, and float32 counts only to 2**24."""
MAX_CATEGORY_LENGTH = 1_000
MAX_TEXT_LENGTH = 2**24
"""Characters in one stored value."""
MAX_TEXT_ENTRIES = 2**32
"""In one column of one segment, where a 32-bit code stands for each."""
MAX_NOTES_LENGTH = 2**24
"""Characters in all the names of coordinates and columns, and the attrs, together."""


def require_at_most(limit: int, amount: int, what: str) -> None:
    if amount > limit:
        raise InputError(f"too many {what}: {amount:,}, and the limit is {limit:,}")


def require_storable(words: Sequence[str], most: int, label: str) -> None:
    if words:
        require_at_most(most, max(map(len, words)), f"characters in a value of {label}")
    for word in () if all(map(str.isascii, words)) else words:
        try:
            word.encode()
        except UnicodeEncodeError:
            raise InputError(f"{label} has {word!r:.60}, which is not valid Unicode") from None
