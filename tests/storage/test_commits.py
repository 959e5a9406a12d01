import errno
import os
import stat

import h5py
import numpy as np
import pytest

from kdstore.errors import IndexExistsError, IndexNotFoundError, InputError, StorageError
from kdstore.storage import ArraySpec, Draft, Version, disk
from tests.storage.blocks import SPECS, amend, create, flip, keys, numbers, put


def test_arrays_come_back_as_written(path):
    grid = np.random.default_rng(0).random((5, 2, 4))
    with Draft.create(path, SPECS) as draft:
        draft.meta["answer"] = 42
        put(draft, "a", grid=np.asfortranarray(grid), flags=grid[:, 0, 0] > 0.5, numbers=numbers(0))
        assert not path.exists()
        draft.commit()
    version = Version.open(path)
    assert (version.generation, version.meta, version.specs) == (1, {"answer": 42}, SPECS)
    assert version.blocks["a"].meta == {"key": "a"}
    assert np.array_equal(version.array("a", "grid"), grid)
    assert np.array_equal(version.array("a", "flags"), grid[:, 0, 0] > 0.5)
    assert version.array("a", "numbers").shape == (0,)
    assert not version.array("a", "grid").flags.writeable
    assert list(version.problems()) == []
    assert os.listdir(path.parent) == [path.name]
    with h5py.File(path) as file:
        assert np.array_equal(file["grid"][:5], grid)


@pytest.mark.parametrize("piece", [1_000, 262_144, 300_001, 2_000_000])
def test_a_large_array_may_arrive_in_any_pieces(path, piece):
    values = numbers(1_300_003)
    with Draft.create(path, SPECS) as draft:
        with draft.write("a", {}, {"numbers": len(values)}) as writer:
            for start in range(0, len(values), piece):
                reused = values[start : start + piece].copy()
                writer.append("numbers", reused)
                reused[:] = -1
        version = draft.commit()
    assert np.array_equal(version.array("a", "numbers"), values)
    assert list(version.problems()) == []
    assert version.file_bytes < 1.32 * values.nbytes


@pytest.mark.parametrize("values", [numbers(4), numbers(6), numbers(5).astype(float)])
def test_a_block_must_be_as_announced(path, values):
    with Draft.create(path, SPECS) as draft:
        with pytest.raises(ValueError), draft.write("a", {}, {"numbers": 5}) as writer:
            writer.append("numbers", values)
        assert not draft.blocks


def test_thousands_of_arrays(path):
    specs = {f"column{number}": ArraySpec(np.dtype(np.int64)) for number in range(3000)}
    with Draft.create(path, specs) as draft:
        put(draft, "a", **{name: numbers(2, first) for first, name in enumerate(specs)})
        draft.commit()
    assert list(Version.open(path).array("a", "column2999")) == [2999, 3000]


def test_a_reader_keeps_its_version_until_it_moves_on(path):
    create(path)
    reader = Version.open(path)
    assert reader.latest() is reader
    amend(reader, "second", drop=["first"])
    assert np.array_equal(reader.array("first", "numbers"), numbers(100))
    newer = reader.latest()
    assert (list(newer.blocks), newer.generation, newer.file) == (["second"], 2, reader.file)
    assert (newer.live_bytes, newer.dead_bytes) == (80, 800 + 192)
    path.unlink()
    with pytest.raises(IndexNotFoundError):
        newer.latest()


def test_an_abandoned_draft_changes_nothing(path):
    version = create(path)
    for count in (10, 100_000):
        with Draft.amend(version) as draft:
            put(draft, "lost", numbers=numbers(count))
        assert version.latest() is version
    with pytest.raises(InputError, match="ended"):
        draft.commit()
    assert sorted(os.listdir(path.parent)) == ["store.h5", "store.h5.lock"]


def test_an_abandoned_build_leaves_no_file(path):
    with Draft.create(path, SPECS, overwrite=True) as draft:
        put(draft, "lost", numbers=numbers(10))
    assert os.listdir(path.parent) == []


def test_growth_follows_links_and_keeps_the_mode_and_old_arrays(path):
    create(path)
    path.chmod(0o640)
    link = path.with_name("link.h5")
    link.symlink_to(path)
    version = Version.open(link)
    held = version.array("first", "numbers")
    grown = amend(version, "large", 100_000)
    assert grown.file is not version.file
    del version
    assert np.array_equal(held, grown.array("first", "numbers"))
    assert link.is_symlink() and keys(path) == ["first", "large"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_growth_keeps_damage_visible(path):
    version = create(path)
    flip(path, version.file.regions["numbers"].offset)
    [problem] = amend(version, "large", 100_000).problems()
    assert "'first', array 'numbers'" in problem


def test_a_new_file_holds_the_kept_blocks_only(path):
    version = amend(create(path), "kept")
    with Draft.amend(version) as draft:
        old = draft.array("first", "numbers")
        draft.start_new_file()
        draft.drop("first")
        put(draft, "again", numbers=old)
        version = draft.commit()
    assert (version.generation, version.dead_bytes) == (3, 0)
    assert keys(path) == ["again", "kept"]
    assert np.array_equal(version.array("again", "numbers"), numbers(100))


def test_the_manifest_may_outgrow_its_slot(path):
    with Draft.amend(create(path)) as draft:
        draft.meta["long"] = "x" * 100_000
        draft.commit()
    assert len(Version.open(path).meta["long"]) == 100_000


def test_endless_replacement_takes_bounded_disk(path):
    version = amend(create(path, 200_000), "0", 20_000)
    for step in range(1, 40):
        version = amend(version, str(step), 20_000, drop=[str(step - 1)])
        assert version.disk_bytes < 2 * version.live_bytes
    assert amend(version, "last", drop=list(version.blocks)).disk_bytes < 100_000


def test_overwriting_is_explicit_and_continues_the_generations(path):
    amend(create(path), "second")
    with pytest.raises(IndexExistsError):
        create(path)
    assert create(path, overwrite=True).generation == 3
    foreign = path.with_name("foreign")
    foreign.write_text("not an index")
    assert create(foreign, overwrite=True).generation == 1
    with pytest.raises(IndexExistsError, match="not a file"):
        create(path.parent, overwrite=True)


@pytest.mark.parametrize("hard_links", [True, False])
def test_the_slower_of_two_builds_does_not_replace_the_faster(path, monkeypatch, hard_links):
    def refuse(source, target):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not hard_links:
        monkeypatch.setattr(disk, "link", refuse)
    with Draft.create(path, SPECS) as slow, Draft.create(path, SPECS, overwrite=True) as willing:
        put(slow, "slow", numbers=numbers(1))
        put(willing, "willing", numbers=numbers(1))
        create(path)
        with pytest.raises(IndexExistsError):
            slow.commit()
        assert keys(path) == ["first"]
        assert willing.commit().generation == 2
    assert keys(path) == ["willing"]


def test_too_little_disk_is_reported_before_writing(path):
    with (
        Draft.create(path, SPECS) as draft,
        pytest.raises(StorageError, match="are free") as caught,
    ):
        draft.reserve({"numbers": 2**55})
    assert caught.value.errno == errno.ENOSPC
    assert os.listdir(path.parent) == []


def test_a_missing_folder_is_named(path):
    with pytest.raises(StorageError, match=r"absent.*No such file"):
        create(path.parent / "absent" / "store.h5")
