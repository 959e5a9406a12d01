"""Trees and storage joined into an index that can be changed under its readers.

    reading   handle -> snapshot -> segment -> idmap, deletions, columns -> text
    input     intake -> form -> sources -> values
    writing   building, transaction -> pending, revision -> merging, staging -> bulk

A commit is a schema and a few immutable segments, each a tree with its ids and columns. An add
writes a new segment, into which small ones merge; a delete writes a list of rows beside one.
"""

from kdstore.index.handle import Index
from kdstore.index.opening import build, open_index
from kdstore.index.stored.snapshot import Rows
from kdstore.index.validation import Report, validate

__all__ = ["Index", "Report", "Rows", "build", "open_index", "validate"]
