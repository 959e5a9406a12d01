"""How much spare room a new file gets, and when a file is worth replacing.

Spare rows are holes, which take no disk. They still count in the size that `ls` shows and that a
plain copy writes, so a fresh file gets few and a file that has been seen to grow gets many.
"""

import math
from collections.abc import Mapping

from kdstore.storage.container import PAGE, ArraySpec

FRESH_SPARE = 0.25
GROWN_SPARE = 1.0

# The arrays also share this part of the spare room equally, so that one that is empty now, such
# as the deletions of a fresh index, has room in proportion to the file that it would force out.
_SHARED_PART = 1 / 6
_LEAST_SHARED_BYTES = 256 << 10
_LEAST_SPARE_ROWS = 2
_CACHE_LINE = 64

_SLOT_BYTES_PER_ARRAY = 1536  # An extent takes some 30 bytes, so this is about 50 blocks.

_MOST_DEAD_PER_LIVE = 0.6
_TOLERATED_DEAD_BYTES = 256 << 10


def capacities(
    specs: Mapping[str, ArraySpec], rows: Mapping[str, int], spare: float
) -> dict[str, int]:
    """The rows to allocate to each array of a file that must hold `rows`."""
    total = sum(rows[name] * spec.row_bytes for name, spec in specs.items())
    shared = max(total * spare * _SHARED_PART, _LEAST_SHARED_BYTES)
    least_bytes = max(int(shared / len(specs)), PAGE)
    result = {}
    for name, spec in specs.items():
        least_rows = max(-(-least_bytes // spec.row_bytes), _LEAST_SPARE_ROWS)
        wanted = rows[name] + max(int(rows[name] * spare), least_rows)
        # h5repack lays arrays end to end, so an odd size would misalign all that follow.
        result[name] = wanted + -wanted % (_CACHE_LINE // math.gcd(_CACHE_LINE, spec.row_bytes))
    return result


def slot_bytes(arrays: int, manifest_bytes: int) -> int:
    """The size of a manifest slot: whole pages, so that a write to one cannot tear the other."""
    wanted = arrays * _SLOT_BYTES_PER_ARRAY + 2 * manifest_bytes
    return PAGE * (1 + wanted // PAGE)


def is_wasteful(live_bytes: int, dead_bytes: int) -> bool:
    return dead_bytes > max(live_bytes * _MOST_DEAD_PER_LIVE, _TOLERATED_DEAD_BYTES)
