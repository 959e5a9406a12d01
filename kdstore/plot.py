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
    from kdstore.index.search import Explanation

Floats = NDArray[np.float64]

_POINTS, _CELLS, _VISITED, _QUERY = "#495057", "#1971c2", "#ffd8a8", "#c92a2a"
_MOST_POINTS = 20_000
_SMALL_SHARE = 0.15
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

    With a `point`, also draw its k nearest neighbours and the leaves that the search scanned,
    with a close-up beside them if they are too small to see.
    """
    numeric = [axis for axis, nominal in enumerate(index.nominal) if not nominal]
    shown = list(axes or ((1, 0) if index.metric == "haversine" else numeric[:2]))
    if len(shown) != 2 or len({*shown} & {*numeric}) != 2:
        raise InputError(f"a plot needs two different numeric axes; the index has {len(numeric)}")
    ends = [cell for cell in index.cells(depth) if cell.axis is None or cell.depth == depth]
    boxes = np.reshape([(cell.low, cell.high) for cell in ends], (-1, 2, index.dims))
    search = None if point is None else index.explain(point, k, method="tree")
    window = _window(search, boxes, shown) if search and not any(index.nominal) else None

    figure = Figure(figsize=(7 if window is None else 12, 5.6), layout="constrained")
    plots = list(figure.subplots(1, 1 if window is None else 2, squeeze=False)[0])
    drawn = _draw_points(plots[0], index, index.ids(), shown)
    titles = [f"{len(index):,} points" + f", {drawn:,} drawn" * (drawn < len(index))]
    outline = {"facecolor": "none", "edgecolor": _CELLS, "linewidth": 0.6}
    _draw_boxes(plots[0], boxes[:, :, shown], label="cells", **outline)
    if window is not None:
        _draw_points(plots[1], index, index.query_box(*window), shown)
        plots[1].set(xlim=window[:, shown[0]], ylim=window[:, shown[1]])
    if search:
        for plot in plots:
            _draw_search(plot, index, search, np.asarray(point, object)[shown].astype(float), shown)
        titles += [f"the query scans {search.leaves_scanned:,} of {search.leaves_total:,} leaves"]
        legend = plots[0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside lower center", ncols=4, frameon=False)
    names = index.names or [f"axis {axis}" for axis in range(index.dims)]
    for plot, title in zip(plots, titles if plots[1:] else ["; ".join(titles)], strict=True):
        _label(plot, title, names[shown[0]], names[shown[1]])
        plot.ticklabel_format(useOffset=False, scilimits=(-5, 8))
        plot.locator_params(nbins=6)
        if _is_true_to_scale(index) or index.metric == "haversine":
            plot.set_aspect("equal")
    return figure


def _is_true_to_scale(index: "Index") -> bool:
    return index.metric == "euclidean" and not index.info()["scale"]


def _window(search: "Explanation", cells: Floats, shown: list[int]) -> Floats | None:
    """A box around the scanned leaves, if they are a small part of the picture."""
    if not search.leaves_scanned:
        return None
    box = np.array([search.leaf_boxes.min(axis=(0, 1)), search.leaf_boxes.max(axis=(0, 1))])
    sides, whole = np.ptp(box[:, shown], axis=0), np.ptp(cells[:, :, shown], axis=(0, 1))
    if not sides.all() or (sides > _SMALL_SHARE * whole).any():
        return None
    box[:, shown] += np.outer([-0.3, 0.3], sides)
    return box


def _draw_points(plot: Axes, index: "Index", ids: NDArray[np.int64], shown: list[int]) -> int:
    sample = np.random.default_rng(0).choice(ids, min(len(ids), _MOST_POINTS), replace=False)
    size = float(np.clip(8000 / (len(sample) + 1), 0.6, 14))
    x, y = index.points(sample)[:, shown].astype(float).T
    plot.scatter(x, y, s=size, color=_POINTS, linewidths=0, zorder=2)
    return len(sample)


def _draw_search(
    plot: Axes, index: "Index", search: "Explanation", query: Floats, shown: list[int]
) -> None:
    scanned = search.leaf_boxes[:, :, shown]
    _draw_boxes(plot, scanned, facecolor=_VISITED, edgecolor="#e8590c", label="leaves scanned")
    found = search.ids >= 0
    x, y = index.points(search.ids[found])[:, shown].astype(float).T
    plot.scatter(x, y, s=14, color=_QUERY, zorder=3, label="nearest")
    reach = search.distances[found].max(initial=0)
    _draw_query(plot, query.tolist(), reach if _is_true_to_scale(index) else None)
    if index.metric == "haversine":
        angle = reach / index.info()["metric_parameters"]["radius"]
        circle = _circle_on_the_globe(query[shown[0]], query[shown[1]], angle)
        plot.plot(*circle[shown], color=_QUERY, linewidth=1, zorder=4)


def _circle_on_the_globe(latitude: float, longitude: float, angle: float) -> Floats:
    """The latitudes and longitudes, in degrees, of the places `angle` radians from one."""
    bearing, start = np.linspace(0, 2 * np.pi, 181), np.radians(latitude)
    north, east = np.sin(angle) * np.cos(bearing), np.sin(angle) * np.sin(bearing)
    up = np.sin(start) * np.cos(angle) + np.cos(start) * north
    out = np.cos(start) * np.cos(angle) - np.sin(start) * north
    turn = np.degrees(np.unwrap(np.arctan2(east, out)))
    return np.array([np.degrees(np.arctan2(up, np.hypot(east, out))), longitude + turn])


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

    def draw(node: textbook.Node, box: Floats, place: tuple[float, int]) -> None:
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
