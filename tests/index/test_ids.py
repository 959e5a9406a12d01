import numpy as np
import pytest

from kdstore.index.stored import idmap
from kdstore.index.stored.idmap import IdMap

COUNT = 20_000
SPREADS = {
    "few gaps": lambda rng: rng.choice(COUNT + 50, COUNT, replace=False) + 7,
    "scattered": lambda rng: rng.integers(0, 2**63 - 1, COUNT),
    "two clusters": lambda rng: np.r_[0 : COUNT // 2, 2**63 - 1 - np.arange(COUNT // 2) * 3],
    "three": lambda rng: np.array([5, 9, 2**62]),
}


@pytest.mark.parametrize("most_tabled", [0, 2**21])
@pytest.mark.parametrize("spread", SPREADS)
def test_every_way_to_find_ranks_agrees(rng, monkeypatch, spread, most_tabled):
    monkeypatch.setattr(idmap, "_MOST_TABLED", most_tabled)
    by_row = rng.permutation(SPREADS[spread](rng))
    known = np.sort(by_row)
    arrays = {"by_id": np.argsort(by_row).astype(np.uint32)}
    id_map = IdMap(arrays, by_row, int(known[0]), int(known[-1]), "here")
    for among in (known[len(known) // 2 :][:999], known):
        for count in (1, 8, 9, 500, 3000, 9000, 9):
            ids = np.maximum(rng.choice(among, count) - rng.integers(0, 2, count), known[0])
            expected = np.where(np.isin(ids, known), known.searchsorted(ids), -1)
            found = id_map.ranks_of(ids, int(ids.min()), int(ids.max()))
            np.testing.assert_array_equal(found, expected)
            assert (int(ids[0]) in id_map) == (expected[0] >= 0)
