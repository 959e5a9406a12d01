"""Durable named arrays in one HDF5 file. Nothing here knows about geometry.

libhdf5 writes a file's structure once: one contiguous dataset per array, with spare rows at the
end, and a dataset of two manifest slots. From then on kdstore reads the file through a map and
writes it with `pwrite`, because libhdf5 cannot change a file safely under a crash or a reader.

    manifest   | slot A | slot B |          generation, and the rows that each block owns
    an array   | block | dead | block | spare ........ |

Committed rows never change. A `Draft` appends blocks to the spare rows and then replaces the
manifest; a `Version` is the file as one manifest describes it, and needs no lock. When the spare
rows run out, or too many are dead, the draft copies the live blocks to a new file and renames it
over the old one, which its readers keep until they move on.
"""

from kdstore.storage.container import FORMAT_VERSION, ArraySpec
from kdstore.storage.draft import Draft
from kdstore.storage.manifest import Block, Extent
from kdstore.storage.version import Version
from kdstore.storage.writer import BlockWriter

__all__ = ["FORMAT_VERSION", "ArraySpec", "Block", "BlockWriter", "Draft", "Extent", "Version"]
