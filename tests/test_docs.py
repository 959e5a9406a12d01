"""The examples in README.md and docs/ run as written.

The blocks of a page run in order in one empty folder: `python` as a script, `pycon` as a doctest,
and each `$` line of `console` on a terminal, where it must print what the page shows (`...` stands
for any text). A comment on the line above a block changes that: `<!-- file: NAME -->` saves the
block under that name, and `<!-- not run -->` passes over it.
"""

import contextlib
import doctest
import json
import os
import pty
import re
import shlex
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tools.command_reference import PAGE, reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n+)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LENIENT = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("TERM", "dumb")


def on_a_terminal(command):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(command, shell=True, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # how Linux says that the other end has closed
        while text := os.read(screen, 4096):
            shown += text
    os.close(screen)
    return process.wait(), re.sub(r"kdstore: compiling.*\n", "", shown.decode())


def run_console(block):
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        status, shown = on_a_terminal(command)
        assert (status != 0) == ("Error:" in expected), f"{command}\n{shown}"
        if expected.strip():
            matches = doctest.OutputChecker().check_output(expected, shown, LENIENT)
            assert matches, f"{command}\n{shown}"


def run_page(page):
    names = {"__name__": "__main__"}
    for comment, language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if comment.startswith("file: "):
            Path(comment.removeprefix("file: ")).write_text(block, encoding="utf-8")
        elif comment == "not run":
            continue
        elif language == "console":
            run_console(block)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            assert (
                not doctest.DocTestRunner(optionflags=LENIENT).run(test, clear_globs=False).failed
            )
            names = test.globs
        elif language == "python":
            exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    run_page(page)
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_a_terminal_shows_progress(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    status, shown = on_a_terminal("echo 1,2 | kdstore build a.h5 -")
    assert status == 0
    assert "━" in shown
    assert "━" not in on_a_terminal("echo 1,2 | kdstore build b.h5 - 2>&1 | cat")[1]


def test_the_command_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run tools/command_reference.py"


def test_gunicorn_workers_see_what_a_writer_adds():
    page = ROOT / "docs" / "serving.md"
    run_page(page)
    commands = re.findall(r"^(?:gunicorn|kdstore add) .*", page.read_text("utf-8"), re.MULTILINE)
    serve, add = commands
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Listening before the server starts makes requests wait for it.
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        arguments = shlex.split(re.sub(r"--bind \S+", f"--bind fd://{listener.fileno()}", serve))
        environment = {**os.environ, "HOME": os.getcwd()}
        server = subprocess.Popen(arguments, pass_fds=[listener.fileno()], env=environment)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def nearest():
        with direct.open(f"{address}/?lat=59.9&lon=10.7", timeout=60) as response:
            return json.load(response)[0]["name"]

    try:
        assert nearest() == "Berlin"
        with subprocess.Popen(shlex.split(add)) as writer:
            while writer.poll() is None:
                assert nearest() in ("Berlin", "Oslo")
        assert {nearest() for _ in range(20)} == {"Oslo"}
        with pytest.raises(urllib.error.HTTPError, match="400"):
            direct.open(f"{address}/?lat=139.7&lon=35.7", timeout=60)
    finally:
        server.terminate()
        server.wait()
