import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import kdstore
from kdstore.learn import voters
from kdstore.sklearn import KNeighborsClassifier, KNeighborsRegressor, KNeighborsTransformer

COVARIANCE = np.array([[2.0, 0.7], [0.7, 1.0]])


@pytest.fixture(params=["memory", "file"])
def path(request, tmp_path):
    return tmp_path / "model.h5" if request.param == "file" else None


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor, KNeighborsTransformer])
def test_check_estimator(kind):
    statuses = [check["status"] for check in check_estimator(kind())]
    assert statuses.count("passed") > 40


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("shape", [(200,), (200, 3)])
def test_predictions_equal_scikit_learns(rng, path, monkeypatch, shape, weights):
    monkeypatch.setattr(voters, "BATCH_BYTES", 20_000)
    X, queries = rng.random((200, 3)), rng.random((50, 3))
    for name, y in [
        ("KNeighborsClassifier", rng.choice(["no", "yes"], shape)),
        ("KNeighborsRegressor", rng.random(shape)),
    ]:
        ours = getattr(kdstore.sklearn, name)(weights=weights, path=path).fit(X, y)
        theirs = getattr(neighbors, name)(weights=weights).fit(X, y)
        found, expected = ours.predict(queries), theirs.predict(queries)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if name == "KNeighborsRegressor":
            np.testing.assert_allclose(found, expected)
            np.testing.assert_allclose(ours.predict(None), theirs.predict(None))
        else:
            np.testing.assert_array_equal(found, expected)
            np.testing.assert_array_equal(ours.classes_, theirs.classes_, strict=True)
            np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize(
    "params",
    [
        {"p": 1},
        {"p": 3},
        {"p": 1, "metric_params": {"w": np.array([2.0, 0.5])}},
        {"metric": "l2"},
        {"metric": "cityblock"},
        {"metric": "sqeuclidean"},
        {"metric": "seuclidean", "metric_params": {"V": np.array([2.0, 0.5])}},
        {"metric": "mahalanobis", "metric_params": {"V": COVARIANCE}, "algorithm": "ball_tree"},
        {"metric": "mahalanobis", "metric_params": {"VI": COVARIANCE}},
        {"metric": "cosine"},
        {"metric": "haversine"},
        {"metric": "jaccard"},
    ],
    ids=str,
)
def test_metrics_keep_their_meanings_and_units(rng, path, params):
    X = rng.uniform(-1.5, 1.5, (120, 2))
    if params.get("metric") == "jaccard":
        X = rng.integers(3, size=(120, 12)) * 1.0
    expected = neighbors.NearestNeighbors(**params).fit(X[:100]).kneighbors(X[100:])[0]
    models = [KNeighborsTransformer(path=path, **params).fit(X[:60]).partial_fit(X[60:100])]
    models += [KNeighborsTransformer.from_index(path)] if path else []
    for model in models:
        np.testing.assert_allclose(model.kneighbors(X[100:])[0], expected, atol=1e-12)


def test_haversine_takes_the_poles_in_float32():
    poles = np.array([[np.pi / 2, 0], [-np.pi / 2, 0]], np.float32)
    model = KNeighborsTransformer(n_neighbors=1, metric="haversine").fit(poles)
    assert model.kneighbors()[0] == pytest.approx(np.pi)


def test_graphs_equal_scikit_learns(rng, path):
    X = rng.random((80, 3))
    for mode in ("distance", "connectivity"):
        ours = KNeighborsTransformer(mode=mode, path=path).fit(sparse.csr_matrix(X))
        theirs = neighbors.KNeighborsTransformer(mode=mode).fit(X)
        for found, expected in [
            (ours.transform(sparse.csr_matrix(X)), theirs.transform(X)),
            (ours.kneighbors_graph(mode=mode), theirs.kneighbors_graph(mode=mode)),
        ]:
            assert (type(found), found.shape) == (type(expected), expected.shape)
            np.testing.assert_array_equal(found.indices, expected.indices)
            np.testing.assert_allclose(found.data, expected.data)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


