"""Build a very large index from an iterator, check its answers, and read it cold. Linux only.

python -m tools.scale FOLDER --points 1e9 --memory 2GB
"""

import multiprocessing
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

import kdstore

K = 10
BASELINE_POINTS = 10_000_000
_BATCH = 250_000
_SCAN_BLOCK = 1024


class Build(NamedTuple):
    points: int
    seconds: float
    cpu_seconds: float
    idle_bytes: int
    peak_bytes: int
    disk_bytes: int
    """The most that the index and the spill files took at once."""
    phases: dict[str, float]

    def __str__(self) -> str:
        return (
            f"{self.seconds:.3g} s, {self.seconds / self.points * 1e9:.0f} ns a point "
            f"({self.cpu_seconds / self.points * 1e9:.0f} of CPU); "
            f"peak {self.peak_bytes / 1e6:.0f} MB, idle {self.idle_bytes / 1e6:.0f} MB; "
            f"disk {self.disk_bytes / 1e9:.3g} GB"
        )


def batches(count: int, dtype: str) -> Iterator[np.ndarray]:
    """Uniform points in the unit cube, the same ones every time."""
    random = np.random.default_rng(count)
    for start in range(0, count, _BATCH):
        yield random.random((min(_BATCH, count - start), 3), dtype)


def queries(count: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random((count, 3))


def measure_build(path: Path, count: int, dtype: str, memory: str) -> Build:
    """Build in a new process, whose peak of resident memory is then the build's alone."""
    _warm_up(path, dtype)  # so that the new process need not load the compiler
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_build, path, count, dtype, memory).result()


def _warm_up(path: Path, dtype: str) -> None:
    kdstore.build(path, batches(50_000, dtype), memory="200kB", overwrite=True).close()
    path.unlink()


def _build(path: Path, count: int, dtype: str, memory: str) -> Build:
    _warm_up(path, dtype)
    idle, cpu_start = _counter("status", "VmRSS") * 1024, time.process_time()
    start = last = weighed = time.perf_counter()
    phases, disk = defaultdict(float), 0

    def note(phase: str, share: float | None) -> None:
        nonlocal last, weighed, disk
        now = time.perf_counter()
        phases[phase], last = phases[phase] + now - last, now
        if now > weighed + 0.05:
            disk, weighed = max(disk, _bytes_open_in(path.parent)), now

    kdstore.build(path, batches(count, dtype), memory=memory, progress=note).close()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak, disk = _counter("status", "VmHWM") * 1024, max(disk, path.stat().st_blocks * 512)
    return Build(count, seconds, cpu_seconds, idle, peak, disk, dict(phases))


def _counter(file: str, name: str) -> int:
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def _bytes_open_in(folder: Path) -> int:
    """Spill files have no names, so they are found by their descriptors."""
    sizes = {}
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            if link.readlink().parent == folder.resolve():
                sizes[link.stat().st_ino] = link.stat().st_blocks * 512
    return sum(sizes.values())


def _open_cold(path: Path) -> kdstore.Index:
    """Drop the file from the page cache. Pages that a process has mapped would stay."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return kdstore.open(path)


def cold_read(path: Path, x: np.ndarray) -> tuple[int, float]:
    """The bytes read from disk and the seconds taken by the second call on an uncached file."""
    with _open_cold(path) as index:
        index.query(1 - x.reshape(-1, 3)[0], K)
        before, start = _counter("io", "read_bytes"), time.perf_counter()
        index.query(x, K)
        return _counter("io", "read_bytes") - before, time.perf_counter() - start


def cold_singles(path: Path, count: int) -> str:
    sizes, seconds = np.transpose([cold_read(path, x) for x in queries(count)])
    return (
        f"mean {sizes.mean() / 1e3:.0f} KB, most {sizes.max() / 1e3:.0f} KB of {count}; "
        f"median {np.median(seconds) * 1e3:.2g} ms"
    )


def cold_batch(path: Path, count: int) -> str:
    size, seconds = cold_read(path, queries(count))
    return f"{seconds:.3g} s, {size / 1e6:,.0f} MB read"


def linear_scan(points: Iterator[np.ndarray], x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each query's K nearest, from its float64 distance to every point. It uses no kdstore code."""
    import numba

    @numba.njit
    def scan(xs, ys, zs, first, asked, squares, ids):
        for query, (a, b, c) in enumerate(asked):
            bound, closer = squares[query, -1], 0
            for row in range(len(xs)):
                closer += (xs[row] - a) ** 2 + (ys[row] - b) ** 2 + (zs[row] - c) ** 2 < bound
            for row in range(len(xs) if closer else 0):
                square = (xs[row] - a) ** 2 + (ys[row] - b) ** 2 + (zs[row] - c) ** 2
                place = np.searchsorted(squares[query], square, side="right")
                if place < K:
                    squares[query, place + 1 :] = squares[query, place:-1].copy()
                    ids[query, place + 1 :] = ids[query, place:-1].copy()
                    squares[query, place], ids[query, place] = square, first + row

    squares, ids, first = np.full((len(x), K), np.inf), np.full((len(x), K), -1), 0
    for batch in points:
        axes = np.ascontiguousarray(batch.T, np.float64)
        for start in range(0, len(batch), _SCAN_BLOCK):
            block = (axis[start : start + _SCAN_BLOCK] for axis in axes)
            scan(*block, first + start, x, squares, ids)
        first += len(batch)
    return np.sqrt(squares), ids


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--points", default=1e9, show_default=True, help="Allow 31 bytes of disk for each.")
@click.option("--memory", default="2GB", show_default=True)
@click.option("--checked", default=1000, show_default=True, help="Answers to check by a scan.")
def main(folder: Path, points: float, memory: str, checked: int) -> None:
    """Index uniform 3-D float32 points in FOLDER, print the figures, and remove the files."""
    count, x = int(points), queries(checked, seed=1)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "scale.h5")
        small = measure_build(path, BASELINE_POINTS, "float32", memory)
        click.echo(f"build {small.points:,}: {small}")
        large = measure_build(path, count, "float32", memory)
        click.echo(f"build {count:,}: {large}")
        click.echo(", ".join(f"{phase} {took:.1f} s" for phase, took in large.phases.items()))
        click.echo(f"file: {path.stat().st_blocks * 512 / count:.1f} bytes a point")
        with kdstore.open(path) as index:
            distances, ids = index.query(x, K)
        click.echo(f"one cold query: {cold_singles(path, 100)}")
        for size in (1000, 1_000_000):
            click.echo(f"cold batch of {size:,}: {cold_batch(path, size)}")
        start = time.perf_counter()
        if problems := kdstore.validate(path).problems:
            raise click.ClickException("; ".join(problems))
        click.echo(f"validate: {time.perf_counter() - start:.3g} s")
    expected_distances, expected_ids = linear_scan(batches(count, "float32"), x)
    np.testing.assert_array_equal(ids, expected_ids)
    np.testing.assert_allclose(distances, expected_distances, rtol=1e-9)
    click.echo(f"all {checked:,} answers equal those of a linear scan")


if __name__ == "__main__":
    main()
