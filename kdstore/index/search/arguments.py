"""Check the numbers that queries take."""

import operator
from typing import Any

import numpy as np

from kdstore.errors import InputError
from kdstore.metrics.metric import number, numbers
from kdstore.tree.layout import Array

METHODS = ("auto", "tree", "scan")


def count_of(value: Any, name: str, least: int = 1) -> int:
    try:
        if not isinstance(value, bool) and (count := operator.index(value)) >= least:
            return count
    except TypeError:
        pass
    raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")


def non_negative(value: Any, name: str) -> float:
    checked = value if type(value) is float else number(value, name)
    if not checked >= 0:
        raise InputError(f"{name} must be 0 or more, not {value!r}")
    return checked


def radii_of(radius: Any, queries: int) -> Array:
    """One radius for all the queries, or one for each."""
    if isinstance(radius, float | int):
        return np.array([non_negative(radius, "r")])
    radii = numbers(radius, "r")
    if radii.ndim > 1 or (radii.ndim and len(radii) != queries):
        raise InputError(
            f"r must be one number, or one for each of the {queries} queries, not {radii.shape}"
        )
    radii = radii.reshape(-1)
    for row in np.flatnonzero(~(radii >= 0)):
        raise InputError(f"r must be 0 or more, but is {radii[row]} for query {row}")
    return radii


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"method must be 'auto', 'tree' or 'scan', not {method!r}")
