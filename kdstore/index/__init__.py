"""Trees and storage joined into an index that can be changed under its readers.

    opening, handle   the public calls
    inputs/           a caller's arrays and tables, as checked batches
    writing/, bulk/   new segments and commits, within a memory budget
    stored/           what a commit holds, as a reader sees it
    search/           queries and filters

A commit is a schema and a few immutable segments, each a tree with its ids and columns. An add
writes a new segment, into which small ones merge; a delete writes a list of rows beside one.
"""

from kdstore.index.handle import Index
from kdstore.index.opening import build, open_index
from kdstore.index.stored.snapshot import Rows
from kdstore.index.validation import Report, validate

__all__ = ["Index", "Report", "Rows", "build", "open_index", "validate"]
