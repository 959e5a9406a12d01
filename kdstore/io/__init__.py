"""Point files in, result files out. docs/files.md describes the formats."""

from kdstore.io.reader import Reader, read
from kdstore.io.writers import write

__all__ = ["Reader", "read", "write"]
