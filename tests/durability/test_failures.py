"""A full or failing disk at each call of the seam, and Ctrl-C at each step of a commit."""

import errno
import os
import signal
import sys
from itertools import count

import h5py
import pytest

import kdstore
from kdstore import storage
from kdstore.storage import container, disk
from tests.durability.changes import POINTS, START, Change, state
from tests.durability.power_cut import CALLS
from tests.storage.blocks import in_child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def fail_call(patch, number, failure):
    """Have `failure` strike at one call of the seam, halfway if it is a write."""
    calls, struck = count(), []

    def failing(call, real):
        def replacement(*given, **options):
            if next(calls) != number:
                return real(*given, **options)
            struck.append(call)
            if call == "write":
                real(given[0], given[1][: len(given[1]) // 2], given[2])
            return failure()

        return replacement

    for call in CALLS:
        patch.setattr(disk, call, failing(call, getattr(disk, call)))
    return struck


def assert_told_the_truth(change, error):
    text = " ".join([str(error), *getattr(error, "__notes__", [])])
    found = state(change.path)
    assert found == change.before or (found == change.after and "may stand" in text)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EIO], ids=errno.errorcode.get)
def test_each_call_may_fail(change, code, monkeypatch):
    def failure():
        raise OSError(code, os.strerror(code))

    for number in count():
        change.reset()
        with monkeypatch.context() as patch:
            struck = fail_call(patch, number, failure)
            try:
                change.run()
            except kdstore.StorageError as error:
                assert error.errno == code
                assert str(change.path) in str(error) and os.strerror(code) in str(error)
                assert_told_the_truth(change, error)
                assert not [name for name in os.listdir(change.path.parent) if "tmp" in name]
            else:
                assert struck in ([], ["remove"])  # The next writer clears a spare name.
                assert state(change.path) == change.after
        change.assert_usable()
        if not struck:
            assert number > 4
            break


@pytest.mark.parametrize("kind", ["create", "add", "growth"])
def test_a_writer_may_die_at_each_call(kind, monkeypatch, tmp_path):
    change = Change(kind, tmp_path)
    change.run()  # The children need not each load the kernels.

    def run_and_die():
        fail_call(monkeypatch, number, lambda: os.kill(os.getpid(), signal.SIGKILL))
        change.run()

    for number in count():
        change.reset()
        if (status := in_child(run_and_die)) == 0:
            assert number > 4
            break
        assert status == -signal.SIGKILL
        assert state(change.path) in (change.before, change.after)
        change.assert_usable()


def test_a_transaction_cannot_commit_after_a_failed_write(monkeypatch, tmp_path):
    def failure():
        raise OSError(errno.ENOSPC, "No space left on device")

    change = Change("add", tmp_path)
    with kdstore.open(change.path, "r+") as index:
        fail_call(monkeypatch, 4, failure)
        with pytest.raises(kdstore.KdstoreError, match="earlier write"), index.transaction():
            index.delete([0])
            with pytest.raises(kdstore.StorageError):
                index.add(POINTS)
        assert state(change.path) == change.before
        assert index.add(POINTS[len(START)]).tolist() == [len(START)]


def test_ctrl_c_waits_until_h5py_has_returned(monkeypatch, tmp_path):
    """h5py would lose it in a callback from libhdf5, or turn it into another error."""
    real, seeks = container._access_through, []

    def interrupted_access(stream):
        class Interrupting:
            def __getattr__(self, name):
                return getattr(stream, name)

            def seek(self, *place):
                signal.raise_signal(signal.SIGINT)
                seeks.append(place)
                return stream.seek(*place)

        return real(Interrupting())

    change = Change("rebuild", tmp_path)
    with kdstore.open(change.path, "r+") as index, monkeypatch.context() as patch:
        patch.setattr(container, "_access_through", interrupted_access)
        for call in (index.rebuild, lambda: kdstore.open(change.path)):
            seeks.clear()
            with pytest.raises(KeyboardInterrupt):
                call()
            assert len(seeks) > 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert state(change.path) == change.before
    change.assert_usable()


def run_interrupted(change, number):
    """Raise KeyboardInterrupt where Python would: on entry to a function, or after a C call.

    Each place in the code that writes and commits counts once. Returns the interrupt, if any.
    """
    places = set()
    watched = [storage.draft, storage.lock, storage.temporary, storage.disk]
    files = {module.__file__ for module in watched}

    def interrupt(frame, event, _):
        if event in ("call", "c_return") and frame.f_code.co_filename in files:
            places.add((frame.f_code, frame.f_lasti, frame.f_back.f_lasti))
            if len(places) > number:
                raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        change.run()
    except KeyboardInterrupt as error:
        told = KeyboardInterrupt(*getattr(error, "__notes__", []))
        return told, sorted(code.co_name for code, *_ in places)
    finally:
        sys.setprofile(None)
    return None, []


@pytest.mark.parametrize("kind", ["create", "delete", "rebuild"])
def test_ctrl_c_may_strike_anywhere_in_a_commit(kind, tmp_path):
    change = Change(kind, tmp_path)
    outcomes = []
    for number in count():
        change.reset()
        interrupt, entered = run_interrupted(change, number)
        if not interrupt:
            break
        if "__exit__" not in entered:  # From there on, the call has only to return.
            assert_told_the_truth(change, interrupt)
        outcomes.append(state(change.path))
        if change.path.exists():
            h5py.File(change.path).close()  # Which would fail if a lock were left on the file.
        change.assert_usable()
    assert outcomes == sorted(outcomes, key=[change.before, change.after].index)
    assert (outcomes[0], outcomes[-1]) == (change.before, change.after)
