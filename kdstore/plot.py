"""Pictures of an index, of the textbook tree and of the choice of k. Needs the `plot` extra.

Each function returns a matplotlib figure: call `savefig` on it, or show it in a notebook.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kdstore import textbook
from kdstore.errors import InputError, MissingExtraError
from kdstore.terminal import printable, readable, readable_point

try:
    from matplotlib.axes import Axes
    from matplotlib.collections import PolyCollection
    from matplotlib.figure import Figure
    from matplotlib.patches import Circle
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise MissingExtraError("Plotting", "plot") from error

if TYPE_CHECKING:
    from kdstore.index import Index

_POINTS, _CELLS, _VISITED, _QUERY = "#495057", "#1971c2", "#ffd8a8", "#c92a2a"
_MOST_POINTS = 20_000
_MOST_TEXTBOOK_POINTS = 63


def partition(
    index: "Index",
    point: ArrayLike | None = None,
    k: int = 5,
    *,
    depth: int = 8,
    axes: tuple[int, int] | None = None,
) -> Figure:
    """Draw the points and the boxes `depth` levels down the tree, projected on two axes.

    With a `point`, also draw its k nearest neighbours and the leaves that the search scanned.
    """
    across, up = axes or ((1, 0) if index.metric == "haversine" else (0, 1))
    shown = [across, up]
    if across == up or not all(0 <= axis < index.dims for axis in shown):
        raise InputError(f"a plot needs two different axes of the index's {index.dims}")
    if any(index.nominal[axis] for axis in shown):
        raise InputError("a nominal axis cannot be plotted; choose two numeric axes")

    def located(ids: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.asarray(index.points(ids)[:, shown], np.float64)

    figure = Figure(figsize=(7, 5.6), layout="constrained")
    plot = figure.subplots()
    ids = index.ids()
    sample = np.random.default_rng(0).choice(ids, min(len(ids), _MOST_POINTS), replace=False)
    size = float(np.clip(8000 / (len(sample) + 1), 0.6, 20))
    x, y = located(sample).T
    plot.scatter(x, y, s=size, color=_POINTS, linewidths=0, zorder=2)
    ends = [cell for cell in index.cells(depth) if cell.axis is None or cell.depth == depth]
    boxes = [[np.asarray(side)[shown] for side in (cell.low, cell.high)] for cell in ends]
    _draw_boxes(plot, boxes, facecolor="none", edgecolor=_CELLS, linewidth=0.6, label="cells")
    title = f"{len(ids):,} points" + (f", {len(sample):,} drawn" if len(sample) < len(ids) else "")
    true_to_scale = index.metric == "euclidean" and not index.info()["scale"]
    if point is not None:
        search = index.explain(point, k, method="tree")
        found = search.ids >= 0
        scanned = search.leaf_boxes[:, :, shown]
        _draw_boxes(plot, scanned, facecolor=_VISITED, edgecolor="#e8590c", label="leaves scanned")
        x, y = located(search.ids[found]).T
        plot.scatter(x, y, s=12, color=_QUERY, zorder=3, label="nearest")
        radius = search.distances[found].max() if true_to_scale and found.any() else None
        _draw_query(plot, np.asarray(point, object)[shown].astype(float).tolist(), radius)
        title += f"; the query scans {search.leaves_scanned:,} of {search.leaves_total:,} leaves"
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
    names = index.names or [f"axis {axis}" for axis in range(index.dims)]
    _label(plot, title, names[across], names[up])
    if true_to_scale or index.metric == "haversine":
        plot.set_aspect("equal", adjustable="datalim")
    return figure


def textbook_tree(
    root: textbook.Node, search: textbook.Search | None = None, names: Sequence[str] = "xy"
) -> Figure:
    """Draw a 2-D textbook tree beside its partition, with the nodes that a search measured."""
    nodes = [node for _, _, node in root.walk()]
    if len(root.point) != 2 or len(nodes) > _MOST_TEXTBOOK_POINTS:
        raise InputError(
            f"the picture takes at most {_MOST_TEXTBOOK_POINTS} points in 2 dimensions, "
            f"not {len(nodes)} in {len(root.point)}"
        )
    figure = Figure(figsize=(max(10, 0.8 * len(nodes)), 4.6), layout="constrained")
    plane, tree = figure.subplots(1, 2, width_ratios=[1, max(1, len(nodes) / 8)])
    measured = {step.node.id for step in search.steps} if search else set()

    def draw(node: textbook.Node, box: NDArray[np.float64], place: tuple[float, int]) -> None:
        colour = (_CELLS, "#2f9e44")[node.axis]
        line = box.copy()
        line[:, node.axis] = node.point[node.axis]
        plane.plot(*line.T, color=colour, linewidth=1.2)
        label = readable_point(node.point)
        plane.annotate(label, node.point[:2], xytext=(4, 4), textcoords="offset points", size=9)
        fill = _VISITED if node.id in measured else "white"
        frame = {"boxstyle": "round", "facecolor": fill, "edgecolor": colour}
        text = f"{label}\n{printable(names[node.axis])} = {readable(node.point[node.axis])}"
        tree.text(*place, text, ha="center", va="center", size=9, bbox=frame, parse_math=False)
        for child, bound, side in ((node.left, 1, -1), (node.right, 0, 1)):
            if child:
                half = box.copy()
                half[bound, node.axis] = node.point[node.axis]
                below = (place[0] + side * 2.0 ** place[1], place[1] - 1)
                tree.plot(*zip(place, below, strict=True), color=_POINTS, linewidth=1)
                draw(child, half, below)

    points = np.array([node.point for node in nodes])
    extent = points
    if search:
        reach = search.neighbours[-1].distance
        extent = np.vstack([points, np.add(search.query, reach), np.subtract(search.query, reach)])
    margin = 0.12 * np.ptp(extent, axis=0).max() or 1
    box = np.array([extent.min(axis=0) - margin, extent.max(axis=0) + margin])
    draw(root, box, (0, 0))
    plane.scatter(*points.T, color=_POINTS, zorder=3)
    if search:
        _draw_query(plane, search.query, search.neighbours[-1].distance)
    plane.set(xlim=box[:, 0], ylim=box[:, 1], aspect="equal")
    _label(plane, "Partition", names[0], names[1])
    tree.set_title("Tree, with the visited nodes shaded" if search else "Tree")
    tree.margins(0.15)
    tree.set_axis_off()
    return figure


def scores(choice: Any) -> Figure:
    """Draw the score against k, with its spread, from the result of `kdstore.select_k`."""
    ks, score, spread = map(np.asarray, (choice.ks, choice.scores, choice.spreads))
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    plot = figure.subplots()
    plot.fill_between(ks, score - spread, score + spread, color=_CELLS, alpha=0.15, linewidth=0)
    plot.plot(ks, score, "o-", color=_CELLS, markersize=4)
    plot.plot(choice.best_k, score[ks == choice.best_k][0], "o", color=_QUERY, markersize=8)
    plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    measure = "accuracy" if choice.task == "classification" else "R²"
    _label(plot, f"Cross-validation: the best k is {choice.best_k}", "k", measure)
    return figure


def _draw_boxes(plot: Axes, boxes: Any, **style: Any) -> None:
    corners = [[(x0, y0), (x1, y0), (x1, y1), (x0, y1)] for (x0, y0), (x1, y1) in boxes]
    plot.add_collection(PolyCollection(corners, **style))


def _draw_query(plot: Axes, point: Sequence[float], radius: float | None) -> None:
    plot.scatter(point[0], point[1], marker="x", s=50, color=_QUERY, zorder=4, label="query")
    if radius is not None:
        plot.add_patch(Circle((point[0], point[1]), radius, fill=False, color=_QUERY, zorder=4))


def _label(plot: Axes, title: str, across: str, up: str) -> None:
    plot.set_title(title)
    plot.set_xlabel(printable(across), parse_math=False)
    plot.set_ylabel(printable(up), parse_math=False)
