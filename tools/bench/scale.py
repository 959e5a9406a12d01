"""Builds beyond memory, cold reads, and shards on Dask. The billion-point run is tools/scale.py."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import kdstore
import kdstore.dask
from tools import scale
from tools.bench import inputs
from tools.bench.harness import Bench, Work, readable, timed

_SHARDS = 16
_BLOCK_ROWS = 2_000_000


def run(bench: Bench) -> None:
    share = 10 if bench.quick else 1
    _within_a_budget(bench, 40_000_000 // share)
    _cold_reads(bench, 100_000_000 // share)
    _shards_touched(bench)
    _two_workers(bench, 50_000_000 // share)


def _within_a_budget(bench: Bench, count: int) -> None:
    if not bench.wants(name := f"build {count:,} float64 in 256MB"):
        return
    path, builds = bench.folder / "budget.h5", {"256MB": [], "1TB": []}
    for _ in range(1 if bench.quick else 2):
        for memory, results in builds.items():
            results.append(scale.measure_build(path, count, "float64", memory))
    path.unlink()
    limited, free = (min(build.seconds for build in results) for results in builds.values())
    extra = max(build.peak_bytes - build.idle_bytes for build in builds["256MB"])
    bench.figure(f"{name}: memory", f"{extra / 1e6:.0f} MB over the idle process")
    bench.figure(
        f"{name}: time", f"{readable(limited)}, {limited / free:.2f}× the time with no limit"
    )


def _cold_reads(bench: Bench, count: int) -> None:
    if not bench.wants(name := f"cold reads, {count:,} float64"):
        return
    path = bench.folder / "cold.h5"
    kdstore.build(path, scale.batches(count, "float64")).close()
    bench.figure(f"{name}: one query", scale.cold_singles(path, 100))
    for size in (1000, 1_000_000):
        bench.figure(f"{name}: {size:,} queries", scale.cold_batch(path, size))
    path.unlink()


def _shards_touched(bench: Bench) -> None:
    clouds = {"uniform": lambda: inputs.uniform(2_000_000, 3), "LiDAR": lambda: inputs.lidar(bench)}
    for cloud, load in clouds.items():
        if bench.wants(name := f"shards touched, {cloud}") and (points := load()) is not None:
            points, x = inputs.held_out(points, 100_000)
            lazy = da.from_array(points, chunks=(250_000, 3))
            shards = kdstore.dask.build(bench.folder / cloud, lazy, shards=_SHARDS)
            mean = shards.shards_touched(x, scale.K).mean().compute()
            bench.figure(name, f"mean {mean:.3f} of {_SHARDS}, for {len(points):,} points")


def _two_workers(bench: Bench, count: int) -> None:
    """Each side starts with the points and the queries in its own memory."""
    if not bench.wants(name := f"Dask, {count:,} points"):
        return
    path, folder = bench.folder / "one.h5", bench.folder / "set"
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        warm = _persisted(40_000)
        dask.compute(*kdstore.dask.build(folder, warm).query(warm, scale.K))
        lazy = _persisted(count)
        points = lazy.compute()
        single, index = _best(lambda: kdstore.build(path, points, workers=2, overwrite=True))
        seconds, shards = _best(
            lambda: kdstore.dask.build(folder, lazy, shards=_SHARDS, overwrite=True)
        )
        _show(bench, f"{name}: build", seconds, single)
        points = lazy = None
        for size in (count // 50, count // 10):
            _batch(bench, f"{name}: {size:,} queries", index, shards, _persisted(size))


def _batch(
    bench: Bench, name: str, index: kdstore.Index, shards: kdstore.dask.ShardSet, lazy: da.Array
) -> None:
    x = lazy.compute()
    single, expected = _best(lambda: index.query(x, scale.K, workers=2))
    seconds = _best(lambda: len(wait(dask.persist(*shards.query(lazy, scale.K))).done))[0]
    _show(bench, name, seconds, single)
    seconds, (distances, ids) = _best(lambda: dask.compute(*shards.query(lazy, scale.K)))
    _show(bench, f"{name}, gathered", seconds, single)
    np.testing.assert_array_equal(ids, expected.ids)
    np.testing.assert_allclose(distances, expected.distances, rtol=1e-9)


def _persisted(count: int) -> da.Array:
    points = da.random.default_rng(count).random((count, 3), chunks=(_BLOCK_ROWS, 3)).persist()
    wait(points)
    return points


def _best(work: Work) -> tuple[float, Any]:
    first = timed(work)[0]
    second, result = timed(work)
    return min(first, second), result


def _show(bench: Bench, name: str, seconds: float, single: float) -> None:
    ratio = f"{seconds / single:.2f}× the {readable(single)} of one index"
    bench.figure(name, f"{readable(seconds)}, {ratio}")
