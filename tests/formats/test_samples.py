"""The stored samples of version 1, and the same written afresh, under both readers."""

import h5py
import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

import kdstore
from tests import oracle
from tests.formats.reader import Reader
from tests.formats.samples import SAMPLES, unpack


def comparable(sample, numbers):
    """Points between which the oracle's plain metric is the sample's."""
    if sample.is_table:
        one_hot = numbers[:, 2:] % 5 == np.arange(5)
        return np.hstack([numbers[:, :2], one_hot * 0.5**0.5])
    built = sample.numbers()[: sample.built]
    if sample.scale == "standard":
        return (numbers - built.mean(axis=0)) / built.std(axis=0)
    return (numbers - built.min(axis=0)) / np.ptp(built, axis=0) if sample.scale else numbers


def assert_answers(index, sample, live):
    metric, queries = sample.metric, sample.numbers(first=10_000, count=20)
    if metric == "mahalanobis":
        metric = kdstore.Mahalanobis(np.cov(sample.numbers()[: sample.built].T))
    found = index.query(sample.points(queries), k=5)
    points, queries = comparable(sample, sample.numbers()[live]), comparable(sample, queries)
    oracle.assert_nearest(found, points, queries, 5, sample.ids[live], metric)
    for name, values in sample.columns().items():
        column = index.column(name, sample.ids[live])
        assert (column.dtype, column.tolist()) == (values.dtype, values[live].tolist())


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stored_sample_answers_and_can_be_changed(name, tmp_path):
    sample, path = SAMPLES[name], unpack(name, tmp_path)
    assert kdstore.validate(path).problems == []
    with kdstore.open(path, "r+") as index:
        assert (index.generation, index.dtype) == (4, sample.dtype)
        assert index.attrs == {"note": "a sample"}
        assert np.array_equal(index.ids(), sample.ids[sample.live])
        assert_answers(index, sample, sample.live)
        index.delete(sample.ids[-2])
        index.rebuild()
        assert_answers(index, sample, sample.live & (sample.ids != sample.ids[-2]))


@pytest.fixture(params=["stored", "fresh"])
def reader(request, name, tmp_path):
    fresh = request.param == "fresh"
    path = SAMPLES[name].write(tmp_path / "fresh.h5") if fresh else unpack(name, tmp_path)
    with h5py.File(path, "r") as file:
        yield Reader(file)


def assert_checksums(reader):
    for slot in reader.file["manifest"][:]:
        checksum, generation, length = slot[:24].view("<u8").tolist()
        assert (checksum, generation) == (xxh3_64_intdigest(slot[8 : 24 + length]), 4)
    for key, (_, extents) in reader.blocks.items():
        for name, rows in reader.arrays(key).items():
            assert xxh3_64_intdigest(rows.tobytes()) == extents[name][2]


def assert_splits(segment):
    arrays = segment.arrays
    nodes = arrays.get("embedded_boxes", arrays["boxes"]), arrays["axes"], arrays["splits"]
    for boxes, axes, splits in zip(*nodes, strict=True):
        for slot in range(1, 16):
            (lows, highs), width = boxes[axes[slot]], slot & -slot
            assert highs[slot - width : slot].max() <= splits[slot] <= lows[slot:][:width].min()


@pytest.mark.parametrize("name", SAMPLES)
def test_the_documented_format_gives_back_what_was_stored(name, reader):
    sample, found = SAMPLES[name], []
    assert_checksums(reader)
    assert reader.manifest["meta"]["next_id"] == sample.ids[-1] + 1
    for segment in reader.segments:
        rows = segment.arrays["by_id"]
        ids, live, points = segment.ids[rows], ~segment.deleted[rows], segment.points()[rows]
        assert (np.diff(ids) > 0).all()
        assert (ids[0], ids[-1]) == (segment.meta["first_id"], segment.meta["last_id"])
        found += ids[live].tolist()
        places = np.searchsorted(sample.ids, ids)
        given = sample.points(sample.numbers()[places])
        for axis, values in enumerate(given.values() if sample.is_table else given.T):
            words = reader.categories.get(axis)
            assert [words[int(x)] if words else x for x in points[:, axis]] == list(values)
        for number, (column, kind) in enumerate(reader.schema["columns"]):
            assert segment.column(number, kind) == sample.columns()[column][places].tolist()
        assert_splits(segment)
        if (images := reader.transformed(points)) is None:
            assert "embedded" not in segment.arrays
        else:
            np.testing.assert_allclose(segment.points("embedded")[rows], images, atol=1e-12)
    assert sorted(found) == sample.ids[sample.live].tolist()


@pytest.mark.parametrize("name", ["segments", "haversine"])
def test_the_documented_tree_can_be_searched(name, reader):
    sample, transformed = SAMPLES[name], name == "haversine"
    queries = sample.numbers(first=10_000, count=10)
    table = oracle.distances(sample.numbers()[sample.live], queries, sample.metric)
    expected = sample.ids[sample.live][np.argsort(table, axis=1, kind="stable")[:, :7]]
    images = reader.transformed(queries) if transformed else queries
    assert [reader.nearest(image, 7, transformed) for image in images] == expected.tolist()


def test_the_stored_samples_cover_the_format(tmp_path):
    arrays, metrics, segments = set(), set(), set()
    for name in SAMPLES:
        with h5py.File(unpack(name, tmp_path), "r") as file:
            reader = Reader(file)
            arrays |= {array for key in reader.blocks for array in reader.blocks[key][1]}
            metrics.add(reader.schema["space"]["name"])
            segments.add(len(reader.segments))
    assert arrays >= {"deleted_rows", "deleted_bits", "present", "text_bytes", "categories"}
    assert sum(name.startswith("values_") for name in arrays) == 11
    assert (len(metrics), segments) == (11, {1, 2})
