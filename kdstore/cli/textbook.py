"""The command that prints the classical tree and the trace of a search."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from kdstore.cli import options, values
from kdstore.cli.show import save_figure
from kdstore.errors import InputError
from kdstore.terminal import printable, readable, readable_point

if TYPE_CHECKING:
    from kdstore.textbook import Step

_MOST_POINTS = 100_000
_SENTENCES = {
    "left": "at {point}: {query} < {split}, go left",
    "right": "at {point}: {query} >= {split}, go right",
    "keep": "measure {point}: distance {distance}, keep it",
    "reject": "measure {point}: distance {distance}, no better than {radius}",
    "cross": "the line {axis} = {split} is {distance} away, within {radius}: search its other side",
    "prune": "the line {axis} = {split} is {distance} away, beyond {radius}: prune its other side",
}


@click.command()
@click.argument("input", type=options.PATH)
@click.option("--point", metavar="X,Y,...", help="Trace the search for this point.")
@options.k_option(1)
@click.option(
    "--split", type=click.Choice(["cycle", "variance"]), default="cycle", help="Choice of axis."
)
@click.option("--coords", type=options.NAMES, help="Coordinate columns.")
@click.option("--plot", type=options.PATH, help="Draw the tree and its partition in this picture.")
@options.input_options
def textbook(
    input: Path, point: str | None, k: int, split: str, coords: list[str] | None, plot: Path | None
) -> None:
    """Print the classical kd-tree of a small file, and a search.

    \b
    Example:
      kdstore textbook six.csv --point 2,4.5
    """
    from kdstore.textbook import build, search

    names, points = _read_points(input, coords)
    root = build(points, split)
    query = [values.number(item, "--point") for item in values.split(point or "")]
    found = search(root, query, k) if point else None
    lines = [
        f"{'  ' * depth}{side} {readable_point(node.point)}"
        + f" splits on {names[node.axis]}" * bool(node.left or node.right)
        for depth, side, node in root.walk()
    ]
    if found:
        lines += ["", f"Search for {readable_point(query)}"]
        lines += [
            f"{number:3}. {_sentence(step, query, names)}"
            for number, step in enumerate(found.steps, 1)
        ]
        lines += [
            f"Nearest: {readable_point(one.point)}, id {one.id}, at distance {one.distance:.5g}"
            for one in found.neighbours
        ]
    click.echo("\n".join(map(printable, lines)))
    if plot:
        from kdstore.plot import textbook_tree

        save_figure(textbook_tree(root, found, names), plot)


def _read_points(input: Path, coords: list[str] | None) -> tuple[list[str], list[list[float]]]:
    from kdstore.io.roles import choose_roles

    reader = options.read_input([input])
    names = choose_roles(reader, coordinates=coords, metric="euclidean").coordinates
    points: list[list[float]] = []
    for table in reader.tables(names, numbers=names, complete=names):
        points += map(list, zip(*(table[name].tolist() for name in names), strict=True))
        if len(points) > _MOST_POINTS:
            raise InputError(f"{input} has over {_MOST_POINTS:,} points; use 'kdstore build'")
    return names if reader.named or len(names) > 3 else list("xyz"[: len(names)]), points


def _sentence(step: "Step", query: list[float], names: list[str]) -> str:
    axis = step.node.axis
    return _SENTENCES[step.action].format(
        point=readable_point(step.node.point),
        axis=names[axis],
        query=f"{names[axis]} = {readable(query[axis])}",
        split=readable(step.node.point[axis]),
        distance=f"{step.distance:.5g}",
        radius=f"{step.radius:.5g}",
    )
