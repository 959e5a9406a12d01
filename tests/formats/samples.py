"""Small indexes that cover the format, and what each holds.

The files in tests/formats/version1 were written by `python -m tests.formats.samples` and must stay
readable, so neither they nor the data below may change. A new format version gets a new folder.
"""

import gzip
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import kdstore
from kdstore.storage import FORMAT_VERSION

NUMBER_TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]
WORDS = np.array(["", "NA", "01234", "Zürich", "東京"], object)
ADDED = 20


def scatter(count, dims, first=0):
    """Whole numbers from 1 to 89 in no order, which need no random generator to stay the same."""
    place = np.arange(first, first + count * dims, dtype=np.int64).reshape(count, dims)
    return (place * place * 7919 + place * 104_729) % 1_000_003 % 89 + 1.0


class Sample(NamedTuple):
    metric: object = "euclidean"
    dims: int = 3
    scale: str | None = None
    dtype: type = np.float64
    built: int = 70
    is_table: bool = False

    @property
    def ids(self):
        """Those built and those added. A table's have gaps, and reach past 2**53."""
        ids = np.arange(self.built + ADDED)
        return ids * 2**50 + 1 if self.is_table else ids

    @property
    def live(self):
        """Enough go from the start to make a bitmap, and after them one that makes a list."""
        live = np.ones(len(self.ids), bool)
        live[: self.built // 20] = live[self.built - 2] = live[-1] = False
        return live

    def numbers(self, first=0, count=None):
        return scatter(count or len(self.ids), self.dims, first).astype(self.dtype)

    def points(self, numbers):
        if not self.is_table:
            return numbers
        return {
            "x": numbers[:, 0],
            "y": numbers[:, 1],
            "word": WORDS[numbers[:, 2].astype(int) % 5],
        }

    def columns(self):
        """Stored values. The added points have none of the last two columns."""
        if not self.is_table:
            return {}
        values, added = self.numbers()[:, 0], np.arange(len(self.ids)) >= self.built
        columns = {np.dtype(kind).name: values.astype(kind) for kind in NUMBER_TYPES}
        columns |= {"bool": values > 40, "text": WORDS[values.astype(int) % 5]}
        return columns | {
            "some numbers": np.ma.MaskedArray(-values, added),
            "some text": np.ma.MaskedArray(WORDS[values.astype(int) % 4], added),
        }

    def write(self, path):
        def rows(part):
            columns = {name: values[part] for name, values in self.columns().items()}
            kept = {n: np.ma.getdata(v) for n, v in columns.items() if not np.ma.is_masked(v)}
            points = self.points(self.numbers()[part])
            return {"points": points, "ids": self.ids[part], "columns": kept or None}

        split = "cycle" if self.is_table else "variance"
        options = {"metric": self.metric, "scale": self.scale, "split": split}
        kdstore.build(path, **rows(slice(self.built)), **options, attrs={"note": "a sample"})
        with kdstore.open(path, "r+") as index:
            index.add(**rows(slice(self.built, None)))
            gone = self.ids[~self.live]
            index.delete(gone[:-2])
            index.delete(gone[-2:])
        return path


SAMPLES = {
    "segments": Sample(dims=2, built=2300),
    "float32": Sample(dtype=np.float32),
    "table": Sample(is_table=True),
    "manhattan": Sample("manhattan", scale="minmax"),
    "chebyshev": Sample("chebyshev"),
    "minkowski": Sample(kdstore.Minkowski(2.5)),
    "hamming": Sample("hamming"),
    "tanimoto": Sample("tanimoto"),
    "tanimoto-scaled": Sample("tanimoto", scale="minmax"),
    "cosine": Sample("cosine", scale="standard"),
    "correlation": Sample("correlation", dims=4),
    "mahalanobis": Sample("mahalanobis"),
    "haversine": Sample("haversine", dims=2),
    "periodic": Sample(kdstore.Periodic([50, np.inf, 30.5])),
}


def stored(name, version=1):
    """Where a sample is kept. It is compressed, as git would store its holes as zeros."""
    return Path(__file__).with_name(f"version{version}") / f"{name}.h5.gz"


def unpack(name, folder):
    (path := folder / f"{name}.h5").write_bytes(gzip.decompress(stored(name).read_bytes()))
    return path


if __name__ == "__main__":
    stored("", FORMAT_VERSION).parent.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        for name, sample in SAMPLES.items():
            content = sample.write(Path(scratch, name)).read_bytes()
            stored(name, FORMAT_VERSION).write_bytes(gzip.compress(content, mtime=0))
