"""scikit-learn's k-NN estimators, on kdstore's trees. Needs the `sklearn` extra.

The training set is kept in `memory`, or with a `path` in a `file`. `base` holds what the three
`estimators` share, and `distances` gives scikit-learn's metric names their meanings.
"""

from importlib.util import find_spec

from kdstore.errors import MissingExtraError

if not find_spec("sklearn"):
    raise MissingExtraError("kdstore.sklearn", "sklearn")

from kdstore.sklearn.estimators import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
)

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "KNeighborsTransformer"]
