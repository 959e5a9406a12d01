"""Points to time on: generated ones, and real ones from the data folder."""

import numpy as np
import pandas as pd

from tools.bench.harness import Bench


def uniform(count: int, dims: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, count, dims]).random((count, dims))


def sample(points: np.ndarray, count: int) -> np.ndarray:
    """Some of the points, shuffled."""
    return points[np.random.default_rng(1).permutation(len(points))[:count]]


def lidar(bench: Bench) -> np.ndarray | None:
    """The airborne tiles bcts_*.laz, in the order of scanning."""
    import laspy

    tiles = [laspy.read(path).xyz for path in bench.find("bcts_*.laz")]
    return np.concatenate(tiles) if tiles else None


def table(bench: Bench, name: str) -> pd.DataFrame | None:
    paths = bench.find(f"{name}.csv*")
    return pd.read_csv(paths[0], keep_default_na=False) if paths else None


def features(bench: Bench, name: str) -> np.ndarray | None:
    """A table's columns, without its label."""
    frame = table(bench, name)
    if frame is None:
        return None
    return np.ascontiguousarray(frame.drop(columns="label", errors="ignore"), np.float64)


def cities(bench: Bench) -> np.ndarray | None:
    """Latitude and longitude in degrees."""
    frame = table(bench, "cities500")
    return None if frame is None else np.ascontiguousarray(frame[["lat", "lon"]], np.float64)


def unit_vectors(degrees: np.ndarray) -> np.ndarray:
    lat, lon = np.radians(degrees).T
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)


def held_out(points: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Points to store, in their order, and up to a fifth of the rows as shuffled queries."""
    asked = np.random.default_rng(1).permutation(len(points))[: min(most, len(points) // 5)]
    return np.delete(points, asked, axis=0), points[asked]
