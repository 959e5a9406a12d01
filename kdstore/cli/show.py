"""The commands that describe an index: info, validate, tree, explain and plot."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from rich.filesize import decimal as readable_size

import kdstore
from kdstore.cli import options, values
from kdstore.cli.console import counted, progress_bar, say, show_fields
from kdstore.errors import InputError
from kdstore.terminal import aligned, printable, readable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from kdstore.index import Index

_AXES_SHOWN = 4


@click.command()
@options.index_argument
@options.json_option
def info(path: Path, as_json: bool) -> None:
    """Show the size, metric and columns of an index.

    \b
    Example:
      kdstore info places.h5
    """
    with kdstore.open(path) as index:
        facts = index.info()
    if as_json:
        click.echo(json.dumps(facts, indent=2))
    else:
        show_fields(
            {
                name.removesuffix("_bytes").replace("_", " "): _fact(name, value)
                for name, value in facts.items()
            }
        )


@click.command()
@options.index_argument
@options.json_option
def validate(path: Path, as_json: bool) -> None:
    """Check the structure, checksums and geometry of an index.

    The exit status is 1 if it is damaged.

    \b
    Example:
      kdstore validate places.h5
    """
    with progress_bar() as progress:
        report = kdstore.validate(path, progress=progress)
    if as_json:
        click.echo(json.dumps({"ok": report.ok, "problems": list(report.problems)}, indent=2))
    else:
        verdict = "ok" if report.ok else f"damaged, {counted(len(report.problems), 'problem')}"
        click.echo("\n".join(map(printable, [f"{path}: {verdict}", *report.problems])))
    if not report.ok:
        raise click.exceptions.Exit(1)


@click.command()
@options.index_argument
@click.option("--depth", type=click.IntRange(0), default=3, help="Levels below each root.")
def tree(path: Path, depth: int) -> None:
    """Print the top of the tree: axis, split, count and box.

    \b
    Example:
      kdstore tree places.h5 --depth 2
    """
    with kdstore.open(path) as index:
        numeric = [axis for axis, nominal in enumerate(index.nominal) if not nominal]
        shown, more = numeric[:_AXES_SHOWN], ["..."] * (len(numeric) > _AXES_SHOWN)
        names = index.names or [str(axis) for axis in range(index.dims)]
        box = ", ".join([*(names[axis] for axis in shown), *more])
        rows = [["node", "axis", "split", "count", f"box ({box})"]]
        for cell in index.cells(depth):
            node = "  " * cell.depth + ("leaf" if cell.axis is None else "node")
            axis = ""
            if cell.axis is not None:
                axis = f"t{cell.axis}" if index.transformed else names[cell.axis]
            sides = [
                f"[{readable(cell.low[a].item())}, {readable(cell.high[a].item())}]" for a in shown
            ]
            name = node if cell.depth else f"segment {cell.segment}"
            rows += [
                [name, axis, readable(cell.split), f"{cell.count:,}", " x ".join(sides + more)]
            ]
        click.echo(aligned(rows, [False, False, True, True, False]))
        if index.transformed:
            say(f"Note: {index.metric} is searched on transformed axes, here called t0, t1...")


@click.command()
@options.index_argument
@click.option("--point", metavar="X,Y,...", required=True, help="The query point.")
@options.k_option(1)
@options.method_option
@options.json_option
def explain(path: Path, point: str, k: int, method: str, as_json: bool) -> None:
    """Show what one query visits, prunes and reads.

    \b
    Example:
      kdstore explain places.h5 --point 48.85,2.35 -k 3
    """
    with kdstore.open(path) as index:
        search = index.explain(values.point(point, index), k, method=method)
    found = search.ids >= 0
    ids, distances = search.ids[found].tolist(), search.distances[found].tolist()
    if as_json:
        counts = ["nodes_visited", "nodes_pruned", "leaves_scanned", "leaves_total"]
        facts = {
            name: int(getattr(search, name)) for name in [*counts, "bytes_touched", "bytes_total"]
        }
        click.echo(
            json.dumps({"method": search.method, **facts, "ids": ids, "distances": distances})
        )
        return
    share = search.bytes_touched / search.bytes_total if search.bytes_total else 0
    show_fields(
        {
            "method": search.method,
            "nodes visited": f"{search.nodes_visited:,}",
            "nodes pruned": f"{search.nodes_pruned:,}",
            "leaves scanned": f"{search.leaves_scanned:,} of {search.leaves_total:,}",
            "bytes touched": f"{readable_size(search.bytes_touched)}, {100 * share:.3g}% of the "
            f"{readable_size(search.bytes_total)} that a linear scan reads",
            "nearest": ", ".join(
                f"id {id} at {readable(distance)}"
                for id, distance in zip(ids, distances, strict=True)
            ),
        }
    )


@click.command()
@options.index_argument
@click.argument("output", type=options.PATH)
@click.option("--point", metavar="X,Y,...", help="Also draw this query and the leaves it scans.")
@options.k_option(5)
@click.option("--depth", type=click.IntRange(0), default=8, help="Level of the cells to draw.")
@click.option("--axes", type=options.NAMES, help="Two coordinates, by name or number from 0.")
def plot(
    path: Path, output: Path, point: str | None, k: int, depth: int, axes: list[str] | None
) -> None:
    """Draw the partition as a PNG, SVG or PDF picture.

    \b
    Example:
      kdstore plot places.h5 places.png --point 48.85,2.35
    """
    from kdstore.plot import partition

    options.refuse_to_replace(output, path)
    with kdstore.open(path) as index:
        query = values.point(point, index) if point else None
        shown = _axis_numbers(index, axes) if axes else None
        save_figure(partition(index, query, k, depth=depth, axes=shown), output)


def save_figure(figure: "Figure", output: Path) -> None:
    if output.suffix.lower()[1:] not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{output}: the extension must be a picture's, such as .png, .svg or .pdf")
    figure.savefig(output, dpi=120)
    say(f"Wrote {output}")


def _fact(name: str, value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_fact(key, item)}" for key, item in value.items())
    if isinstance(value, list):
        return (
            "a matrix" if value and isinstance(value[0], list) else ", ".join(map(readable, value))
        )
    if isinstance(value, int):
        return readable_size(value) if name.endswith("_bytes") else f"{value:,}"
    return readable(value)


def _axis_numbers(index: "Index", axes: list[str]) -> tuple[int, int]:
    numbers = {str(axis): axis for axis in range(index.dims)}
    numbers |= {name: axis for axis, name in enumerate(index.names or ())}
    if len(axes) != 2 or not all(axis in numbers for axis in axes):
        known = ", ".join(index.names or numbers)
        raise click.BadParameter(f"give two of {known}", param_hint="--axes")
    return numbers[axes[0]], numbers[axes[1]]
