"""Other metrics, other kinds of query, filters and many dimensions, on one thread."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import rtree
import scipy.spatial
import sklearn.neighbors

import kdstore
from tools.bench import inputs, peers
from tools.bench.harness import Bench
from tools.bench.peers import Found, Search

_POINTS, _K = 200_000, 10


def run(bench: Bench) -> None:
    peers.limit_threads(1)
    for part in (metrics, cities, radius, graph, boxes, filters, many_dimensions):
        part(bench)


def built(bench: Bench, points: np.ndarray, **options: Any) -> kdstore.Index:
    return kdstore.build(bench.folder / "kinds.h5", points, overwrite=True, **options)


def transformed(
    points: np.ndarray, transform: Callable[..., np.ndarray], back: Callable[..., np.ndarray]
) -> dict[str, Search]:
    """Euclidean trees as users bend them to a metric. Transforming the queries is timed too."""

    def search(inner: Search, x: np.ndarray, k: int, threads: int) -> Found:
        distances, squared = inner(transform(x), k, threads)
        return Found(back(distances if squared else distances**2))

    trees = peers.euclidean(transform(points))
    return {f"{name}, transformed": partial(search, tree) for name, tree in trees.items()}


def rivals(name: str, points: np.ndarray) -> dict[str, Search]:
    def unit(x: np.ndarray) -> np.ndarray:
        return x / np.linalg.norm(x, axis=1, keepdims=True)

    def tanimoto(x: np.ndarray, k: int, threads: int) -> Found:
        products = x @ points.T
        distances = 1 - products / ((x**2).sum(1)[:, None] + (points**2).sum(1) - products)
        return Found(np.sort(np.partition(distances, k, axis=1)[:, :k]))

    match name:
        case "manhattan":
            makers = (
                peers.scipy_tree,
                peers.napf_tree,
                peers.pynanoflann_tree,
                peers.flannrust_tree,
            )
            return {make.__name__.removesuffix("_tree"): make(points, 1) for make in makers}
        case "chebyshev" | "minkowski 3" | "minkowski 1.5":
            p = np.inf if name == "chebyshev" else float(name.split()[1])
            return {
                "SciPy": peers.scipy_tree(points, p),
                "scikit-learn": peers.sklearn_search(points, p=p),
            }
        case "mahalanobis":
            whiten = np.linalg.inv(np.linalg.cholesky(np.cov(points.T))).T
            return transformed(points, lambda x: x @ whiten, np.sqrt)
        case "cosine":
            return transformed(points, unit, lambda squares: squares / 2)
        case "correlation":
            return transformed(
                points, lambda x: unit(x - x.mean(1, keepdims=True)), lambda s: s / 2
            )
        case "periodic":
            return {"SciPy": peers.scipy_tree(points, boxsize=1.0)}
        case "hamming":
            search = partial(peers.sklearn_search, points, metric="hamming")
            return {"BallTree": search("ball_tree"), "brute force": search("brute")}
    return {"NumPy scan": tanimoto}


def metrics(bench: Bench) -> None:
    objects = {
        "minkowski 3": kdstore.Minkowski(3),
        "minkowski 1.5": kdstore.Minkowski(1.5),
        "periodic": kdstore.Periodic(1.0),
    }
    names = (
        "manhattan",
        "chebyshev",
        "mahalanobis",
        "cosine",
        "correlation",
        "tanimoto",
        "hamming",
    )
    for name in (*names, *objects):
        for dims in (3, 8):
            if not bench.wants(row := f"{name}, {dims}-D, k={_K}"):
                continue
            count = 200 if name in ("tanimoto", "hamming") else 20_000 if dims == 3 else 2000
            points, queries = inputs.uniform(_POINTS, dims), inputs.uniform(count, dims, seed=1)
            if name == "hamming":
                points, queries = np.floor(points * 8), np.floor(queries * 8)
            with built(bench, points, metric=objects.get(name, name)) as index:
                peers.race_nearest(bench, row, index, rivals(name, points), queries, _K, 1)


def cities(bench: Bench) -> None:
    rows = ("haversine, cities, against unit vectors", "haversine, cities, against BallTree")
    if not bench.wants(*rows) or (degrees := inputs.cities(bench)) is None:
        return
    points, queries = inputs.held_out(degrees, 20_000)
    earth = kdstore.Haversine().radius
    ball = peers.sklearn_search(np.radians(points), "ball_tree", metric="haversine")
    contests = (
        transformed(points, inputs.unit_vectors, lambda s: 2 * earth * np.arcsin(np.sqrt(s) / 2)),
        {"BallTree": lambda x, k, threads: Found(ball(np.radians(x), k, threads)[0] * earth)},
    )
    agree = partial(peers.same_distances, atol=1e-6)
    with built(bench, points, metric="haversine") as index:
        for row, searches in zip(rows, contests, strict=True):
            peers.race_nearest(bench, row, index, searches, queries, _K, 1, agree)


def radius(bench: Bench) -> None:
    rows = {
        hits: [f"{kind}, about {hits} hits" for kind in ("radius", "count")] for hits in (20, 1000)
    }
    if not bench.wants(*rows[20], *rows[1000]):
        return
    points = inputs.uniform(10**6, 3)
    tree, model = scipy.spatial.KDTree(points), sklearn.neighbors.KDTree(points)
    rust, napf = peers.flannrust.KDTree(points), peers.napf.KDT(points)

    def agree(ours: Any, theirs: Any) -> None:
        counts = ours if isinstance(ours, np.ndarray) else np.diff(ours.offsets)
        sizes = theirs if isinstance(theirs, np.ndarray) else list(map(len, theirs[0]))
        np.testing.assert_array_equal(counts, sizes)

    with built(bench, points) as index:
        for hits, (listing, counting) in rows.items():
            x = inputs.uniform(50_000 if hits < 100 else 2000, 3, seed=1)
            r = (hits / len(points) / (4 / 3 * np.pi)) ** (1 / 3)
            listers = {
                "flannrust": partial(rust.query_radius, x, r * r),
                "napf": partial(napf.radius_search, x, r * r, True),
                "scikit-learn": partial(model.query_radius, x, r, True, sort_results=True),
                "SciPy, ids alone": lambda x=x, r=r: [tree.query_ball_point(x, r)],
            }
            bench.race(
                listing, partial(index.query_radius, x, r, workers=1), listers, agree, len(x)
            )
            counters = {
                "SciPy": partial(tree.query_ball_point, x, r, return_length=True),
                "scikit-learn": partial(model.query_radius, x, r, count_only=True),
                "flannrust": partial(rust.query_radius, x, r * r, sorted=False),
            }
            bench.race(
                counting, partial(index.count_radius, x, r, workers=1), counters, agree, len(x)
            )


def graph(bench: Bench) -> None:
    if (
        not bench.wants(row := f"knn_graph, LiDAR, k={_K}")
        or (points := inputs.lidar(bench)) is None
    ):
        return
    points = points[:500_000] if bench.quick else points
    makers = {
        "flannrust": peers.flannrust_tree,
        "napf": peers.napf_tree,
        "pykdtree": peers.pykdtree_tree,
    }
    searches = {name: partial(make(points), points, _K + 1, 1) for name, make in makers.items()}

    def agree(ours: Any, theirs: Found) -> None:
        peers.same_distances(ours, theirs._replace(distances=theirs.distances[:, 1:]))

    with built(bench, points) as index:
        bench.race(row, partial(index.knn_graph, _K, workers=1), searches, agree, len(points))


def boxes(bench: Bench) -> None:
    rows = {hits: f"box, about {hits} hits" for hits in (20, 1000, 100_000)}
    if not bench.wants(*rows.values()):
        return
    points = inputs.uniform(10**6, 3)
    rust = peers.flannrust.KDTree(points)
    r_tree = rtree.Index(
        (np.arange(len(points)), points, points), properties=rtree.index.Property(dimension=3)
    )

    def each(query: Callable[..., Any], corners: list[Any]) -> Any:
        for low, high in corners:
            found = query(low, high)
        return found

    def agree(ours: np.ndarray, theirs: np.ndarray) -> None:
        np.testing.assert_array_equal(ours, np.sort(theirs))

    with built(bench, points) as index:
        for hits, row in rows.items():
            side = (hits / len(points)) ** (1 / 3)
            lows = inputs.uniform(min(5000, 10**6 // hits), 3, seed=1) * (1 - side)
            corners = list(zip(lows, lows + side, strict=True))
            searches = {
                "flannrust, unsorted": partial(each, rust.query_box, corners),
                "R-tree": partial(
                    each, lambda a, b: r_tree.intersection_v(a[None], b[None])[0], corners
                ),
            }
            bench.race(row, partial(each, index.query_box, corners), searches, agree, len(lows))


def filters(bench: Bench) -> None:
    """The peer here is the same search with no filter, so 0.33× is three times its time."""
    shares = (0.5, 0.01, 0.0001)
    rows = {f"filter, {s:.2%} {on}": (s, on) for on in ("scattered", "regional") for s in shares}
    if not bench.wants(*rows):
        return
    points, x = inputs.uniform(10**6, 3), inputs.uniform(50_000, 3, seed=1)
    columns = {"scattered": inputs.uniform(len(points), 1)[:, 0], "regional": points[:, 0]}

    with built(bench, points, columns=columns) as index:
        search = partial(index.query, x, _K, workers=1)
        for row, (share, on) in rows.items():
            if bench.wants(row):
                seconds, where = peers.timed(partial(index.filter, {on: slice(None, share)}))
                matches = peers.scipy_tree(points[columns[on] <= share])
                peers.same_distances(index.query(x[:200], _K, where=where), matches(x[:200], _K, 1))
                unfiltered = {f"no filter (making it took {seconds * 1e3:.0f} ms)": search}
                bench.race(row, partial(search, where=where), unfiltered, per=len(x))


def many_dimensions(bench: Bench) -> None:
    agree = partial(peers.same_distances, rtol=1e-6, atol=1e-5)  # brute force cancels digits
    for name in ("letter", "satellite", "optdigits", 32, 128, 768):
        title = f"uniform {name}-D" if isinstance(name, int) else name
        rows = {f"{title}, k={_K}, threads={threads}": threads for threads in (1, 2)}
        if not bench.wants(*rows):
            continue
        rows_of = (
            inputs.uniform(21_000, name) if isinstance(name, int) else inputs.features(bench, name)
        )
        if rows_of is None:
            continue
        points, queries = inputs.held_out(rows_of, 1000)
        searches = {"brute force": peers.sklearn_search(points, "brute")}
        searches |= {} if isinstance(name, int) else peers.euclidean(points)
        with built(bench, points) as index:
            for row, threads in rows.items():
                peers.race_nearest(bench, row, index, searches, queries, _K, threads, agree)