@pytest.mark.parametrize(
    "consumer",
    [
        DBSCAN(eps=0.2, metric="precomputed"),
        Isomap(n_neighbors=10, metric="precomputed", eigen_solver="dense"),
        TSNE(perplexity=4, metric="precomputed", init="random", max_iter=250, random_state=0),
    ],
    ids=lambda consumer: type(consumer).__name__,
)
def test_the_transformer_feeds_other_estimators(rng, consumer):
    X = rng.random((60, 2))

    def output(kind):
        pipeline = make_pipeline(kind(n_neighbors=15), consumer)
        return getattr(pipeline, "fit_predict", None) or pipeline.fit_transform

    ours, theirs = output(KNeighborsTransformer), output(neighbors.KNeighborsTransformer)
    np.testing.assert_allclose(ours(X), theirs(X), atol=1e-6)


def test_grid_search_over_a_pipeline(rng, path):
    X, y = rng.random((90, 3)) * [1, 10, 100], rng.integers(2, size=90)
    grid = {"kneighborsclassifier__n_neighbors": [1, 5], "kneighborsclassifier__p": [1, 2]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3).fit(X, y).cv_results_
        for model in (KNeighborsClassifier(path=path), neighbors.KNeighborsClassifier())
    )
    np.testing.assert_array_equal(ours["mean_test_score"], theirs["mean_test_score"])


def test_a_tie_goes_to_the_nearest_member():
    model = KNeighborsClassifier(2).fit([[1], [-2]], ["z", "b"])
    assert model.predict([[0]]).tolist() == ["z"]
    assert model.predict_proba([[0]]).tolist() == [[0.5, np.nextafter(0.5, 1)]]


def test_partial_fits_equal_one_fit(rng, path):
    X, queries = rng.integers(9, size=(300, 2)), rng.integers(9, size=(40, 2))
    labels = np.concatenate([["m"] * 10, rng.choice(["a", "m", "longer"], 290)]).tolist()
    for kind, y in [(KNeighborsClassifier, labels), (KNeighborsRegressor, rng.random(300))]:
        whole, grown = kind().fit(X, y), kind(path=path and path.with_stem(kind.__name__))
        for start, stop in zip([0, 10, 200, 230, 231], [10, 200, 230, 231, 300], strict=True):
            grown.partial_fit(X[start:stop], y[start:stop])
        assert grown.n_samples_fit_ == 300
        np.testing.assert_array_equal(grown.kneighbors(), whole.kneighbors())
        np.testing.assert_array_equal(grown.predict(queries), whole.predict(queries), strict=True)


def test_classes_may_be_declared_ahead_and_a_refused_batch_changes_nothing(path):
    model = KNeighborsClassifier(1, path=path).partial_fit([[0], [1]], [7, 3], classes=[7, 5, 3])
    for X, y in [([[2]], ["text"]), ([[2]], [0.5]), ([[2]], [[1, 2]]), ([[1e300]], [9])]:
        with pytest.raises(kdstore.InputError):
            model.partial_fit(X, y)
    assert (model.classes_.tolist(), model.n_samples_fit_) == ([3, 5, 7], 2)
    assert model.predict_proba([[0], [5]]).tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"metric": "canberra"}, "cannot index the metric 'canberra'"),
        ({"metric": "haversine"}, "radians"),
        ({"metric": "seuclidean"}, "'V'"),
        ({"metric_params": {"w": [1, 2, 3]}}, "3 values for 2 features"),
        ({"metric_params": {"V": [1, 2]}}, "no parameter 'V'"),
        ({"p": 0.5}, "p must be"),
        ({"weights": "inverse"}, "weights must be"),
        ({"algorithm": "fast"}, "algorithm must be"),
        ({"n_neighbors": 0}, "n_neighbors must be"),
        ({"n_neighbors": 3}, "n_neighbors = 3, n_samples_fit = 2"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(kdstore.InputError, match=message):
        KNeighborsClassifier(**params).fit([[50, 0], [0, 1]], [0, 1]).predict([[0, 0]])


def test_missing_labels_are_refused():
    with pytest.raises(kdstore.InputError, match="missing"):
        KNeighborsClassifier().fit([[0], [1]], ["a", None])
