"""An exact nearest-neighbour index that lives in one HDF5 file.

index = kdstore.build("scan.h5", points)
distances, ids = kdstore.open("scan.h5").query(x, k=10)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kdstore.errors import (
    CorruptIndexError,
    IndexExistsError,
    IndexNotFoundError,
    InputError,
    KdstoreError,
    LockTimeoutError,
    MissingExtraError,
    ResultTooLargeError,
    StorageError,
)

if TYPE_CHECKING:
    from kdstore.index import Index, build, validate
    from kdstore.index import open_index as open
    from kdstore.index.search import Explanation, Filter, Hits, Neighbours
    from kdstore.learn import class_probabilities, classify, regress, select_k
    from kdstore.metrics import Haversine, Mahalanobis, Minkowski, Periodic
    from kdstore.warm import warmup

__version__ = "1.0.0"

__all__ = [
    "CorruptIndexError",
    "Explanation",
    "Filter",
    "Haversine",
    "Hits",
    "Index",
    "IndexExistsError",
    "IndexNotFoundError",
    "InputError",
    "KdstoreError",
    "LockTimeoutError",
    "Mahalanobis",
    "Minkowski",
    "MissingExtraError",
    "Neighbours",
    "Periodic",
    "ResultTooLargeError",
    "StorageError",
    "build",
    "class_probabilities",
    "classify",
    "open",
    "regress",
    "select_k",
    "validate",
    "warmup",
]

# Names load on first use, so that `kdstore --help` does not wait for NumPy.
_HOMES = {
    "index": ("Index", "build", "open", "validate"),
    "index.search": ("Explanation", "Filter", "Hits", "Neighbours"),
    "learn": ("class_probabilities", "classify", "regress", "select_k"),
    "metrics": ("Haversine", "Mahalanobis", "Minkowski", "Periodic"),
    "warm": ("warmup",),
}
_MODULES = ("dask", "io", "plot", "sklearn", "textbook")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"kdstore.{name}")
    for home, names in _HOMES.items():
        if name in names:
            module = import_module(f"kdstore.{home}")
            globals()[name] = getattr(module, "open_index" if name == "open" else name)
            return globals()[name]
    raise AttributeError(f"module 'kdstore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
