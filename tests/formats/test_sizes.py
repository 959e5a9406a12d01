import h5py
import numpy as np
import pytest

import kdstore
from kdstore.storage import Block, Extent, Version, capacity
from kdstore.storage.container import MANIFEST, write_structure
from kdstore.storage.manifest import Manifest
from kdstore.tree.layout import LEAF, array_rows, level_sizes
from tests import oracle

POINTS = np.random.default_rng(0).random((1000, 2))


def write_sparse(path, model, blocks, meta, pieces):
    """A file with the arrays of `model`, in which only `pieces` of (array, row, values) exist."""
    used = dict.fromkeys(model.specs, 0)
    for block in blocks.values():
        for name, extent in block.extents.items():
            used[name] = max(used[name], extent.start + extent.length)
    slot = np.frombuffer(Manifest(1, meta, used, blocks).encode(), np.uint8)
    specs = {name: region.spec for name, region in model.file.regions.items()}
    capacities = {name: rows + 4096 for name, rows in used.items()} | {MANIFEST: 2}
    with open(path, "wb") as file:
        regions = write_structure(file.fileno(), specs, capacities)
        for name, row, values in [*pieces, (MANIFEST, 0, slot), (MANIFEST, 1, slot)]:
            file.seek(regions[name].position(row))
            file.write(values.tobytes())


def test_blocks_past_4_gib_and_row_2_31(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "is_wasteful", lambda *sizes: False)  # Keep the far rows in use.
    model = Version.open(kdstore.build(tmp_path / "model.h5", POINTS[:900]).path)
    far, blocks, pieces = 2**31 + 64, {}, []
    for key, (meta, extents) in model.blocks.items():
        blocks[key] = Block(meta, {name: e._replace(start=far) for name, e in extents.items()})
        pieces += [(name, far, model.array(key, name)) for name in extents]
    write_sparse(path := tmp_path / "far.h5", model, blocks, model.meta, pieces)
    with kdstore.open(path, "r+") as index:
        oracle.assert_nearest(index.query(POINTS, 3), POINTS[:900], POINTS, 3)
        index.add(POINTS[900:])
        index.delete(range(10))
        assert index.info()["file_bytes"] > 2**40
        oracle.assert_nearest(index.query(POINTS, 3), POINTS[10:], POINTS, 3, range(10, 1000))
    assert kdstore.validate(path).problems == []
    with h5py.File(path) as file:
        assert np.array_equal(file["ids"][far], model.array("segment 0", "ids")[0])
    path.unlink()


@pytest.mark.parametrize("hole", [2**31, 2**32])
def test_rows_past_2_31_in_one_segment(hole, tmp_path):
    """The tree's rows are a hole, which reads as points at the origin, and then one real leaf."""
    points, count = POINTS[:LEAF] + 10, hole + LEAF
    ids = hole + np.arange(LEAF)
    model = Version.open(kdstore.build(tmp_path / "model.h5", points, ids=ids).path)
    rows = array_rows(count, embedded=False) | {"by_id": count, "by_id_high": count}
    pieces = [
        ("schema", 0, model.array("schema", "schema")),
        ("points", hole // LEAF, points.T),
        ("ids", hole // LEAF, ids),
        ("by_id", hole, ids.astype(np.uint32)),
        ("by_id_high", hole, (ids >> 32).astype(np.uint32)),
    ]
    for level, end in enumerate(np.cumsum(level_sizes(count)).tolist()):
        slot = hole // LEAF // 16**level % 16
        for name in ("boxes", "least_ids"):
            node = np.roll(model.array("segment 0", name), slot, axis=-1)
            node[..., :slot] = 0
            pieces.append((name, end - 1, node))
    segment = Block(
        {"count": count, "first_id": 0, "last_id": count - 1},
        {name: Extent(0, length, 0) for name, length in rows.items()},
    )
    blocks = model.blocks | {"segment 0": segment}
    write_sparse(path := tmp_path / "long.h5", model, blocks, model.meta, pieces)
    with kdstore.open(path) as index:
        assert len(index) == count
        oracle.assert_nearest(index.query(points, 3), points, points, 3, ids)
        assert np.array_equal(index.points(ids), points)
        assert index.query_radius(points[0], 2).ids.min() == hole
        assert index.count_radius(points[0], 100) == count
    path.unlink()


def test_a_point_takes_at_most_40_bytes(tmp_path):
    points = np.random.default_rng(0).random((300_000, 3))
    status = kdstore.build(tmp_path / "index.h5", points).path.stat()
    assert status.st_blocks * 512 <= 40 * len(points)
    assert status.st_size <= 1.3 * 40 * len(points)


@pytest.mark.parametrize("oldest_first", [True, False])
def test_endless_change_takes_at_most_3_times_the_live_data(oldest_first, tmp_path):
    rng, count, step = np.random.default_rng(0), 50_000, 1500
    kdstore.build(path := tmp_path / "index.h5", rng.random((count, 3)))
    with kdstore.open(path, "r+") as index:
        for _ in range(70):
            ids = index.ids()
            index.delete(ids[:step] if oldest_first else rng.choice(ids, step, replace=False))
            index.add(rng.random((step, 3)))
            assert path.stat().st_blocks * 512 <= 3 * count * (3 * 8 + 8)
