"""Permissions, links and backups, through the public interface."""

import errno
import os
import shutil
import signal
import stat
import struct
import tempfile
from pathlib import Path

import numpy as np
import pytest

import kdstore
from tests.storage.blocks import in_child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs to act as other users")

POINTS = np.random.default_rng(0).random((100, 2))
USER, OTHER_USER, GROUP = 54321, 54322, 54323
ACL = "system.posix_acl_access"


@pytest.fixture
def path():
    """An index in a folder that other users can reach, which pytest's own folders are not."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "index.h5")
        kdstore.build(path, POINTS)
        use(path)  # Load the code now, as another user may not be able to.
        path.with_name("index.h5.lock").unlink()
        yield path


def use(path):
    with kdstore.open(path, "r+") as index:
        with index.transaction():
            index.delete(0)
            index.add(POINTS[0], ids=0)
        index.rebuild()
    read(path)


def read(path):
    with kdstore.open(path) as index:
        assert index.query(POINTS[7]).ids.tolist() == [7]
        assert not index.refresh()
    assert kdstore.validate(path).ok


def as_user(work, user=USER, groups=()):
    """Run `work` without root's right to ignore permissions."""

    def unprivileged():
        if os.geteuid() == 0:
            os.setgroups(groups)
            os.setgid(user)
            os.setuid(user)
        work()

    assert in_child(unprivileged) == 0


def refused(work):
    with pytest.raises(kdstore.StorageError, match=r"Permission denied\. Nothing was") as caught:
        work()
    assert caught.value.errno == errno.EACCES


def test_a_reader_needs_no_write_access_and_writes_nothing(path):
    path.chmod(0o444)
    path.parent.chmod(0o555)
    before = path.stat().st_mtime_ns, path.read_bytes()
    as_user(lambda: read(path))
    as_user(lambda: refused(lambda: use(path)))
    as_user(lambda: refused(lambda: kdstore.build(path, POINTS, overwrite=True)))
    as_user(lambda: refused(lambda: kdstore.build(path.with_name("new.h5"), POINTS)))
    assert os.listdir(path.parent) == [path.name]
    assert (path.stat().st_mtime_ns, path.read_bytes()) == before


def test_a_read_only_file_is_not_changed_or_rebuilt(path):
    path.chmod(0o444)
    as_user(lambda: refused(lambda: use(path)))
    as_user(lambda: refused(kdstore.open(path, "r+").rebuild))
    path.chmod(0o666)
    as_user(lambda: use(path))


def test_an_unreadable_file_is_not_called_damaged(path):
    path.chmod(0o000)
    as_user(lambda: refused(lambda: kdstore.open(path)))


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_rewrite_follows_symbolic_links_and_keeps_the_mode(path, mode, tmp_path):
    path.chmod(mode)
    (link := tmp_path / "link.h5").symlink_to(path)
    with kdstore.open(link, "r+") as index, index.transaction(), pytest.raises(TimeoutError):
        kdstore.open(path, "r+", timeout=0).add(POINTS)
    use(link)
    kdstore.build(link, POINTS[:10], overwrite=True)
    assert os.listdir(tmp_path) == ["link.h5"] and link.is_symlink()
    assert (len(kdstore.open(path)), stat.S_IMODE(path.stat().st_mode)) == (10, mode)


@needs_root
def test_a_change_by_root_leaves_the_index_to_its_owner(path):
    os.chown(path, USER, GROUP)
    path.chmod(0o600)
    use(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (USER, GROUP)
    as_user(lambda: use(path))


@needs_root
def test_a_group_can_share_an_index(path):
    os.chown(path, USER, GROUP)
    path.chmod(0o660)
    for user in (USER, OTHER_USER, USER):
        as_user(lambda: use(path), user, [GROUP])
        assert (path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == (GROUP, 0o660)


@needs_root
def test_a_group_that_cannot_be_kept_does_not_pass_its_rights_to_another(path):
    os.chown(path, USER, GROUP)
    path.chmod(0o640)
    as_user(lambda: use(path))
    assert (path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == (USER, 0o600)


def test_a_rewrite_keeps_the_access_list(path):
    owner, user, group, mask, others, nobody = 1, 2, 4, 16, 32, 2**32 - 1
    entries = [(owner, 6, nobody), (user, 4, USER), (group, 0, nobody), (mask, 4, nobody)]
    acl = b"\2\0\0\0" + b"".join(struct.pack("<HHI", *e) for e in [*entries, (others, 0, nobody)])
    try:
        os.setxattr(path, ACL, acl)
    except (OSError, AttributeError):
        pytest.skip("needs POSIX access lists")
    use(path)
    assert os.getxattr(path, ACL) == acl


def test_a_hard_link_is_a_backup(path):
    os.link(path, backup := path.with_name("backup.h5"))
    content = backup.read_bytes()
    kdstore.open(path, "r+").add(POINTS)
    assert (len(kdstore.open(path)), backup.read_bytes()) == (200, content)


def test_a_copy_that_commits_overtake_holds_an_earlier_commit(path):
    backup = path.with_name("backup.h5")
    with (
        kdstore.open(path, "r+") as index,
        open(path, "rb", 0) as source,
        open(backup, "wb") as out,
    ):
        counts = {index.generation: len(index)}
        while piece := source.read(8192):
            out.write(piece)
            index.add(POINTS[0])
            counts[index.generation] = len(index)
    with kdstore.open(backup) as copy:
        assert len(copy) == counts[copy.generation]
    assert kdstore.validate(backup).problems == []


def test_a_reader_follows_a_replacement_by_rename_even_to_an_earlier_generation(path):
    shutil.copy(path, backup := path.with_name("backup.h5"))
    with kdstore.open(path, "r+") as index:
        index.add(POINTS)
        os.replace(backup, path)
        assert len(index) == 200
        assert index.refresh() and len(index) == 100
        assert index.add(POINTS[0]).tolist() == [100]


def test_the_child_of_a_dead_writer_does_not_keep_its_lock(path):
    wait_here, release = os.pipe()
    await_child, child_runs = os.pipe()

    def fork_and_die():
        with kdstore.open(path, "r+") as index, index.transaction():
            if os.fork():
                os.read(await_child, 1)
                os.kill(os.getpid(), signal.SIGKILL)
            os.close(release)
            os.write(child_runs, b".")
            os.read(wait_here, 1)
            os._exit(0)

    try:
        assert in_child(fork_and_die) == -signal.SIGKILL
        assert kdstore.open(path, "r+", timeout=0).add(POINTS[0]).tolist() == [100]
    finally:
        for descriptor in (wait_here, release, await_child, child_runs):
            os.close(descriptor)
