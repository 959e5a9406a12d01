"""The commands that write an index: build, add, delete and rebuild."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np
from rich.filesize import decimal as readable_size

import kdstore
from kdstore.cli import options, values
from kdstore.cli.console import counted, progress_bar, say, show_fields
from kdstore.errors import IndexExistsError, InputError

if TYPE_CHECKING:
    from kdstore.io import Reader
    from kdstore.io.arrays import Table
    from kdstore.io.roles import Roles

_id_option = click.option("--id", metavar="COL", help="Column of unique whole numbers to be ids.")
_float32_option = click.option("--float32", is_flag=True, help="Round coordinates to float32.")


@click.command()
@options.index_argument
@options.inputs_argument
@click.option("--coords", type=options.NAMES, help="Coordinate columns.  [default: by their names]")
@_id_option
@click.option("--target", metavar="COL", help="Column for 'tune' and 'predict' to learn.")
@click.option("--store", type=options.NAMES, help="Columns to store.  [default: all the others]")
@click.option("--metric", metavar="NAME", help=f"One of {values.METRICS}")
@click.option("--scale", type=click.Choice(["standard", "minmax"]), help="Even out the features.")
@click.option(
    "--split", type=click.Choice(["variance", "cycle"]), default="variance", help="Choice of axis."
)
@_float32_option
@click.option("--overwrite", is_flag=True, help="Replace INDEX if it exists.")
@options.memory_options
@options.workers_option
@options.input_options
def build(
    path: Path,
    inputs: tuple[Path, ...],
    coords: list[str] | None,
    id: str | None,
    target: str | None,
    store: list[str] | None,
    metric: str | None,
    float32: bool,
    **settings: Any,
) -> None:
    """Build an index from files of points.

    INPUT is a CSV, TSV, Parquet, JSON Lines, xlsx, npy, HDF5, LAS, LAZ, PLY or XYZ file, a
    folder of them, or - for standard input. Columns named like latitude and longitude give
    distances in metres on the globe.

    \b
    Example:
      kdstore build places.h5 places.csv
      kdstore build flowers.h5 flowers.csv --target species --scale standard
    """
    from kdstore.io.formats import FORMATS, extension
    from kdstore.io.roles import choose_roles

    distance = values.metric(metric) if metric else None
    if extension(path) in FORMATS.keys() - {"h5", "hdf5"}:
        raise click.UsageError(f"the first argument names the index to write, not data like {path}")
    options.refuse_to_replace(path, *inputs)
    if path.exists() and not settings["overwrite"]:  # known before a long read
        raise IndexExistsError(f"{path} exists; give --overwrite to replace it")
    reader = options.read_input(inputs, settings["memory"])
    settings["memory"] = reader.spare_memory
    if not any(profile.filled for profile in reader.profiles.values()):
        raise InputError(f"{reader.label} has a header but no rows")
    name = metric and metric.lower().partition(":")[0]
    roles = choose_roles(reader, coordinates=coords, id=id, target=target, store=store, metric=name)
    name = name or ("haversine" if roles.geographic else "euclidean")
    _tell_choices(reader, roles, name, scaled=bool(settings["scale"]))
    points: Iterator[Any] = roles.tables(reader)
    if float32:
        points = _rounded(points, roles.coordinates)
    if not reader.named and roles.coordinates == reader.names and not roles.nominal:
        # With no names to remember, later tables are matched by position.
        points = (np.column_stack(list(table.values())) for table in points)
    with (
        progress_bar() as progress,
        reader.naming_lines(),
        kdstore.build(
            path,
            points,
            ids=roles.id,
            columns=roles.stored,
            metric=distance or name,
            attrs={"target": roles.target} if roles.target else {},
            progress=progress,
            **settings,
        ) as index,
    ):
        count, size = len(index), index.info()["disk_bytes"]
    say(f"Built {path}: {counted(count, 'point')}, {readable_size(size)}")


@click.command()
@options.index_argument
@options.inputs_argument
@options.matching_option
@_id_option
@_float32_option
@options.memory_options
@options.timeout_option
@options.input_options
def add(
    path: Path,
    inputs: tuple[Path, ...],
    coords: list[str] | None,
    id: str | None,
    float32: bool,
    **settings: Any,
) -> None:
    """Add the points of files, all in one commit.

    Columns are matched by name. A stored column that INPUT lacks is missing for the new points.

    \b
    Example:
      kdstore add places.h5 more-places.csv
    """
    from kdstore.io.matching import Match

    with kdstore.open(path, "r+", **settings) as index:
        reader = options.read_input(inputs, settings["memory"])
        match = Match(reader, index, coords, id)
        stored = [name for name in index.columns if reader.match(name)]
        if unused := match.unused(stored):
            say(f"Note: the index has no column for {', '.join(unused)}, so it is left out")
        tables = match.additions(stored)
        if float32:
            tables = _rounded(tables, match.axes)
        try:
            with progress_bar() as progress, reader.naming_lines():
                ids = index.add(tables, ids=match.id_name, columns=stored, progress=progress)
        except InputError as error:
            if index.dtype == np.float32 and not float32 and "float32" in str(error):
                error.add_note("--float32 rounds the coordinates to fit.")
            raise
        span = f" with ids from {ids.min()} to {ids.max()}" if len(ids) > 1 else ""
        span = f" with id {ids[0]}" if len(ids) == 1 else span
        say(f"Added {counted(len(ids), 'point')}{span}; {path} holds {len(index):,}")


@click.command()
@options.index_argument
@click.argument("ids", metavar="ID...", nargs=-1, type=click.IntRange(0, 2**63 - 1))
@click.option("--from", "listed", type=options.PATH, help="A file with a column of ids.")
@options.timeout_option
def delete(path: Path, ids: tuple[int, ...], listed: Path | None, timeout: float) -> None:
    """Delete points by id, all in one commit.

    \b
    Example:
      kdstore delete places.h5 3 4
    """
    if bool(ids) == bool(listed):
        raise click.UsageError("give either the ids to delete or --from FILE")
    with kdstore.open(path, "r+", timeout=timeout) as index:
        doomed = _ids_in(listed, index.id_name or "id") if listed else np.array(ids, np.int64)
        doomed = np.unique(doomed)
        index.delete(doomed)
        say(f"Deleted {counted(len(doomed), 'point')}; {path} holds {len(index):,}")


@click.command()
@options.index_argument
@options.memory_options
@options.timeout_option
def rebuild(path: Path, **settings: Any) -> None:
    """Rewrite an index as one balanced tree in a compact file.

    \b
    Example:
      kdstore rebuild places.h5
    """
    with kdstore.open(path, "r+", **settings) as index:
        before = readable_size(index.info()["disk_bytes"])
        with progress_bar() as progress:
            index.rebuild(progress=progress)
        after = readable_size(index.info()["disk_bytes"])
        say(f"Rebuilt {path}: {counted(len(index), 'point')}, {after} (was {before})")


def _tell_choices(reader: "Reader", roles: "Roles", metric: str, scaled: bool) -> None:
    from kdstore.io.roles import uneven_ranges
    from kdstore.io.source import listing

    choices = {
        "Coordinates": listing(roles.coordinates),
        "Nominal": listing(roles.nominal),
        "Metric": metric + " (latitude first; metres)" * roles.geographic,
        "Ids": roles.id or "row numbers from 0",
        "Target": roles.target or "",
        "Stored": listing(roles.stored),
    }
    show_fields(choices, err=True)
    for name in roles.stored:
        profile = reader.profiles[name]
        if profile.mostly_numbers and profile.has_stray and not profile.spoilt:
            say(f"Note: {name!r} is stored as text, since its values are not all plain numbers")
    sensitive = metric in ("euclidean", "manhattan", "chebyshev", "minkowski") and not scaled
    if sensitive and (uneven := uneven_ranges(reader, roles.coordinates, roles.nominal)):
        (wide, most), (narrow, least) = uneven
        say(
            f"Note: {wide!r} spans {most:.4g} and {narrow!r} only {least:.4g}, so it barely "
            "counts. --scale standard evens them out"
        )


def _rounded(tables: Iterator["Table"], coordinates: list[str]) -> Iterator["Table"]:
    for table in tables:
        numeric = (name for name in coordinates if table[name].dtype != object)
        yield table | {name: table[name].astype(np.float32) for name in numeric}


def _ids_in(path: Path, name: str) -> Any:
    from kdstore.io import read

    reader = read(path)
    if len(reader.names) == 1 and not reader.named:
        name = reader.names[0]
    column = [reader.match("id") or reader.find(name)]
    tables = reader.tables(column, numbers=column, complete=column)
    return np.concatenate([table[column[0]] for table in tables])
