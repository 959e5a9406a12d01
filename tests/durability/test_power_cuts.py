import errno
from itertools import count

import pytest

import kdstore
from kdstore.storage import disk
from tests.durability.changes import Change, amending, state
from tests.durability.power_cut import Recording


def replay(recording, promises, scratch):
    """Check each image of each prefix. `promises` pairs a prefix with the states it may leave."""
    states = {None: None}
    for length in range(len(recording.events) + 1):
        allowed = [states for start, states in promises if start <= length][-1]
        for image in recording.images(length):
            if image not in states:
                scratch.unlink(missing_ok=True)
                scratch.write_bytes(image)
                problems = kdstore.validate(scratch).problems
                assert [each for each in problems if "the other copy is in use" not in each] == []
                states[image] = state(scratch)
            assert states[image] in allowed, f"a cut after {length} calls lost a commit"


def record(change, monkeypatch):
    recording = Recording(change.path, monkeypatch)
    change.run()
    return recording, [(0, [change.before, change.after]), (len(recording.events), [change.after])]


def record_another_commit(change, recording, promises):
    generation, ids = before = state(change.path)
    after = (generation + 1, ids[:-1])
    promises.append((len(recording.events) + 1, [*promises[-1][1], before, after]))
    amending(lambda index: index.delete(ids[-1]))(change.path)
    promises.append((len(recording.events), [after]))


def test_a_power_cut_leaves_the_old_state_or_the_new(change, monkeypatch, tmp_path):
    recording, promises = record(change, monkeypatch)
    assert kdstore.open(change.path).info()["segments"] == change.segments
    assert any(event.call == "publish" for event in recording.events) == change.makes_new_file
    record_another_commit(change, recording, promises)
    replay(recording, promises, tmp_path / "image.h5")


def replace_call(monkeypatch, call, number, replacement):
    real, calls = getattr(disk, call), count()
    monkeypatch.setattr(
        disk, call, lambda *a, **k: replacement() if next(calls) == number else real(*a, **k)
    )


@pytest.mark.parametrize(
    ("kind", "call", "number"),
    [
        ("add", "sync", 0),
        ("add", "sync", 1),
        ("create", "sync", 0),
        ("create", "sync_folder", 0),
        ("rebuild", "sync", 0),
        ("rebuild", "sync_folder", 0),
    ],
)
def test_the_replay_fails_without_any_one_sync(kind, call, number, monkeypatch, tmp_path):
    change = Change(kind, tmp_path)
    recording = Recording(change.path, monkeypatch)
    replace_call(monkeypatch, call, number, lambda: None)
    change.run()
    promises = [(0, [change.before, change.after]), (len(recording.events), [change.after])]
    with pytest.raises(AssertionError):
        replay(recording, promises, tmp_path / "image.h5")


@pytest.mark.parametrize(
    ("kind", "call", "number"), [("delete", "sync", 1), ("rebuild", "sync_folder", 0)]
)
def test_a_commit_on_top_of_a_broken_off_one_is_durable(kind, call, number, monkeypatch, tmp_path):
    def fail():
        raise OSError(errno.EIO, "Input/output error")

    change = Change(kind, tmp_path)
    recording = Recording(change.path, monkeypatch)
    replace_call(monkeypatch, call, number, fail)
    with pytest.raises(kdstore.StorageError, match="may stand"):
        change.run()
    promises = [(0, [change.before, change.after])]
    record_another_commit(change, recording, promises)
    replay(recording, promises, tmp_path / "image.h5")
