import multiprocessing
import os
import pty
import time

import pytest

from kdstore.native.cache import cached

KERNEL = """
from kdstore.native import kernel

@kernel
def answer(x):
    return x + {}
"""
CALL = "import sys, example; print(example.answer(40), 'numba' in sys.modules)"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KDSTORE_CACHE_DIR", str(tmp_path / "new" / "kernels"))
    return tmp_path / "new" / "kernels"


def test_a_kernel_is_compiled_once_with_a_notice_and_again_when_edited(
    folder, tmp_path, run_python
):
    screen, terminal = pty.openpty()
    (tmp_path / "example.py").write_text(KERNEL.format(1))
    assert run_python(CALL, stderr=terminal) == "41 True"
    assert run_python(CALL, stderr=terminal) == "41 False"
    assert os.read(screen, 4096).count(b"compiling") == 1
    os.close(screen)
    os.close(terminal)

    (tmp_path / "example.py").write_text(KERNEL.format(200))
    with open(tmp_path / "log", "w") as log:
        assert run_python(CALL, stderr=log) == "240 True"
    assert (tmp_path / "log").read_text() == ""


def test_a_later_process_builds_and_searches_without_numba_and_exits_cleanly(run_python):
    script = """
        import sys, kdstore
        index = kdstore.build("index.h5", [[0, 0], [3, 4]], overwrite=True)
        print(index.query([3, 3], 2).ids, "numba" in sys.modules)
    """
    run_python(script)
    # With freed memory overwritten, a kernel that outlives its definition crashes the exit.
    assert run_python(script, PYTHONMALLOC="malloc", MALLOC_PERTURB_="255") == "[1 0] False"


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda good: good[:-1], lambda good: good[:-1] + b"?", lambda good: good[:16]],
)
def test_a_damaged_entry_is_replaced(folder, damage):
    cached("entry", lambda: b"first code")
    (folder / "entry").write_bytes(damage((folder / "entry").read_bytes()))
    assert cached("entry", lambda: b"second code") == b"second code"
    assert cached("entry", lambda: b"third code") == b"second code"


def test_a_read_only_folder_serves_what_it_has(folder):
    cached("old", lambda: b"kept")
    folder.chmod(0o500)
    try:
        assert cached("old", lambda: b"compiled") == b"kept"
        assert cached("new", lambda: b"compiled") == b"compiled"
    finally:
        folder.chmod(0o700)


def test_kernels_run_where_no_folder_can_be_made(folder):
    folder.parent.write_text("a file in the way")
    assert cached("entry", lambda: b"code") == b"code"


@pytest.mark.parametrize(("mode", "expected"), [(0o700, b"kept"), (0o777, b"compiled")])
def test_without_a_home_only_a_private_temporary_folder_is_used(
    tmp_path, monkeypatch, mode, expected
):
    for name in ("KDSTORE_CACHE_DIR", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.join(os.devnull, "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    cached("entry", lambda: b"kept")
    (temporary,) = tmp_path.iterdir()
    temporary.chmod(mode)
    assert cached("entry", lambda: b"compiled") == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_of_processes_that_start_together_one_compiles(folder):
    context = multiprocessing.get_context("fork")
    start, compiled = context.Barrier(4), context.Value("i")

    def compile_slowly():
        with compiled.get_lock():
            compiled.value += 1
        time.sleep(0.2)
        return b"code"

    def load():
        start.wait()
        assert cached("entry", compile_slowly) == b"code"

    children = [context.Process(target=load, daemon=True) for _ in range(4)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * 4
    assert compiled.value == 1
