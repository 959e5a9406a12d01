"""The commands for a first run: warmup and demo."""

import time
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from rich.filesize import decimal as readable_size

import kdstore
from kdstore.cli.console import counted, say

_K = 10
_QUERIES = 100_000
_REHEARSED = 200_000  # points: enough to need every kernel that the full size does
_CHECKED = 5  # per process, as each costs a linear scan


@click.command()
def warmup() -> None:
    """Compile the usual kernels now, not on first use.

    \b
    Example:
      kdstore warmup
    """
    start = time.perf_counter()
    kdstore.warmup()
    say(f"Kernels ready in {time.perf_counter() - start:.1f} s")


@click.command()
@click.option("--points", type=click.IntRange(_K), default=1_000_000, help="Size of the index.")
@click.option("--processes", type=click.IntRange(1), default=4, help="Readers to start.")
def demo(points: int, processes: int) -> None:
    """Build an index, query it from several processes, and check.

    \b
    Example:
      kdstore demo --points 100000 --processes 2
    """
    import multiprocessing
    import tempfile
    from concurrent.futures import ProcessPoolExecutor

    random = np.random.default_rng(0)
    data = random.random((points, 3))
    batches = random.random((processes, min(points, _QUERIES), 3))
    with tempfile.TemporaryDirectory(prefix="kdstore-demo-") as folder:
        path = Path(folder) / "demo.h5"
        # A smaller run first, so that compiling is not counted in the timings.
        kdstore.build(path, data[:_REHEARSED]).close()
        _timed_query(path, batches[0])

        start = time.perf_counter()
        with kdstore.build(path, data, overwrite=True) as index:
            seconds, size = time.perf_counter() - start, readable_size(index.info()["disk_bytes"])
        click.echo(f"Built {points:,} random 3-D points into one file of {size} in {seconds:.2f} s")

        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(processes, spawn) as pool:
            answers = list(pool.map(_timed_query, [path] * processes, batches))

    for number, (queries, (seconds, ids)) in enumerate(zip(batches, answers, strict=True), 1):
        click.echo(
            f"Process {number}: the {_K} nearest of {len(queries):,} points in {seconds:.2f} s "
            f"({1e6 * seconds / len(queries):.1f} µs each)"
        )
        for query, found in zip(queries, ids, strict=False):
            if not np.array_equal(found, _linear_scan(data, query)):
                raise click.ClickException(f"the answer for {query} differs from a linear scan's")
    click.echo(
        f"Checked {counted(_CHECKED * processes, 'answer')} against a linear scan: all exact"
    )


def _timed_query(path: Path, queries: NDArray[np.float64]) -> tuple[float, Any]:
    with kdstore.open(path) as index:
        index.query(queries[:10_000], _K, workers=1)
        start = time.perf_counter()
        _, ids = index.query(queries, _K, workers=1)
        return time.perf_counter() - start, ids[:_CHECKED]


def _linear_scan(data: NDArray[np.float64], query: NDArray[np.float64]) -> NDArray[np.intp]:
    distances = np.linalg.norm(data - query, axis=1)
    nearest = np.argpartition(distances, _K - 1)[:_K]
    return nearest[np.argsort(distances[nearest])]
