from concurrent.futures import ThreadPoolExecutor

import pytest

import kdstore
from tests import oracle


def test_a_search_reads_a_small_part_of_the_tree(indexed, rng):
    points = rng.random((100_000, 3))
    index = indexed(points)
    for query in rng.random((10, 3)):
        report = index.explain(query, 5)
        oracle.assert_same((report.distances, report.ids), index.query(query, 5))
        assert report.method == "tree"
        assert 0 < report.nodes_visited < report.nodes_pruned < 16 * report.nodes_visited
        assert 0 < report.leaves_scanned == len(report.leaf_boxes) < 20
        assert 32 * 24 * report.leaves_scanned < report.bytes_touched < report.bytes_total / 100
        low, high = report.leaf_boxes.swapaxes(0, 1)
        for point in points[report.ids]:
            assert ((low <= point) & (point <= high)).all(axis=1).any()


def test_a_scan_reads_every_leaf_and_finds_the_same(indexed, rng):
    points = rng.random((3200, 40))
    index = indexed(points)
    with ThreadPoolExecutor(1) as new_thread:
        for query in rng.random((5, 40)):
            expected = index.query(query, 5, method="scan")
            elsewhere = new_thread.submit(index.explain, query, 5, method="scan").result()
            for report in (index.explain(query, 5, method="scan"), elsewhere):
                oracle.assert_same((report.distances, report.ids), expected)
                assert (report.method, report.leaves_scanned, report.nodes_pruned) == (
                    "scan",
                    100,
                    0,
                )


def test_explain_takes_one_point(indexed):
    with pytest.raises(kdstore.InputError, match="one point, not 2"):
        indexed([[0]]).explain([[0], [1]])


@pytest.mark.parametrize(("split", "axes"), [("variance", [1, 1, 1]), ("cycle", [0, 1, 2])])
def test_cells_show_the_split_rule_and_tight_boxes(indexed, rng, split, axes):
    points = rng.random((1500, 3)) * [1, 100, 1]
    index = indexed(points, split=split)
    assert {(cell.depth, cell.axis) for cell in index.cells(2)} == set(enumerate(axes))
    cells = index.cells(99)
    assert sum(cell.count for cell in cells if cell.axis is None) == 1500
    for cell in cells:
        inside = points[oracle.in_box(points, cell.low, cell.high)]
        assert len(inside) == cell.count
        assert (inside.min(0) == cell.low).all() and (inside.max(0) == cell.high).all()
