"""The commands that write out points: query and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

import kdstore
from kdstore.cli import options, values
from kdstore.cli.console import counted, progress_bar, say

if TYPE_CHECKING:
    from kdstore.cli.results import Tables
    from kdstore.index import Index
    from kdstore.io.arrays import Table

_DEFAULT_K = 5
_NOT_TOGETHER = {
    "radius": ["k", "max_distance", "eps", "box"],
    "box": ["k", "max_distance", "eps", "keep", "coords"],
    "point": ["keep", "coords"],
    "count": ["columns"],
}


@click.command()
@options.index_argument
@click.argument("input", required=False, type=options.PATH)
@click.option("--point", metavar="X,Y,...", multiple=True, help="A query point. May be repeated.")
@options.k_option(None, f"Number of neighbours.  [default: {_DEFAULT_K}]")
@click.option("--radius", metavar="R", help="All points within R; on the globe also 5km or 3mi.")
@click.option("--box", nargs=2, metavar="LOW HIGH", help="All points between two corners.")
@click.option("--count", is_flag=True, help="Only count the points in the radius or box.")
@click.option("--max-distance", metavar="R", help="Leave out neighbours farther than this.")
@click.option("--eps", default=0.0, help="Allow distances up to 1+EPS times the true ones.")
@options.where_option
@click.option(
    "--columns",
    type=options.NAMES,
    help="Stored columns and coordinates to show.  [default: the stored columns]",
)
@options.keep_option
@options.matching_option
@options.method_option
@options.memory_option
@options.workers_option
@options.output_options
@options.input_options
def query(path: Path, input: Path | None, output: Path | None, **asked: Any) -> None:
    """Find the neighbours of a point, or of every row of a file.

    Each row of the result is one neighbour: query (from 0), rank (from 1), id, distance and the
    stored columns.

    \b
    Example:
      kdstore query places.h5 --point 48.85,2.35 -k 3 --where country=FR
      kdstore query places.h5 shops.csv -k 1 --keep shop -o nearest.csv
      kdstore query places.h5 shops.csv --radius 50km --count
      kdstore query places.h5 --box 45,0 50,10
    """
    _check_usage(input, asked)
    options.refuse_to_replace(output, path, input)
    with kdstore.open(path) as index:
        where = values.where(asked["where"], index)
        if asked["box"]:
            options.write_output(_in_box(index, where, asked), output)
        else:
            options.write_output(_neighbours(index, input, where, asked), output)


@click.command()
@options.index_argument
@click.argument("output", type=options.PATH)
@options.format_option
@options.raw_option
def export(path: Path, output: Path) -> None:
    """Write out every id, point and stored column.

    OUTPUT is a .csv, .tsv, .json, .jsonl or .parquet file, or - for standard output.

    \b
    Example:
      kdstore export places.h5 places.parquet
    """
    options.refuse_to_replace(output, path)
    with kdstore.open(path) as index:
        options.write_output(_every_point(index), output)
        say(f"Exported {counted(len(index), 'point')}")


def _check_usage(input: Path | None, asked: dict[str, Any]) -> None:
    given = {name for name, value in asked.items() if value not in (None, False, ())}
    if len(given & {"point", "box"}) + (input is not None) != 1:
        raise click.UsageError("give one of INPUT, --point and --box")
    if "count" in given and not given & {"radius", "box"}:
        raise click.UsageError("--count needs --radius or --box")
    for name, others in _NOT_TOGETHER.items():
        if name in given and (other := next(filter(given.__contains__, others), None)):
            flag = "-k" if other == "k" else "--" + other.replace("_", "-")
            raise click.UsageError(f"--{name} cannot be used with {flag}")


def _neighbours(index: "Index", input: Path | None, where: Any, asked: dict[str, Any]) -> "Tables":
    from kdstore.cli import results
    from kdstore.io.matching import Match, axis_names

    search = {"where": where, "workers": asked["workers"], "method": asked["method"]}
    radius = values.distance(asked["radius"], index, "--radius")
    limit = values.distance(asked["max_distance"], index, "--max-distance")
    # A missing neighbour has no row, so a larger k would only cost memory.
    k = min(asked["k"] or _DEFAULT_K, len(index) or 1)
    shown = _shown_columns(index, asked["columns"], list(index.columns))
    size = results.rows_per_table(asked["memory"], 4 + len(shown) + len(asked["keep"] or ()))

    def rows(batch: results.Queries, owner: Any, found: "Table") -> "Table":
        table = {"query": batch.numbers[owner], **found}
        table = results.joined(table, results.stored_values(index, found["id"], shown), "stored_")
        kept = {name: column[owner] for name, column in batch.others.items()}
        return results.joined(table, kept, "query_")

    def answer(batch: results.Queries) -> "Tables":
        if asked["radius"] is None:
            found = index.query(batch.points, k, max_distance=limit, eps=asked["eps"], **search)
            yield rows(batch, *results.nearest_rows(*found))
            return
        counts = index.count_radius(batch.points, radius, **search)
        if asked["count"]:
            yield results.joined({"query": batch.numbers, "count": counts}, batch.others, "query_")
            return
        # Counting first bounds the memory, however many neighbours there are.
        cuts = np.flatnonzero(np.diff(counts.cumsum() // size)) + 1
        for part in map(batch.part, map(slice, [0, *cuts], [*cuts, None])):
            yield rows(
                part, *results.radius_rows(index.query_radius(part.points, radius, **search))
            )

    if input is None:
        points = np.stack([values.point(text, index) for text in asked["point"]])
        table = dict(zip(axis_names(index), points.T, strict=True))
        return answer(results.Queries(np.arange(len(points)), table, {}))
    reader = options.read_input([input], asked["memory"])
    keep = [reader.find(name) for name in asked["keep"] or ()]
    match = Match(reader, index, asked["coords"])
    return results.answer_file(match, answer, size // k + 1, keep)


def _in_box(index: "Index", where: Any, asked: dict[str, Any]) -> "Tables":
    from kdstore.cli.results import joined, rows_per_table, stored_values
    from kdstore.io.matching import axis_names

    low, high = (values.point(corner, index, "--box") for corner in asked["box"])
    ids = index.query_box(low, high, where=where)
    if asked["count"]:
        yield {"count": np.array([len(ids)])}
        return
    shown = _shown_columns(index, asked["columns"], [*axis_names(index), *index.columns])
    size = rows_per_table(asked["memory"], 1 + len(shown))
    for part in np.array_split(ids, len(ids) // size + 1):
        yield joined({"id": part}, stored_values(index, part, shown), "stored_")


def _shown_columns(index: "Index", asked: list[str] | None, default: list[str]) -> list[str]:
    from kdstore.io.matching import axis_names

    axes = axis_names(index)
    names = default if asked is None else asked
    return [name if name in axes else values.stored_column(name, index) for name in names]


def _every_point(index: "Index") -> "Tables":
    from kdstore.cli.results import coordinates, joined, stored_values

    def table(ids: Any, points: Any, stored: Any) -> "Table":
        located = joined({index.id_name or "id": ids}, coordinates(index, points), "stored_")
        return joined(located, stored, "stored_")

    if not len(index):
        none = index.ids()
        yield table(none, index.points(none), stored_values(index, none, list(index.columns)))
    done = 0
    with progress_bar(options.writes_a_file()) as progress:
        for rows in index.batches():
            yield table(*rows)
            done += len(rows.ids)
            if progress:
                progress("writing", done / len(index))
