"""Building within a memory budget: rows wait in piles, which go to disk when memory runs short."""

from kdstore.index.bulk.budget import Budget, Progress, parse_memory
from kdstore.index.bulk.parts import write_tree
from kdstore.index.bulk.pile import Pile
from kdstore.index.bulk.sorting import sort_by_id

__all__ = ["Budget", "Pile", "Progress", "parse_memory", "sort_by_id", "write_tree"]
