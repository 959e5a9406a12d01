"""Parse the values of options: lists, points, radii, metrics and filters."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click
import numpy as np
from numpy.typing import NDArray

import kdstore
from kdstore.errors import InputError

if TYPE_CHECKING:
    from kdstore.index import Index

METRICS = (
    "euclidean, manhattan, chebyshev, minkowski:P, mahalanobis, cosine, correlation, tanimoto, "
    "hamming, haversine, haversine:RADIUS, periodic:L1,L2"
)
_METRES = {"m": 1.0, "km": 1000.0, "mi": 1609.344, "ft": 0.3048, "nmi": 1852.0}


def split(text: str) -> list[str]:
    """Items between commas; one that holds a comma goes in double quotes."""
    return [item.strip() for item in next(csv.reader([text.replace("\n", " ")]))]


def number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number", param_hint=option) from None


def point(text: str, index: "Index", option: str = "--point") -> NDArray[Any]:
    items = split(text)
    if len(items) != index.dims:
        names = f" ({','.join(index.names)})" if index.names else ""
        raise InputError(
            f"{option} {text} has {len(items)} coordinates and the index has {index.dims}{names}"
        )
    values = [
        item if nominal else number(item, option)
        for item, nominal in zip(items, index.nominal, strict=True)
    ]
    return np.array(values, object if any(index.nominal) else np.float64)


def distance(text: str | None, index: "Index", option: str) -> float:
    """A number or, on the globe, a length with its unit. None is no limit."""
    if text is None:
        return np.inf
    match = re.fullmatch(rf"(.*\d\.?)\s*({'|'.join(_METRES)})", text.strip().lower())
    if not match:
        return number(text, option)
    if index.metric != "haversine":
        raise click.BadParameter(
            f"a unit needs a haversine index, and this one is {index.metric}; give a plain number",
            param_hint=option,
        )
    return number(match[1], option) * _METRES[match[2]]


def metric(text: str) -> Any:
    name, _, rest = text.lower().partition(":")
    parameters = [number(item, "--metric") for item in split(rest)]
    if name == "periodic" and parameters:
        return kdstore.Periodic(parameters)
    if name in ("minkowski", "haversine") and len(parameters) == 1:
        return (kdstore.Minkowski if name == "minkowski" else kdstore.Haversine)(parameters[0])
    if parameters or name not in METRICS.split(", "):
        raise click.BadParameter(f"{text!r} is not one of {METRICS}", param_hint="--metric")
    return name


def whole_numbers(text: str, option: str) -> Iterator[int]:
    """1,3,5 or 1..20, or a mixture."""
    spans = [re.fullmatch(r"(\d+)(?:(?:\.\.|-)(\d+))?", item) for item in split(text)]
    if not spans or not all(spans):
        raise click.BadParameter(f"expected 1,3,5 or 1..20, not {text!r}", param_hint=option)
    return (k for span in spans if span for k in range(int(span[1]), int(span[2] or span[1]) + 1))


def where(conditions: Sequence[str], index: "Index") -> Any:
    """The filter for conditions such as country=FR,BE and population=1000.., or None."""
    parsed: dict[str, Any] = {}
    for condition in conditions:
        match = re.fullmatch(r"([^=<>!]+?)\s*([<>]?=)(.+)", condition.strip())
        if not match:
            raise click.BadParameter(
                f"expected COLUMN=A,B or COLUMN=LOW..HIGH, not {condition!r}", param_hint="--where"
            )
        name, relation, text = stored_column(match[1], index), match[2], match[3]
        if name in parsed:
            raise click.BadParameter(
                f"{name!r} is given twice; write {name}=A,B or {name}=LOW..HIGH",
                param_hint="--where",
            )
        kind = index.columns[name].kind
        if kind == "O" and re.fullmatch(r"[<>]=[1-9][\d.]*|=\d*\.\.\d*", relation + text):
            raise InputError(f"the column {name!r} holds text, so it has no range of numbers")
        if relation != "=":
            bound = _stored_value(text.strip(), kind)
            parsed[name] = slice(bound, None) if relation == ">=" else slice(None, bound)
        elif ".." in text and kind != "O":
            ends = (end.strip() for end in text.split("..", 1))
            parsed[name] = slice(*(_stored_value(end, kind) if end else None for end in ends))
        else:
            parsed[name] = [_stored_value(item, kind) for item in split(text)]
    return index.filter(parsed) if parsed else None


def stored_column(name: str, index: "Index") -> str:
    if name not in index.columns:
        known = ", ".join(index.columns) or "none"
        raise InputError(f"the index has no stored column {name!r}; it has {known}")
    return name


def _stored_value(text: str, kind: str) -> object:
    if kind == "O":
        return text
    if kind == "b":
        return click.BOOL.convert(text, None, None)
    return int(text) if re.fullmatch(r"[-+]?\d+", text) else number(text, "--where")
