"""Choose the format of each input path."""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from kdstore.errors import InputError
from kdstore.io.binary import Hdf5, Las, Npy, Parquet, Ply
from kdstore.io.grid import Workbook
from kdstore.io.source import Options, Source, listing
from kdstore.io.text import COMPRESSIONS, Delimited, JsonRecords, Xyz

FORMATS: dict[str, type[Source]] = {
    **dict.fromkeys(["csv", "tsv", "txt"], Delimited),
    "xyz": Xyz,
    **dict.fromkeys(["jsonl", "ndjson", "json"], JsonRecords),
    **dict.fromkeys(["xlsx", "xlsm", "xls", "ods"], Workbook),
    **dict.fromkeys(["parquet", "pq"], Parquet),
    "npy": Npy,
    **dict.fromkeys(["h5", "hdf5"], Hdf5),
    **dict.fromkeys(["las", "laz"], Las),
    "ply": Ply,
}
_GZIP_MAGIC = b"\x1f\x8b"


def extension(path: Path) -> str:
    """The extension that names the format: csv for Places.CSV.gz."""
    plain = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    return plain.suffix.lower().removeprefix(".")


def open_sources(paths: Iterable[Path], options: Options) -> Iterator[Source]:
    for path in paths:
        if str(path) == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
            yield _spooled(path, options)
        elif path.is_dir():
            yield from open_sources(_files_in(path), options)
        else:
            path.open("rb").close()  # a missing or unreadable file fails as it usually does
            yield _format_of(path, options)(path, str(path), options)


def _format_of(path: Path, options: Options) -> type[Source]:
    name = options.format or extension(path) or "csv"
    if name not in FORMATS:
        raise InputError(
            f"{path}: unknown format {name!r}; give --input-format one of {', '.join(FORMATS)}"
        )
    return FORMATS[name]


def _files_in(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "_", "~")))
    files = sorted(path for path in visible if extension(path) in FORMATS)
    if len({FORMATS[extension(path)] for path in files}) != 1:
        found = listing(sorted({extension(path) for path in files})) or "no known format"
        raise InputError(f"{folder} holds files of {found}; name the files to read")
    return files


def _spooled(path: Path, options: Options) -> Source:
    """Copy a pipe to a temporary file, since types are settled in a pass of their own."""
    piped, kind = str(path) == "-", _format_of(path, options)
    with nullcontext(sys.stdin.buffer) if piped else path.open("rb") as pipe:
        start = pipe.read(2)
        handle, name = tempfile.mkstemp(".gz" if start == _GZIP_MAGIC else "", "kdstore-")
        source = kind(Path(name), "standard input" if piped else str(path), options)
        weakref.finalize(source, os.unlink, name)
        with open(handle, "wb") as copy:
            copy.write(start)
            shutil.copyfileobj(pipe, copy)
    return source
