"""Durable writes, queries on a changed index, stored columns and validation."""

import os
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import flannrust
import numpy as np
import pykdtree.kdtree
import scipy.spatial

import kdstore
from tools.bench import peers
from tools.bench.harness import Bench, Work, readable, timed
from tools.bench.inputs import uniform

_MILLION = 1_000_000
_ADDS, _BATCH = 200, 1000
_QUERIES = uniform(100_000, 3, seed=1)


def run(bench: Bench) -> None:
    for suite in (_growth, _deletion, _one_at_a_time, _churn, _columns, _small_writes):
        if bench.wants(suite.__name__.strip("_").replace("_", " ")):
            suite(bench)


def _writer(bench: Bench, points: np.ndarray, name: str = "changed", **options: Any) -> Any:
    path = bench.folder / f"{name}.h5"
    kdstore.build(path, points, overwrite=True, **options).close()
    return kdstore.open(path, "r+")


def _compare(bench: Bench, name: str, ours: float, other: float, label: str) -> None:
    times = f"{readable(ours):>9}  {readable(other):>9}"
    bench.figure(name, f"{ours / other:7.2f}   {times}  as a multiple of {label}")


def _best_of(rounds: int, *works: Work) -> np.ndarray:
    return np.min([[timed(work)[0] for work in works] for _ in range(rounds)], axis=0)


def _repeat(call: Callable[[Any], object], arguments: Any) -> None:
    for argument in arguments:
        call(argument)


def _slowdown(bench: Bench, changed: Any) -> float:
    """The time of queries on an index, as a multiple of that on a fresh build of its points."""
    ids = changed.ids()
    fresh = _writer(bench, changed.points(ids), "fresh", ids=ids)
    works = [partial(index.query, _QUERIES, 10, workers=1) for index in (changed, fresh)]
    np.testing.assert_array_equal(works[0]().ids, works[1]().ids)
    ours, other = _best_of(3, *works)
    return ours / other


