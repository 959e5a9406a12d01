"""The tool as a whole process."""

import re
import subprocess
import sys

import numpy as np
import pytest

from kdstore.cli import main

KDSTORE = [sys.executable, "-m", "kdstore"]


@pytest.mark.parametrize("verb", main.commands)
def test_each_help_has_an_example_that_parses(tool, verb):
    examples = re.findall(rf"^ +kdstore {verb}\b(.*)", tool(f"{verb} --help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        main.commands[verb].make_context(verb, example.split())


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        ("--help", {"pyarrow", "llvmlite"}),
        ("info places.h5", {"pyarrow", "llvmlite"}),
        ("query places.h5 --point 1,2", set()),
    ],
)
def test_quick_commands_import_nothing_heavy(tool, places, arguments, unneeded):
    tool(arguments)  # so that its kernels are compiled
    command = [sys.executable, "-X", "importtime", *KDSTORE[1:], *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("| ")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "pandas", "rich.console", "matplotlib", *unneeded}


def test_a_closed_pipe_is_quiet(tool):
    np.savetxt("a.csv", np.random.default_rng(0).random((20_000, 2)), delimiter=",", header="x,y")
    tool("build a.h5 a.csv")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*KDSTORE, "query", "a.h5", "a.csv"], **pipes) as process:
        assert process.stdout.readline() == b"query,rank,id,distance\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("error", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_the_notes_of_an_error_are_shown(tool, places, monkeypatch, error):
    def fail(index, ids):
        error.add_note("The commit stands.")
        raise error

    monkeypatch.setattr("kdstore.Index.delete", fail)
    assert tool.error("delete places.h5 1").endswith("\nThe commit stands.\n")


def test_demo(tool):
    shown = tool("demo --points 5000 --processes 2").stdout
    assert "Process 2" in shown
    assert "all exact" in shown
