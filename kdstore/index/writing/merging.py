"""Which segments to rewrite.

Every query visits every segment, so there must be few; and every merge rebuilds its points, so a
large segment should be left alone until the smaller ones are a fair share of it. Keeping each
segment many times larger than all those after it does both: the number of segments, and the
times that a point is rewritten, grow with the logarithm of the size.
"""

from collections.abc import Sequence

from kdstore.index.stored.segment import Segment

_RATIOS = (8, 6, 24)
"""The largest segment absorbs the others once they hold an eighth as many points, the second
at a sixth. The later ones wait less, as they are cheap to rewrite and each costs a query time."""
_ALWAYS_ABSORBED = 2048
"""Rebuilding this many points costs less than the commit does anyway."""
_ROWS_PER_DELETED = 4


def to_rewrite(segments: Sequence[Segment], incoming: int) -> list[Segment]:
    """The segments whose live points should join `incoming` new ones in one new segment."""
    worn = [each for each in segments if each.deletions.count * _ROWS_PER_DELETED >= each.count]
    others = sorted((each for each in segments if each not in worn), key=lambda each: -each.live)
    smaller = incoming + sum(each.live for each in segments)
    for place, segment in enumerate(others):
        smaller -= segment.live
        ratio = _RATIOS[min(place, len(_RATIOS) - 1)]
        if smaller and segment.live <= max(smaller * ratio, _ALWAYS_ABSORBED):
            return worn + others[place:]
    return worn
