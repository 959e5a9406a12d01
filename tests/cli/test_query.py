import json
from pathlib import Path

import numpy as np
import pytest

from tests.oracle import assert_nearest

pytestmark = pytest.mark.usefixtures("places")


def test_one_row_per_neighbour(tool):
    lines = tool("query places.h5 --point -22.561,17.066 --point 0,0 -k 9").stdout.splitlines()
    assert lines[:2] == ["query,rank,id,distance,name,country,population", "0,1,3,0,Windhoek,NA,"]
    assert [line[:3] for line in lines[1:]] == [f"{q},{r}" for q in (0, 1) for r in range(1, 6)]


def test_a_file_of_queries_in_several_batches(tool):
    points, queries = np.random.default_rng(0).random((2, 300, 3))
    np.save("a.npy", points)
    np.savetxt("q.csv", queries, delimiter=",")
    tool("build a.h5 a.npy")
    rows = json.loads(tool("query a.h5 q.csv -k 4 --format json --memory 200kB").stdout)
    distances, ids, numbers = (
        np.reshape([row[name] for row in rows], (300, 4)) for name in ("distance", "id", "query")
    )
    assert_nearest((distances, ids), points, queries, 4)
    assert numbers.tolist() == [[number] * 4 for number in range(300)]


def test_radius_results_and_faults_in_later_batches(tool):
    whole = tool("query places.h5 places.csv --radius 400km").stdout
    assert tool("query places.h5 places.csv --radius 400km --memory 20kB").stdout == whole
    tool.save("q.csv", "lat,lon\n" + "1,2\n" * 10 + "\n139.7,35.7\n")
    assert "line 13 of q.csv" in tool.error("query places.h5 q.csv --memory 20kB")


def test_columns_of_both_files(tool):
    shops = "name,LNG,Latitude\n=shop,-179.9,-18\n"
    (row,) = tool.rows("query places.h5 - -k 1 --keep name --columns name,lon", input=shops)
    assert list(row.items())[4:] == [("name", "Suva"), ("lon", "178.44"), ("query_name", "'=shop")]


def test_clashing_stored_names_get_a_prefix(tool):
    tool("build a.h5 -", input="x,y,id,rank,stored_id\n0,0,7,8,9\n")
    header = "query,rank,id,distance,stored_stored_id,stored_rank,stored_id"
    assert tool("query a.h5 --point 0,0").stdout == f"{header}\n0,1,0,0,7,8,9\n"


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("--radius 300km", ["Paris", "Brussels"]),
        ("--radius 0", ["Paris"]),
        ("--max-distance 200mi --method scan", ["Paris", "Brussels"]),
        ("--where country=NA,BE", ["Brussels", "Windhoek"]),
        ("--where country=FR --where population=..520000", ["Lyon"]),
        ("--where 'population>=1200000'", ["Paris", "Brussels"]),
        ("--where country=XX", []),
    ],
)
def test_radius_limit_and_filters(tool, options, names):
    assert tool.column("name", f"query places.h5 --point 48.857,2.352 {options}") == names


def test_boxes_and_counts(tool):
    assert tool.column("lat", "query places.h5 --box -inf,-inf 0,inf") == ["-22.561", "-18.14"]
    assert tool("query places.h5 --box 0,0 90,90 --count --where country=FR").stdout == "count\n2\n"
    counts = tool.column("count", "query places.h5 places.csv --radius 400km --count")
    assert counts == ["3", "2", "2", "1", "1"]


def test_nominal_coordinates(tool):
    tool("build a.h5 - --target t", input="size,zip,t\n1,012,a\n1,12,b\n")
    assert tool.column("t", "query a.h5 --point 1,012 -k 1") == ["a"]
    assert tool.column("t", "query a.h5 - -k 1", input="zip,size\n12,1\n") == ["b"]


@pytest.mark.parametrize("options", ["", "--radius 1"])
def test_no_queries_give_a_header(tool, options):
    result = tool(f"query places.h5 - --columns name {options}", input="lat,lon\n")
    assert result.stdout == "query,rank,id,distance,name\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "one of INPUT"),
        ("--point 1,2 -k 1 --radius 2", 2, "cannot be used with -k"),
        ("--point 1,2 --count", 2, "--count needs"),
        ("--point 1,2 -k 0", 2, "-k"),
        ("--point 1,north", 2, "'north' is not a number"),
        ("--point 1,2 --where 'population>5'", 2, "LOW..HIGH"),
        ("--point 1,2,3", 1, "3 coordinates and the index has 2"),
        ("--point 1,2 --where size=1", 1, "no stored column 'size'"),
        ("--point 1,2 -o out.doc", 1, ".parquet"),
        ("places.csv -o places.csv", 1, "would replace"),
        ("other.csv -o out.csv", 1, "no column lat, lon"),
    ],
)
def test_mistakes(tool, arguments, status, message):
    tool.save("other.csv", "a,b\n1,2\n")
    assert message in tool.error(f"query places.h5 {arguments}", status)
    assert not list(Path().glob("*out*"))
