import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def line(tool):
    np.save("line.npy", np.column_stack([np.arange(1024.0), np.zeros(1024)]))
    tool("build line.h5 line.npy")


def test_info(tool, places):
    tool("delete places.h5 0")
    shown = dict(line.split(maxsplit=1) for line in tool("info places.h5").stdout.splitlines())
    assert (shown["points"], shown["coordinates"]) == ("4", "lat, lon")
    assert {"segments", "deleted", "reclaimable"} <= set(shown)


def test_a_damaged_index_exits_with_1(tool, line):
    Path("line.h5").write_bytes(Path("line.h5").read_bytes()[:5000])
    report = json.loads(tool("validate line.h5 --json", status=1).stdout)
    assert not report["ok"]
    assert report["problems"][0] in tool("validate line.h5", status=1).stdout
    assert "line.h5" in tool.error("info line.h5")
    assert "absent.h5" in tool.error("info absent.h5")


def test_tree(tool, line):
    _, root, left, right = tool("tree line.h5 --depth 1").stdout.splitlines()
    assert root.endswith("1,024  [0, 1023] x [0, 0]")
    assert left.endswith("512  [0, 511] x [0, 0]")
    assert right.endswith("512  [512, 1023] x [0, 0]")


def test_explain(tool, line):
    facts = json.loads(tool("explain line.h5 --point 40.25,0 --method tree --json").stdout)
    assert (facts["ids"], facts["distances"], facts["leaves_scanned"]) == ([40], [0.25], 1)
    assert "linear scan" in tool("explain line.h5 --point 40.25,0").stdout


def test_plot(tool, places):
    tool("plot places.h5 a.png --point 48,2 --axes lon,lat")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert ".png" in tool.error("plot places.h5 a.doc")
    assert "lat, lon" in tool.error("plot places.h5 a.png --axes x,y", status=2)


def test_textbook(tool):
    shown = tool("textbook - --point 2,4.5", input="2,3\n5,4\n9,6\n4,7\n8,1\n7,2\n").stdout
    assert shown.startswith("root (7, 2) splits on x\n  left (5, 4) splits on y\n")
    assert shown.endswith("Nearest: (2, 3), id 0, at distance 1.5\n")


def test_names_never_reach_the_terminal_as_escape_sequences(tool):
    tool.save("a.csv", "\x1b]0;a\x07,b\n1,2\n")
    commands = ["build a.h5 a.csv", "info a.h5", "query a.h5 --point 1", "textbook a.csv"]
    for command, status in zip(commands, [0, 0, 1, 0], strict=True):
        assert "\x1b" not in tool(command, status).output