def _save(path: Path, value: Any) -> None:
    """Keep a peer's result as safely as a commit does."""
    with path.with_suffix(".new").open("wb") as file:
        pickle.dump(value, file, protocol=5)
        file.flush()
        os.fdatasync(file.fileno())
    path.with_suffix(".new").replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def _growth(bench: Bench) -> None:
    points, batches = uniform(_MILLION, 3), np.split(uniform(_ADDS * _BATCH, 3), _ADDS)
    index = _writer(bench, points)
    mean_add = timed(partial(_repeat, index.add, batches))[0] / _ADDS
    halfway = np.concatenate([points, *batches[: _ADDS // 2]])
    rebuilt = _best_of(2, lambda: pickle.dumps(scipy.spatial.KDTree(halfway)))[0]
    times = f"{readable(mean_add):>9}  {readable(rebuilt):>9}"
    bench.figure("growth: add 1,000 to 1M", f"{rebuilt / mean_add:7.2f}×  {times}  SciPy, pickled")
    bench.figure("growth: queries afterwards", f"{_slowdown(bench, index):7.2f}   of fresh")

    dynamic = flannrust.DynamicKDTree(3, "float64")
    _repeat(dynamic.add_points, [points, *batches])
    bench.race(
        "growth: queries afterwards, against a dynamic tree",
        partial(index.query, _QUERIES, 10, workers=1),
        {"flannrust": lambda: peers.Found(dynamic.query(_QUERIES, 10)[0], squared=True)},
        peers.same_distances,
        len(_QUERIES),
    )
    if bench.quick:
        return
    built, large = timed(partial(_writer, bench, uniform(10 * _MILLION, 3)))
    checked, report = timed(partial(kdstore.validate, large.path))
    assert report.ok
    _compare(bench, "growth: validate 10M", checked, built, "the build")
    large_add = timed(partial(_repeat, large.add, batches))[0] / _ADDS
    _compare(bench, "growth: add 1,000 to 10M", large_add, mean_add, "an add to 1M")
    doomed = np.random.default_rng(0).choice(10 * _MILLION, (5, _BATCH), replace=False)
    deletes = [timed(partial(kdstore.open(large.path, "r+").delete, ids))[0] for ids in doomed]
    _compare(bench, "growth: delete 1,000 of 10M", np.mean(deletes), large_add, "an add")


def _deletion(bench: Bench) -> None:
    points = uniform(_MILLION, 3)
    orders = {
        "at random": np.random.default_rng(0).permutation(_MILLION),
        "as a region": np.argsort(points[:, 0]),
    }
    for (how, order), (percent, commits) in product(orders.items(), [(50, 1), (50, 50), (20, 1)]):
        index = _writer(bench, points)
        _repeat(index.delete, np.split(order[: _MILLION * percent // 100], commits))
        name = f"deletion: queries with {percent}% gone {how}, {commits} calls"
        bench.figure(name, f"{_slowdown(bench, index):7.2f}   of fresh")


def _one_at_a_time(bench: Bench) -> None:
    index, rows = _writer(bench, uniform(_MILLION, 3)), list(_QUERIES)
    unused = iter(range(2**40, 2**41))
    calls = {
        "add in a transaction": index.add,
        "add with an id": lambda row: index.add(row, ids=[next(unused)]),
    }

    def commit(call: Callable[[Any], object]) -> None:
        with index.transaction():
            _repeat(call, rows)

    query = _best_of(3, partial(_repeat, index.query, rows))[0] / len(rows)
    for name, call in calls.items():
        add = _best_of(2, partial(commit, call))[0] / len(rows)
        _compare(bench, f"one at a time: {name}", add, query, "a query")
    refresh = _best_of(3, partial(_repeat, lambda _: index.refresh(), rows))[0] / len(rows)
    _compare(bench, "one at a time: refresh with nothing new", refresh, query, "a query")


def _churn(bench: Bench) -> None:
    count, step = 200_000, 2000
    index, random = _writer(bench, uniform(count, 3)), np.random.default_rng(0)
    fresh = most = index.info()["disk_bytes"]
    for _ in range(_ADDS):
        index.delete(random.choice(index.ids(), step, replace=False))
        index.add(random.random((step, 3)))
        most = max(most, index.info()["disk_bytes"])
    bench.figure("churn: most disk in use", f"{most / fresh:7.2f}   of a fresh build")


def _columns(bench: Bench) -> None:
    random, points = np.random.default_rng(0), uniform(_MILLION, 3)
    columns = {
        "numbers": random.random(_MILLION),
        "labels": np.array([f"class {n}" for n in range(250)])[random.integers(0, 250, _MILLION)],
    }

    def indexes() -> Iterator[tuple[str, Any]]:
        yield "fresh", (index := _writer(bench, points, columns=columns))
        index.delete(random.choice(_MILLION, 50_000, replace=False))
        index.add(points[:50_000] + 1e-3, columns={n: v[:50_000] for n, v in columns.items()})
        yield "changed", index
        ids = random.choice(2**40, _MILLION, replace=False)
        yield "scattered ids", _writer(bench, points, ids=ids, columns=columns)

    for state, index in indexes():
        query = partial(index.query, _QUERIES, 10)
        found = query().ids
        for name in columns:
            times = _best_of(3, partial(index.column, name, found), query)
            _compare(bench, f"columns: 1M {name}, {state}", *times, "their query")


def _small_writes(bench: Bench) -> None:
    """The faster trees cannot be saved, so they save only the points, which is less work."""
    saved, extra = bench.folder / "peer.pickle", uniform(100, 3, seed=2)
    peers.limit_threads(os.cpu_count() or 1)

    def rebuilds(points: np.ndarray) -> dict[str, Work]:
        return {
            "SciPy": lambda: _save(saved, scipy.spatial.KDTree(points)),
            "pykdtree": lambda: (pykdtree.kdtree.KDTree(points), _save(saved, points)),
            "flannrust": lambda: (flannrust.KDTree(points), _save(saved, points)),
        }

    for count in (10_000, 100_000, _MILLION):
        points, path = uniform(count, 3), bench.folder / "built.h5"
        build = partial(kdstore.build, path, points, overwrite=True)
        bench.race(f"small writes: build {count:,}", build, rebuilds(points))
        whole = {"SciPy": rebuilds(points)["SciPy"]}
        bench.race(f"small writes: build {count:,}, against a saved tree", build, whole)
        index = _writer(bench, points)
        bench.race(f"small writes: rebuild {count:,}", index.rebuild, rebuilds(points))
        grown = rebuilds(np.concatenate([points, extra]))
        bench.race(f"small writes: add 100 to {count:,}", partial(index.add, extra), grown)
