"""Queries on a snapshot: their arguments, their plan, their threads and their results."""

from kdstore.index.search.filters import Filter
from kdstore.index.search.inspection import Cell, Explanation
from kdstore.index.search.results import Hits, Neighbours
from kdstore.index.search.searching import Searching

__all__ = ["Cell", "Explanation", "Filter", "Hits", "Neighbours", "Searching"]
