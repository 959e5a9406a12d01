"""Decide what the columns of a file are for: coordinates, ids or stored values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kdstore.errors import InputError
from kdstore.io.arrays import Table
from kdstore.io.cells import TEXT
from kdstore.io.reader import Reader
from kdstore.io.source import listing

_LATITUDE = {"lat", "latitude"}
_LONGITUDE = {"lon", "lng", "long", "longitude"}
_ID_WORDS = {"id", "index", "idx", "uuid", "fid", "objectid"}
_UNEVEN_RANGES = 30


@dataclass(frozen=True)
class Roles:
    """The columns of a file from which an index is to be built."""

    coordinates: list[str]
    nominal: list[str]
    stored: list[str]
    id: str | None
    target: str | None
    geographic: bool
    """Whether the coordinates are a latitude and a longitude, in that order."""

    def tables(self, reader: Reader) -> Iterator[Table]:
        required = [*self.coordinates, *filter(None, [self.id])]
        numbers = [name for name in required if name not in self.nominal]
        numbers += reader.spoilt(self.stored)
        return reader.tables([*required, *self.stored], numbers=numbers, complete=required)


def choose_roles(
    reader: Reader,
    *,
    coordinates: Sequence[str] | None = None,
    id: str | None = None,
    target: str | None = None,
    store: Sequence[str] | None = None,
    metric: str | None = None,
) -> Roles:
    """Fill in what the user did not say, or ask where the file allows more than one reading."""
    id, target = (reader.find(name) if name else None for name in (id, target))
    free = [name for name in reader.names if name not in (id, target)]
    if coordinates:
        chosen = [reader.find(name) for name in coordinates]
    elif target:
        chosen = _features(reader, free)
    else:
        chosen = latitude_longitude(free) or xyz(free) or _all_numbers(reader, free)
    used = [*chosen, *filter(None, [id, target])]
    if repeated := [name for name in used if used.count(name) > 1]:
        raise InputError(f"column {repeated[0]!r} is named twice among --coords, --id and --target")
    if not chosen:
        raise InputError(f"{reader.label} has no columns left to be coordinates")
    place = latitude_longitude(chosen) if len(chosen) == 2 else None
    geographic = metric == "haversine" or (metric is None and place is not None)
    if geographic and place:
        chosen = place
    spatial = geographic or (not coordinates and not target)
    nominal = [
        name for name in chosen if not spatial and _is_nominal(reader, name, bool(coordinates))
    ]
    wanted = reader.names if store is None else [*map(reader.find, store), *filter(None, [target])]
    stored = [name for name in dict.fromkeys(wanted) if name not in chosen and name != id]
    return Roles(chosen, nominal, stored, id, target, geographic)


def latitude_longitude(names: Sequence[str]) -> list[str] | None:
    """The one pair of names like lat and lon, Latitude (deg) or pickup_lng, latitude first."""
    pairs = _place_pairs(names)
    plain = [pair for pair in pairs if len(_words(pair[0])) == 1]
    return next((found[0] for found in (plain, pairs) if len(found) == 1), None)


def uneven_ranges(
    reader: Reader, names: Sequence[str], nominal: Sequence[str] = ()
) -> list[tuple[str, float]]:
    """The widest and the narrowest feature with their ranges, if one would drown the other."""
    ranges = {
        name: float(column.max()) - float(column.min())
        for name in names
        if isinstance(column := reader.sample.get(name), np.ndarray) and np.ma.count(column)
    } | dict.fromkeys(nominal, 1.0)
    varying = sorted((item for item in ranges.items() if item[1] > 0), key=lambda item: -item[1])
    if xyz(names) == list(names) or not varying:
        return []
    return [varying[0], varying[-1]] if varying[0][1] > _UNEVEN_RANGES * varying[-1][1] else []


def _features(reader: Reader, free: list[str]) -> list[str]:
    features = [name for name in free if not _is_named_like_an_id(reader, name)]
    if len(features) > 2 and (pairs := _place_pairs(features)):
        raise InputError(
            f"{reader.label} mixes {listing(pairs[0])} with other features. Give --coords "
            f"{','.join(pairs[0])} for distances on the globe, or list the features in --coords"
        )
    return features


def xyz(names: Sequence[str]) -> list[str] | None:
    x, y, z = ([name for name in names if name.lower() == axis] for axis in "xyz")
    return [*x, *y, *z] if len(x) == len(y) == 1 and len(z) <= 1 else None


def _all_numbers(reader: Reader, free: list[str]) -> list[str]:
    types = reader.types
    for name in free:
        if len(_place_pairs(free)) > 1:
            obstacle = "it has several latitudes and longitudes"
        elif types[name] == TEXT and (name in reader.text or not _is_measured(reader, name)):
            obstacle = f"{name!r} is text"
        elif _is_named_like_an_id(reader, name) or (name == free[0] and _counts_rows(reader, name)):
            obstacle = f"{name!r} looks like an id"
        else:
            continue
        raise InputError(
            f"cannot tell which columns of {reader.label} are coordinates, as {obstacle}. "
            f"Give --coords with some of {listing(free)}, or --target to use all the others"
        )
    return free


def _is_measured(reader: Reader, name: str) -> bool:
    """Whether text holds quantities, unlike words or codes of digits such as 01234."""
    profile = reader.profiles[name]
    return profile.mostly_numbers and not profile.only_digits


def _is_nominal(reader: Reader, name: str, chosen_by_user: bool) -> bool:
    if name in reader.text:
        return True
    if reader.types[name] != TEXT or _is_measured(reader, name):
        return False
    return not (chosen_by_user and reader.profiles[name].mostly_numbers)


def _is_named_like_an_id(reader: Reader, name: str) -> bool:
    words = _words(name) or [""]
    if words[-1] == "id" or (len(words) == 1 and words[0] in _ID_WORDS):
        return True
    # What pandas and R leave when they save their row labels.
    nameless_first = name == "column1" and reader.named and "column2" not in reader.names
    if nameless_first or re.fullmatch(r"Unnamed: 0|__index_level_0__", name):
        return True
    # geonameid is one and humid is not; the values tell them apart.
    column = reader.sample.get(name)
    return (
        (name.lower().endswith("id") or words[0] == "id")
        and isinstance(column, np.ndarray)
        and column.dtype.kind in "iu"
        and len(np.unique(column)) == len(column)
    )


def _counts_rows(reader: Reader, name: str) -> bool:
    column = reader.sample.get(name)
    return (
        reader.named
        and isinstance(column, np.ndarray)
        and column.dtype.kind in "iu"
        and len(column) >= 10
        and bool((np.diff(column) == 1).all())
    )


def _place_pairs(names: Sequence[str]) -> list[list[str]]:
    def rest(name: str, meaning: set[str]) -> list[str] | None:
        words = _words(name)
        return [word for word in words if word not in meaning] if meaning & set(words) else None

    return [
        [latitude, longitude]
        for latitude in names
        if (others := rest(latitude, _LATITUDE)) is not None
        for longitude in names
        if rest(longitude, _LONGITUDE) == others
    ]


def _words(name: str) -> list[str]:
    """pickup_lat, PickupLat and "Pickup LAT" all give pickup, lat."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
