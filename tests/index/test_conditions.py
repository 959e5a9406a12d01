import numpy as np
import pandas as pd
import pytest

import kdstore

COLUMNS = {
    "country": ["FR", "BE", None, "NA", "FR"],
    "people": [1000, 999, 2**53 + 1, None, 0],
    "small": np.array([0, 1, 2, 254, 255], np.uint8),
    "share": np.array([0.1, 0.2, np.nan, np.inf, -1], np.float32),
    "capital": [True, False, None, True, False],
    "ids": range(10, 15),
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    path = tmp_path_factory.mktemp("conditions") / "index.h5"
    return kdstore.build(path, np.arange(10.0).reshape(5, 2), columns=COLUMNS)


def matches(index, where):
    return index.query_box([-np.inf] * 2, [np.inf] * 2, where=where).tolist()


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"country": "FR"}, [0, 4]),
        ({"country": "NA"}, [3]),
        ({"country": np.str_("BE")}, [1]),
        ({"country": ["FR", "BE", "XX"]}, [0, 1, 4]),
        ({"country": {"BE", None}}, [1]),
        ({"country": pd.Series(["BE", None])}, [1]),
        ({"country": None}, []),
        ({"country": []}, []),
        ({"country": slice("BE", "FR")}, [0, 1, 4]),
        ({"country": ["FR", "BE"], "people": slice(1000, None)}, [0]),
        ({"people": 0}, [4]),
        ({"people": slice(None)}, [0, 1, 2, 4]),
        ({"people": slice(998.5, 999.5)}, [1]),
        ({"people": slice(5, 1)}, []),
        ({"people": 2**53}, []),
        ({"people": float(2**53)}, []),
        ({"people": slice(2**53 + 1, np.inf)}, [2]),
        ({"people": np.array([999.0, 0.5, np.nan, np.inf])}, [1]),
        ({"people": range(990, 1000)}, [1]),
        ({"small": [-1, 256, 2**70]}, []),
        ({"small": slice(-5, 2**70)}, [0, 1, 2, 3, 4]),
        ({"share": 0.1}, [0]),
        ({"share": slice(0.1, 0.2)}, [0, 1]),
        ({"share": np.nan}, []),
        ({"share": np.inf}, [3]),
        ({"share": 1e300}, []),
        ({"share": slice(0, 1e300)}, [0, 1]),
        ({"share": slice(1e300, None)}, [3]),
        ({"capital": False}, [1, 4]),
        ({"capital": slice(True, None)}, [0, 3]),
        ({"ids": [4, 0, 0, 99, -1]}, [0, 4]),
        ({"ids": []}, []),
        ({"ids": {0, 1}, "capital": True}, [0]),
    ],
)
def test_what_matches(index, conditions, expected):
    assert matches(index, index.filter(**conditions)) == expected


def test_a_dict_reaches_any_column_name(index):
    assert matches(index, index.filter({"ids": 12})) == [2]


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"town": "Paris"}, "no stored column 'town'"),
        ({"country": 1}, "holds text"),
        ({"people": "1000"}, "holds int64"),
        ({"people": slice(0, 9, 2)}, "step"),
        ({"people": slice(np.nan, 9)}, "NaN"),
        ({"people": [[1]]}, "type list"),
        ({"ids": np.ones(5, bool)}, "integers"),
    ],
)
def test_bad_conditions(index, conditions, message):
    with pytest.raises(kdstore.InputError, match=message):
        index.filter(**conditions)


def test_a_filter_follows_the_index_and_not_its_arguments(indexed):
    index, ids = indexed(np.eye(2), columns={"kind": ["a", "b"]}), np.array([0, 2])
    by_id, by_kind = index.filter(ids=ids), index.filter(kind="c")
    ids[:] = 1
    index.add(np.eye(2), columns={"kind": ["b", "c"]})
    assert (matches(index, by_id), matches(index, by_kind)) == ([0, 2], [3])
    index.delete([0])
    index.rebuild()
    assert (matches(index, by_id), matches(index, by_kind)) == ([2], [3])
