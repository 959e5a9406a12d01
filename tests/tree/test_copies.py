import pytest

from tests import oracle


@pytest.mark.parametrize("memory", ["2GB", "200kB"])
@pytest.mark.parametrize("k", [1, 5])
def test_copies_of_a_query_come_by_id_across_splits_and_segments(indexed, rng, memory, k):
    points = rng.integers(0, 9, (30_000, 3)).astype(float)
    ids = rng.permutation(len(points))
    index = indexed(points[:29_000], ids=ids[:29_000], memory=memory)
    index.add(points[29_000:], ids=ids[29_000:])
    assert index.info()["segments"] == 2
    queries = points[:300]
    oracle.assert_nearest(index.query(queries, k), points, queries, k, ids)
