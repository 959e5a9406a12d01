import numpy as np
import pandas as pd
import pytest

import kdstore
from kdstore.index.stored import text

POINTS = np.arange(8.0).reshape(4, 2)
COLUMNS = {
    "int8": np.array([-128, 0, 127, 1], np.int8),
    "int64": np.array([-(2**63), 2**53 + 1, 2**63 - 1, 0]),
    "uint64": np.array([2**64 - 1, 0, 1, 2], np.uint64),
    "float32": np.array([0.1, -0.0, np.inf, 1], np.float32),
    "float64": np.array([0.1, 5e-324, -np.inf, 1]),
    "bool": np.array([True, False, False, True]),
    "a/b c": np.array(["NA", "01234", "", "naïve\0\n🙂"], object),
}


def test_values_survive_every_kind_of_change(indexed):
    index = indexed(POINTS, columns=COLUMNS)
    index.add(POINTS, columns=COLUMNS)
    with index.transaction():
        for row in range(4):
            index.add(POINTS[row], columns={name: each[row] for name, each in COLUMNS.items()})
        index.add(POINTS[0])
    index.delete([0])
    for _ in range(2):
        for name, values in COLUMNS.items():
            found = index.column(name, range(1, 13))
            np.testing.assert_array_equal(found.data[:-1], np.tile(values, 3)[1:], strict=True)
            assert found.mask.tolist() == [False] * 11 + [True]
        index.rebuild()
    assert kdstore.validate(index.path).ok


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 3, None],
        [1.0, np.nan, 3.0, None],
        ["a", None, "c", np.nan],
        [True, pd.NA, False, None],
        np.ma.masked_array([1, 2, 3, 4], [0, 1, 0, 1]),
    ],
)
def test_missing_values_and_neighbours_are_masked(indexed, values):
    index = indexed(POINTS, columns={"c": values})
    found = index.column("c", index.query(POINTS[:2], 5).ids)
    assert found.shape == (2, 5)
    assert found[0].tolist() == [values[0], None, values[2], None, None]
    assert index.column("c", 2).shape == ()
    assert index.column("c", np.empty((0, 3), int)).shape == (0, 3)


def test_unknown_names_and_ids(indexed):
    index = indexed(POINTS, columns={"a": range(4)})
    index.delete([3])
    for name, ids, message in [("b", [0], "'b'; it has 'a'"), ("a", [3, -1], "id 3")]:
        with pytest.raises(ValueError, match=message):
            index.column(name, ids)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("int8", 128, "does not fit"),
        ("int64", 1.5, "does not fit"),
        ("int64", 2**63, "does not fit"),
        ("int64", 2**70, "too large"),
        ("uint64", -1, "does not fit"),
        ("float32", 0.1, "astype"),
        ("float64", 2**53 + 1, "does not fit"),
        ("bool", 2, "does not fit"),
        ("int64", "7", "holds int64"),
        ("int64", np.datetime64(0, "ns"), "convert it"),
        ("a/b c", 7, "holds text"),
        ("a/b c", "\ud800", "not valid Unicode"),
        ("new", 1, "no stored column 'new'"),
    ],
)
def test_a_value_is_never_narrowed(indexed, name, value, message):
    index = indexed(POINTS, columns=COLUMNS)
    with pytest.raises(kdstore.InputError, match=message):
        index.add(POINTS[:1], columns={name: [value]})
    assert len(index) == 4


@pytest.mark.parametrize("id_step", [1, 3, 2**40])
@pytest.mark.parametrize("cached_bytes", [0, 2**25])
def test_large_fetches_across_segments(indexed, rng, monkeypatch, id_step, cached_bytes):
    monkeypatch.setattr(text, "_CACHED_BYTES", cached_bytes)
    ids, numbers = rng.permutation(21_000) * id_step, np.arange(21_000)
    words = np.array([None if n > 15_000 and n % 7 == 0 else f"w{n % 900}" for n in numbers])

    def rows(part):
        columns = {"number": numbers[part], "word": words[part]}
        return {"points": rng.random((len(ids[part]), 2)), "ids": ids[part], "columns": columns}

    index = indexed(**rows(slice(20_000)), memory="1MB")
    index.add(**rows(slice(20_000, None)))
    index.delete(ids[:500])
    assert index.info()["segments"] == 2
    for count in (3, 300, 300_000):
        asked = rng.integers(500, 21_000, count)
        gaps = rng.random(count) < 0.1
        for name, values in (("number", numbers), ("word", words)):
            found = index.column(name, np.where(gaps, -1, ids[asked]))
            assert found.tolist() == np.where(gaps, None, values[asked]).tolist()
        with pytest.raises(ValueError, match=f"id {ids[0]}"):
            index.column("word", np.append(ids[asked], ids[0]))
    batches, order = list(index.batches()), np.argsort(ids[500:]) + 500
    assert [id for batch in batches for id in batch.ids] == ids[order].tolist()
    assert [w for batch in batches for w in batch.columns["word"].tolist()] == [*words[order]]
