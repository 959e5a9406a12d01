import errno
import os

import numpy as np
import pytest

from kdstore.errors import InputError, StorageError
from kdstore.index.bulk import Budget, Pile, parse_memory, sort_by_id


@pytest.mark.parametrize(
    ("given", "size"),
    [("2GB", 2 * 10**9), ("1.5 mb", 1_500_000), ("512MiB", 2**29), ("64k", 64_000), (77, 77)],
)
def test_memory_sizes(given, size):
    assert parse_memory(given) == size


@pytest.mark.parametrize("given", ["lots", "", "-1GB", "0MB", 0, None, True, float("nan")])
def test_bad_memory_sizes(given):
    with pytest.raises(InputError, match="memory must be a size"):
        parse_memory(given)


@pytest.mark.parametrize("memory", [1, 100_000, 10**9])
def test_rows_come_back_although_the_buffer_is_reused(tmp_path, memory):
    points = np.random.default_rng(0).random((5000, 3))
    ids = np.r_[np.arange(3000), np.arange(2000) * 2 + 4000]
    pile, buffer = Pile(Budget(memory, tmp_path)), np.empty((100, 3))
    for start in range(0, 5000, 100):
        buffer[:] = points[start : start + 100]
        pile.append({"points": buffer, "ids": ids[start : start + 100]})
        seen = pile.read(0, len(pile))
        np.testing.assert_array_equal(seen["points"], points[: start + 100])
    np.testing.assert_array_equal(np.concatenate([c["ids"] for c in pile.chunks(777)]), ids)
    assert os.listdir(tmp_path) == []


def test_borrowed_rows_and_consecutive_ids_need_neither_memory_nor_disk(tmp_path):
    budget, points = Budget(1, tmp_path / "absent"), np.ones((1000, 2))
    assert np.shares_memory(Pile.of(budget, {"points": points}).read(5, 9)["points"], points)
    pile = Pile(budget)
    pile.append({"ids": np.arange(2**63 - 20, 2**63 - 10)})
    pile.append({"ids": np.arange(10) + (2**63 - 10)})
    assert pile.read(0, 20)["ids"].tolist() == list(range(2**63 - 20, 2**63))


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(StorageError, match=r"absent.*spill_dir"):
        Pile(Budget(1, tmp_path / "absent")).append({"points": np.ones((9, 2))})


def test_too_little_disk_is_refused_early(tmp_path):
    with pytest.raises(StorageError, match="bytes are needed") as caught:
        Budget(1, tmp_path).require_disk(2**62)
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("memory", [1, 500_000, 10**9])
def test_sorting_keeps_rows_together(tmp_path, memory):
    ids = np.random.default_rng(1).permutation(300_000) + (2**63 - 300_000)
    budget = Budget(memory, tmp_path)
    pile = Pile.of(budget, {"ids": ids, "points": (ids % 1000)[:, None] * [1.0, 2.0]})
    rows = sort_by_id(pile, budget).read(0, len(ids))
    np.testing.assert_array_equal(rows["ids"], np.sort(ids))
    np.testing.assert_array_equal(rows["points"], (rows["ids"] % 1000)[:, None] * [1.0, 2.0])


def test_ascending_ids_are_left_alone(tmp_path):
    budget = Budget(1, tmp_path / "absent")
    pile = Pile.of(budget, {"ids": np.arange(50_000) * 2})
    assert sort_by_id(pile, budget) is pile


@pytest.mark.parametrize("memory", [1, 10**9])
@pytest.mark.parametrize(
    "ids", [np.r_[np.arange(30_000), 8191], np.r_[np.arange(8192), 8191], np.full(30_000, 8191)]
)
def test_a_repeated_id_is_named(tmp_path, ids, memory):
    budget = Budget(memory, tmp_path)
    with pytest.raises(InputError, match="8191 is given more than once"):
        sort_by_id(Pile.of(budget, {"ids": ids}), budget)
