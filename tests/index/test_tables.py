import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kdstore

PLACES = {
    "key": [30, 10, 2**53 + 1],
    "x": [0.0, 1.0, 5.0],
    "y": [0, 0, 5],
    "country": ["NA", None, "01234"],
    "people": [2**53 + 1, None, 7],
    "capital": [True, False, None],
}
STORED = ["country", "people", "capital"]
LIBRARIES = {
    "dict": dict,
    "pandas": lambda table: pd.DataFrame({name: pd.array(cells) for name, cells in table.items()}),
    "pandas objects": lambda table: pd.DataFrame(table, dtype=object).rename(index=lambda n: -n),
    "pandas on Arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "Arrow": pa.table,
    "Arrow batch": pa.record_batch,
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return LIBRARIES[request.param]


def test_named_columns_are_not_coordinates(indexed, frame):
    index = indexed(frame(PLACES), ids="key", columns=STORED)
    assert (index.names, index.id_name) == (("x", "y"), "key")
    assert index.points(PLACES["key"]).tolist() == [[0, 0], [1, 0], [5, 5]]
    assert list(index.columns.values()) == [object, np.int64, bool]
    for name in STORED:
        assert index.column(name, PLACES["key"]).tolist() == PLACES[name]


def test_later_tables_are_matched_by_name(indexed, frame):
    index = indexed(PLACES, ids="key", columns=STORED)
    more = {"note": ["?"], "country": ["FR"], "y": [9], "key": [4], "x": [2.0]}
    assert index.add(frame(more)).tolist() == [4]
    assert index.points([4]).tolist() == [[2, 9]]
    assert [index.column(name, [4]).tolist() for name in STORED] == [["FR"], [None], [None]]
    assert index.query(frame(more)).distances.tolist() == [[0]]
    assert index.query([2, 9]).ids.tolist() == [4]
    for call in (index.add, index.query):
        with pytest.raises(ValueError, match="no column 'y'; it has 'x', 'z'"):
            call(frame({"x": [1.0], "z": [1.0]}))


def test_text_is_a_nominal_coordinate(indexed, frame):
    index = indexed(frame({"colour": ["red", "NA", ""], "size": [0.0, 0.0, 3.0]}))
    assert index.nominal == (True, False)
    assert index.query(frame({"size": [0.0], "colour": ["NA"]}), 2).distances.tolist() == [[0, 1]]
    assert index.query(["unseen", 0], 2).distances.tolist() == [1, 1]
    reader = kdstore.open(index.path)
    index.add(frame({"size": [0.0], "colour": ["unseen"]}))
    reader.refresh()
    assert reader.query({"colour": "unseen", "size": 0}).ids.tolist() == [3]
    index.rebuild()
    assert index.points([0, 2, 3]).tolist() == [["red", 0], ["", 3], ["unseen", 0]]
    assert kdstore.validate(index.path).ok


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [1.0, None]}, "'x' is missing or NaN in row 1"),
        ({"x": [1.0, 2.0], "kind": ["a", None]}, "'kind' is missing or NaN in row 1"),
        ({"x": [1.0, np.inf]}, "row 1 has inf"),
        ({"x": [1.0], "day": [pd.Timestamp(0).to_pydatetime()]}, "'day'.*convert it"),
    ],
)
def test_bad_coordinates_are_named(indexed, frame, table, message):
    with pytest.raises(kdstore.InputError, match=message):
        indexed(frame(table))


def test_an_empty_table_keeps_its_types(indexed):
    for table in (pd.DataFrame(PLACES), pl.DataFrame(PLACES), pa.table(PLACES)):
        index = indexed(table[:0], ids="key", columns=STORED)
        assert (index.nominal, index.columns["country"]) == ((False, False), object)
        assert index.add(table[:0]).tolist() == []
        assert index.add(table[2:]).tolist() == [2**53 + 1]
        assert index.query(table[:0], 2).ids.shape == (0, 2)
    untyped = indexed({"x": [], "price": []}, columns="price")
    assert untyped.column("price", untyped.add({"x": [1], "price": [2]})).tolist() == [2]


@pytest.mark.parametrize(
    "series",
    [
        lambda words: pd.Series(words, dtype="category"),
        pd.Categorical,
        pd.Index,
        lambda words: pd.array(words, "string"),
        lambda words: pl.Series(words, dtype=pl.Categorical),
        lambda words: pa.array(words).dictionary_encode(),
        lambda words: pa.chunked_array([words[:1], words[1:]], pa.large_string()),
        lambda words: np.array(words, np.dtypes.StringDType(na_object=None)),
        tuple,
        iter,
    ],
)
def test_text_in_any_container(indexed, series):
    words = ["b", None, "é", "b"]
    index = indexed(np.eye(4), columns={"word": series(words)})
    assert index.column("word", range(4)).tolist() == words


def test_streams_of_tables(indexed):
    text = "x,y,n\n0,0,1\n1,0,2\n2.5,0,\n3,0,4\n"
    table = pa.Table.from_pandas(pd.read_csv(io.StringIO(text)))
    for stream in (pd.read_csv(io.StringIO(text), chunksize=2), table.to_reader(1)):
        index = indexed(stream, columns="n")
        assert index.points(range(4))[:, 0].tolist() == [0, 1, 2.5, 3]
        assert index.column("n", range(4)).tolist() == [1, 2, None, 4]


def test_frames_without_names_records_and_rows(indexed):
    points = np.array([[0.0, 1], [2, 3]], np.float32)
    unnamed = indexed(pd.DataFrame(points))
    assert unnamed.dtype == np.float32
    assert unnamed.query(pd.DataFrame(points)[[1, 0]]).distances.tolist() == [[0], [0]]
    assert indexed(points).query(pd.DataFrame(points)).ids.tolist() == [[0], [1]]

    table = pd.DataFrame(points, columns=["x", "y"])
    index = indexed(table.to_records(index=False))
    assert index.query(table[["y", "x"]].iloc[1]).distances.tolist() == [0]


def test_a_column_in_another_case_is_not_dropped_in_silence(indexed):
    index = indexed(PLACES, ids="key", columns=STORED)
    for name, meant in [("Country", "country"), ("key ", "key")]:
        with pytest.raises(ValueError, match=f"has '{name}' where the index has '{meant}'"):
            index.add({"x": [1], "y": [1], name: [1]})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "'y' has 1 rows and another has 2"),
        ({"x": [1, "2"]}, "mixes text and numbers: row 1"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "'x'"),
        (pl.LazyFrame({"x": [1]}), "LazyFrame"),
        (pl.DataFrame({"x": np.eye(2)}), "'x' must hold one value per point"),
        ({}, "no coordinates"),
    ],
)
def test_malformed_tables(indexed, table, message):
    with pytest.raises(kdstore.InputError, match=message):
        indexed(table)


def test_an_axis_keeps_its_kind(indexed):
    index = indexed({"colour": ["red"], "size": [1.0]})
    for call in (index.add, index.query):
        with pytest.raises(ValueError, match="'colour' holds text, but row 0 has 0"):
            call(np.zeros((1, 2)))
        with pytest.raises(ValueError, match="'size' holds float64, but row 0 has '2'"):
            call({"colour": ["red"], "size": ["2"]})
