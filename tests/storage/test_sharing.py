import gc
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from kdstore.errors import LockTimeoutError
from kdstore.storage import Draft, Version
from tests.storage.blocks import amend, create, in_child, keys, numbers, put

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def test_a_second_writer_times_out_and_a_reader_does_not_wait(path):
    version = create(path)
    with Draft.amend(version):
        with pytest.raises(LockTimeoutError, match=r"0\.01 s"):
            Draft.amend(version, timeout=0.01)
        with pytest.raises(LockTimeoutError):
            create(path, overwrite=True, timeout=0)
        assert keys(path) == ["first"]
    assert amend(version, "second").generation == 2


def test_threads_lose_no_commit_and_see_only_whole_ones(path):
    start = create(path)

    def work(thread):
        seen = start
        for step in range(15):
            amend(start, f"{thread}.{step}", 1000)
            previous, seen = seen, seen.latest()
            assert previous.generation < seen.generation == len(seen.blocks)
        assert list(seen.problems()) == []

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(keys(path)) == 61


def test_a_dead_writer_blocks_nobody_and_is_cleared_up_after(path):
    version = create(path)

    def die_while_growing():
        put(draft := Draft.amend(version), "lost", numbers=numbers(100_000))
        assert draft.blocks
        os.kill(os.getpid(), signal.SIGKILL)

    assert in_child(die_while_growing) == -signal.SIGKILL
    assert len(os.listdir(path.parent)) == 3
    assert sorted(amend(version, "second").blocks) == ["first", "second"]
    assert len(os.listdir(path.parent)) == 2


def test_a_forked_child_reads_and_leaves_its_parents_draft_alone(path):
    version = create(path)
    with Draft.amend(version) as draft:
        put(draft, "large", numbers=numbers(100_000))

        def read_and_leave():
            assert np.array_equal(version.latest().array("first", "numbers"), numbers(100))
            draft.close()

        assert in_child(read_and_leave) == 0
        with pytest.raises(LockTimeoutError):
            Draft.amend(version, timeout=0)
        draft.commit()
    assert keys(path) == ["first", "large"]


def test_a_fork_while_other_threads_open_files_leaves_a_child_that_can_too(path):
    create(path)
    opening = True

    def keep_opening():
        while opening:
            Version.open(path)

    def open_in_time():
        signal.alarm(10)
        amend(Version.open(path), "child")

    with ThreadPoolExecutor(2) as pool:
        threads = [pool.submit(keep_opening) for _ in range(2)]
        codes = [in_child(open_in_time) for _ in range(8)]
        opening = False
    assert codes == [0] * 8 and [thread.result() for thread in threads] == [None, None]


def test_a_change_of_directory_does_not_lose_the_file(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    version = create(path.name)
    monkeypatch.chdir(os.sep)
    amend(version, "second")
    assert keys(path) == ["first", "second"]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_descriptors_and_maps_go_with_the_last_reference(path):
    gc.collect()
    gc.disable()  # A reader that never collects must not pin replaced files either.
    try:
        descriptors = len(os.listdir("/proc/self/fd"))
        version = create(path)
        for step in range(4):
            version = amend(version, str(step), 20_000 * 3**step)
        held = Version.open(path).array("first", "numbers")
        del version
        assert Path("/proc/self/maps").read_text().count(str(path.parent)) == 1
        del held
        assert str(path.parent) not in Path("/proc/self/maps").read_text()
        assert len(os.listdir("/proc/self/fd")) == descriptors
    finally:
        gc.enable()
