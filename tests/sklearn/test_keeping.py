import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

import kdstore
from kdstore.sklearn import KNeighborsClassifier, KNeighborsRegressor

FIT_AND_DIE = """
import os, pickle, sys
import numpy as np
from kdstore.sklearn import KNeighborsRegressor
X = np.random.default_rng(0).random((100, 2))
model = KNeighborsRegressor(metric="mahalanobis").fit(X[:90], X[:90, 0])
model.partial_fit(X[90:], X[90:, 0])
sys.stdout.buffer.write(pickle.dumps((model, X, model.predict(X))))
sys.stdout.flush()
os._exit(0)
"""


def test_a_pickle_outlives_its_process_which_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    run = subprocess.run(
        [sys.executable, "-c", FIT_AND_DIE], cwd=tmp_path, stdout=subprocess.PIPE, check=True
    )
    model, X, expected = pickle.loads(run.stdout)
    np.testing.assert_array_equal(model.predict(X), expected)
    assert not list(tmp_path.iterdir())


def test_a_model_loaded_read_only_can_still_grow(tmp_path):
    model = KNeighborsClassifier(1).fit(np.arange(8)[:, None], [0] * 8).partial_fit([[8]], [0])
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r").partial_fit([[20]], [0])
    assert loaded.kneighbors([[19]], return_distance=False) == 9


def test_a_path_holds_an_ordinary_index(tmp_path):
    path, X = tmp_path / "model.h5", pd.DataFrame({"target": [0.0, 5.0], "b": [1.0, 1.0]})
    model = KNeighborsClassifier(1, path=path).fit(X, ["low", "high"])
    saved = pickle.dumps(model)
    with kdstore.open(path) as index:
        assert kdstore.classify(index, {"b": 1, "target": 4}, index.attrs["target"], 1) == "high"
    model.partial_fit(X + 100, ["far", "far"])
    for again in (pickle.loads(saved), KNeighborsClassifier.from_index(path, n_neighbors=1)):
        assert again.classes_.tolist() == ["far", "high", "low"]
        assert again.predict(X + 90).tolist() == ["far", "far"]


def test_another_fit_on_the_path_is_never_taken_for_ones_own(tmp_path):
    first = KNeighborsRegressor(1, path=tmp_path / "model.h5").fit([[0]], [1])
    saved = pickle.dumps(first)
    second = KNeighborsRegressor(1, path=first.path).fit([[0]], [2])
    with pytest.raises(kdstore.InputError, match="replaced"):
        pickle.loads(saved)
    with pytest.raises(kdstore.InputError, match="replaced"):
        first.partial_fit([[1]], [3])
    assert (first.predict([[1]]), second.predict([[1]])) == (1, 2)
    assert len(kdstore.open(first.path)) == 1


def test_files_that_are_not_an_earlier_fit_are_not_replaced(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("notes")
    index = kdstore.build(tmp_path / "index.h5", [[0.0]]).path
    fitted = KNeighborsRegressor(path=tmp_path / "fit.h5").fit([[0]], [1]).path
    for path, method in [(notes, "fit"), (index, "fit"), (fitted, "partial_fit")]:
        before = path.read_bytes()
        with pytest.raises(FileExistsError, match="from_index"):
            getattr(KNeighborsRegressor(path=path), method)([[5]], [5])
        assert path.read_bytes() == before


def test_a_wrapped_index_keeps_its_ids_and_is_followed(indexed):
    table = pd.DataFrame({"colour": ["red", "blue", "red"], "size": [0.0, 0.5, 3.0]})
    columns = {"y": ["a", "b", None], "u": [1, 2, 3], "v": [10, 20, 30]}
    index = indexed(table, ids=[10, 20, 30], columns=columns, attrs={"target": "y"})
    regressor = KNeighborsRegressor.from_index(index.path, ["u", "v"], n_neighbors=1)
    assert regressor.predict(table).tolist() == [[1, 10], [2, 20], [3, 30]]

    model = KNeighborsClassifier.from_index(index, n_neighbors=1)
    assert model.kneighbors(table, return_distance=False).tolist() == [[10], [20], [20]]
    index.delete([20])
    model.partial_fit(table[2:], ["c"])
    assert (model.classes_.tolist(), len(index)) == (["a", "c"], 3)
    assert model.predict(table).tolist() == ["a", "a", "c"]
    assert model.fit([[0]], ["x"]).predict([[1]]) == "x"
    assert len(kdstore.open(index.path)) == 3


def test_a_wrapped_index_keeps_its_own_units(indexed):
    index = indexed([[0, -179.9], [0, 179.0]], columns={"y": [1, 2]}, metric="haversine")
    distances, _ = KNeighborsRegressor.from_index(index, "y").kneighbors([[0, 179.9]], 1)
    assert distances == pytest.approx(22_239, abs=1)


def test_wrapping_needs_a_fitting_target(indexed):
    index = indexed([[0.0]], columns={"y": ["a"]})
    for arguments, message in [
        ({}, "name the target"),
        ({"target": "z"}, "no stored column"),
        ({"target": "y"}, "holds text"),
        ({"metric": "cosine"}, "own metric"),
    ]:
        with pytest.raises(kdstore.InputError, match=message):
            KNeighborsRegressor.from_index(index, **arguments)
