"""Show values to a person. Users' text stays text: it never moves the cursor or sets a colour."""

import re
from collections.abc import Sequence

# Control characters, and those that turn the direction of the text around.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with control characters spelled out, as \\x1b or \\n."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def readable(value: object) -> str:
    """A value for reading, not for parsing: floats are rounded and None is blank."""
    if isinstance(value, float):
        return f"{value:.10g}" if abs(value) >= 1000 else f"{value:.7g}"
    return "" if value is None else str(value)


def readable_point(values: Sequence[object]) -> str:
    return f"({', '.join(map(readable, values))})"


def aligned(rows: Sequence[Sequence[str]], to_the_right: Sequence[bool]) -> str:
    """Rows of cells as lines with their columns lined up."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, right: bool) -> str:
        space = " " * (width - _width(cell))
        return space + cell if right else cell + space

    return "\n".join("  ".join(map(padded, row, widths, to_the_right)).rstrip() for row in cells)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
