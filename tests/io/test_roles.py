"""Which columns become coordinates when nobody says."""

import pytest

from kdstore.errors import InputError
from kdstore.io import read
from kdstore.io.roles import choose_roles, uneven_ranges


@pytest.fixture
def numbers(save):
    def numbers(header):
        width = header.count(",") + 1
        return read(save(header + "".join(f"\n{','.join([n] * width)}" for n in "472")))

    return numbers


@pytest.mark.parametrize(
    ("header", "options", "coordinates", "geographic"),
    [
        ("LON,x,y,Latitude", {}, "Latitude,LON", True),
        ("Long (deg),Lat (deg),n", {}, "Lat (deg),Long (deg)", True),
        ("decimalLatitude,decimalLongitude", {}, "decimalLatitude,decimalLongitude", True),
        ("lat,lng,lat_error,lng_error", {}, "lat,lng", True),
        ("lon,lat", {"coordinates": ["lon", "lat"]}, "lat,lon", True),
        ("lon,lat", {"coordinates": ["lon", "lat"], "metric": "euclidean"}, "lon,lat", False),
        ("n,Z,Y,X", {}, "X,Y,Z", False),
        ("r,g,b", {}, "r,g,b", False),
        ("key,a,b", {"id": "key"}, "a,b", False),
        ("carat,x,y,z,price", {"target": "price"}, "carat,x,y,z", False),
        ("id,a,b,t", {"target": "t"}, "a,b", False),
        (",a,b,t", {"target": "t"}, "a,b", False),
        ("lon,lat,t", {"target": "t"}, "lat,lon", True),
    ],
)
def test_defaults(numbers, header, options, coordinates, geographic):
    reader = numbers(header)
    roles = choose_roles(reader, **options)
    assert (",".join(roles.coordinates), roles.geographic) == (coordinates, geographic)
    assert {*roles.coordinates, *roles.stored, roles.id} - {None} == set(reader.names)


@pytest.mark.parametrize(
    ("header", "target"),
    [
        ("id,a,b", None),
        ("a,b,userId", None),
        ("geonameid,a,b", None),
        ("from_lat,from_lon,to_lat,to_lon", None),
        ("lat,lon,rooms,price", "price"),
    ],
)
def test_it_asks_rather_than_guesses(numbers, header, target):
    with pytest.raises(InputError, match="--coords"):
        choose_roles(numbers(header), target=target)


def test_words_and_codes_are_nominal_but_a_stray_word_is_not(save):
    reader = read(save("cut,zip,size,t\nfair,012,1,a\ngood,345,big,b\ngood,345,3,b\n"))
    roles = choose_roles(reader, target="t")
    assert roles.nominal == ["cut", "zip"]
    with pytest.raises(InputError, match="line 3: 'big' in column 'size'"):
        list(roles.tables(reader))


@pytest.mark.parametrize("cell", ["", "NA", "nan", "inf"])
def test_a_coordinate_must_have_a_value(save, cell):
    reader = read(save(f"x,y\n1,2\n3,{cell}\n"))
    with pytest.raises(InputError, match="line 3: column 'y'"):
        list(choose_roles(reader).tables(reader))


def test_padded_coordinates_are_numbers(save):
    reader = read(save("x,y\n007,002.5\n"))
    (table,) = choose_roles(reader).tables(reader)
    assert (table["x"].tolist(), table["y"].tolist()) == ([7], [2.5])


def test_uneven_ranges(save):
    reader = read(save("a,b,c,d\n0,0,5,0\n1000,0.5,5,900\n"))
    assert uneven_ranges(reader, reader.names) == [("a", 1000), ("b", 0.5)]
    assert uneven_ranges(reader, ["a", "c", "d"]) == []
