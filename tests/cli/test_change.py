import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import kdstore


def test_build_says_what_it_chose(tool, places):
    assert places.stdout == ""
    assert all(part in places.stderr for part in ("lat, lon", "haversine", "name, country"))
    facts = json.loads(tool("info places.h5 --json").stdout)
    assert (facts["points"], facts["dims"], facts["metric"]) == (5, 2, "haversine")


def test_build_points_out_uneven_scales_and_spoilt_numbers(tool):
    tool.save("a.csv", "a,b,n,w\n0,0,1,1 kg\n1000,0.5,2,2 kg\n5,0.1,few,3 kg\n")
    assert "a.csv, line 4: 'few' in column 'n'" in tool.error("build a.h5 a.csv --coords a,b")
    told = tool("build a.h5 a.csv --coords a,b --text n").stderr
    assert "--scale" in told
    assert "'w' is stored as text" in told
    assert "holds text" in tool.error("query a.h5 --point 0,0 --where n=1..")
    assert "--scale" not in tool("build b.h5 a.csv --coords a,b --store w --scale minmax").stderr


@pytest.mark.parametrize(
    ("metric", "distance"),
    [("manhattan", 7), ("minkowski:3", 91 ** (1 / 3)), ("periodic:4,inf", 17**0.5)],
)
def test_metrics(tool, metric, distance):
    tool(f"build a.h5 - --metric {metric}", input=gzip.compress(b"x,y\n3,4\n"))
    assert float(*tool.column("distance", "query a.h5 --point 0,0")) == pytest.approx(distance)


def test_arrays_have_no_names_and_match_by_position(tool):
    np.save("a.npy", np.array([[0, 0], [3, 4]], np.float32))
    tool.save("more.csv", "east,north\n0.1,9\n")
    tool("build a.h5 a.npy a.npy")
    assert "--float32" in tool.error("add a.h5 more.csv")
    tool("add a.h5 more.csv --float32")
    with kdstore.open("a.h5") as index:
        assert (len(index), index.names, index.dtype) == (5, None, np.float32)
    assert tool.column("id", "query a.h5 more.csv -k 1") == ["4"]
    tool("export a.h5 out.csv")
    assert "column1, column2" in tool("build b.h5 out.csv --id id").stderr
    np.save("wide.npy", np.zeros((1, 3)))
    assert "3 coordinates and the index has 2" in tool.error("query a.h5 wide.npy")


def test_a_failed_build_leaves_everything_as_it_was(tool, places):
    tool.save("bad.csv", "x,y\n1,2\n3,\n")
    tool.save("bare.csv", "x,y\n")
    tool.save("swapped.csv", "lat,lon\n139.7,35.7\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "--overwrite" in tool.error("build places.h5 places.csv")
    assert "bad.csv, line 3" in tool.error("build places.h5 bad.csv --overwrite")
    assert "no rows" in tool.error("build new.h5 bare.csv")
    message = tool.error("build new.h5 places.csv swapped.csv")
    assert "line 2 of swapped.csv" in message
    assert "swap" in message.partition(".csv")[2]
    assert "absent.csv" in tool.error("build new.h5 absent.csv")
    assert "no column 'z'" in tool.error("build new.h5 bad.csv --coords x,z")
    assert "first argument" in tool.error("build places.csv bad.csv --overwrite", status=2)
    assert "--metric" in tool.error("build new.h5 bad.csv --metric taxi", status=2)
    assert {
        p: p.read_bytes() for p in Path().iterdir() if p in before or p.suffix != ".lock"
    } == before


def test_add_delete_and_rebuild(tool, places):
    tool.save("more.csv", "Longitude;NAME;Latitude;extra\n10,75;1234;59,91;x\n")
    assert "no column for extra" in tool("add places.h5 more.csv").stderr
    (row,) = tool.rows("query places.h5 --point 60,10 -k 1")
    assert (row["id"], row["name"], row["country"]) == ("5", "1234", "")
    tool("delete places.h5 5")
    tool("query places.h5 --box 40,0 50,10 -o france.csv")
    tool("delete places.h5 --from france.csv")
    tool("rebuild places.h5")
    assert tool.column("id", "export places.h5 -") == ["2", "3", "4"]
    assert "99" in tool.error("delete places.h5 2 99")
    assert tool("validate places.h5").stdout == "places.h5: ok\n"


def test_an_add_is_all_or_nothing(tool, places):
    tool.save("bad.csv", "lat,lon,population\n1,2,3\n3,4,many\n")
    assert "bad.csv, line 3" in tool.error("add places.h5 places.csv bad.csv")
    assert len(tool.rows("export places.h5 -")) == 5


@pytest.mark.parametrize("extension", ["csv", "json", "parquet"])
def test_export_gives_back_what_went_in(tool, extension):
    text = f"key,size,cut,zip,n\n3,0.1,fair,01234,\n{2**53 + 1},1e-30,=good,,7\n"
    tool.save("a.csv", text)
    tool("build a.h5 a.csv --id key --coords size,cut")
    tool(f"export a.h5 out.{extension} --raw")
    tool(f"build b.h5 out.{extension} --id key --coords size,cut")
    assert tool("export b.h5 - --raw").stdout == text
    assert "3" in tool.error("add b.h5 a.csv")
    tool(f"delete b.h5 3 {2**53 + 1}")
    assert tool("export b.h5 -").stdout == "key,size,cut,zip,n\n"
