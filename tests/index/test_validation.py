from contextlib import suppress

import h5py
import numpy as np
import pytest

import kdstore
from kdstore.index.writing import merging
from kdstore.storage import Draft, Version
from tests.storage.blocks import flip, overwrite_bytes


@pytest.fixture(params=["cosine", "nominal"])
def path(request, indexed, rng, monkeypatch):
    """An index with two segments, both kinds of deletions, and every kind of column."""
    monkeypatch.setattr(merging, "_ALWAYS_ABSORBED", 0)

    def table(count):
        return {
            "x": rng.random(count) + 1,
            "y": rng.random(count) if request.param == "cosine" else rng.choice([*"abc"], count),
            "number": rng.random(count),
            "word": rng.choice(["one", "two", None], count),
        }

    metric = "cosine" if request.param == "cosine" else "euclidean"
    index = indexed(table(700), ids=np.arange(700) * 2, columns=["number", "word"], metric=metric)
    index.add(table(40))
    index.delete(np.arange(0, 60, 2))
    index.delete([100, 102])
    assert index.info()["segments"] == 2
    return index.path


def extents(path):
    version = Version.open(path)
    return [
        (key, name, *version.file.span(name, extent))
        for key, block in version.blocks.items()
        for name, extent in block.extents.items()
        if extent.length
    ]


def answers(path):
    with kdstore.open(path) as index:
        ids = index.ids()
        points = index.points(ids)
        columns = [index.column(name, ids).tolist() for name in index.columns]
        found = index.query(points[::40], 3, where=index.filter(word="one"))
        return ids.tolist(), points.tolist(), columns, np.array(found).tolist()


def test_a_flipped_bit_in_any_array_is_found_and_located(path, rng):
    for key, name, start, stop in extents(path):
        for offset in (start, int(rng.integers(start, stop)), stop - 1):
            flip(path, offset)
            report = kdstore.validate(path)
            assert not report.ok
            assert any(repr(key) in each and repr(name) in each for each in report.problems)
            flip(path, offset)
    assert kdstore.validate(path).problems == []


def test_damage_elsewhere_is_found_or_changes_no_answer(path, rng):
    expected, data = answers(path), np.fromfile(path, np.uint8)
    for _, _, start, stop in extents(path):
        data[start:stop] = 0
    outcomes = set()
    for offset in rng.choice(np.flatnonzero(data), 20).tolist():
        flip(path, offset)
        outcomes.add(is_ok := kdstore.validate(path).ok)
        assert not is_ok or answers(path) == expected
        flip(path, offset)
    assert False in outcomes


def test_damage_never_gets_a_fresh_checksum(path):
    sound, rows = path.read_bytes(), kdstore.open(path).points(np.full(300, 200))
    changes = [
        lambda index: index.delete(np.arange(200, 300, 2)),
        lambda index: index.add(rows),
        lambda index: index.rebuild(),
    ]
    for _, _, start, _ in extents(path):
        path.unlink()
        path.write_bytes(sound)
        flip(path, start)
        for change in changes:
            with suppress(kdstore.KdstoreError):
                change(kdstore.open(path, "r+"))
            assert not kdstore.validate(path).ok


def test_a_damaged_id_map_does_not_delete_another_point(indexed, rng):
    path = indexed(rng.random((100, 2))).path
    (start,) = [start for _, name, start, _ in extents(path) if name == "by_id"]
    overwrite_bytes(path, start, path.read_bytes()[start + 4 : start + 8])
    with pytest.raises(kdstore.CorruptIndexError):
        kdstore.open(path, "r+").delete([0])


def reseal(path, key, name, edit):
    """Change an array of a block and give it the right checksum, as a faulty writer would."""
    with Draft.amend(Version.open(path)) as draft:
        block = draft.blocks[key]
        arrays = {each: draft.array(key, each).copy() for each in block.extents}
        edit(arrays[name].reshape(-1))
        with draft.write(key, block.meta, {each: len(arrays[each]) for each in arrays}) as writer:
            for each, values in arrays.items():
                writer.append(each, values)
        draft.commit()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("points", 99, "outside its box"),
        ("boxes", 99, "outside its box"),
        ("least_ids", 1, "least_ids"),
        ("ids", 1, "ids"),
        ("by_id", 699, "out of order"),
        ("by_id", 700, "row that it does not have"),
        ("column_layout", 10**9, "lies outside"),
        ("text_codes", 9, "no text"),
        ("text_ends", 99, "out of order"),
        ("text_bytes", 255, "not UTF-8"),
        ("deleted_rows", 700, "does not have"),
        ("deleted_bits", 2**32 - 1, "marks"),
    ],
)
def test_faults_behind_right_checksums_are_found(path, name, value, message):
    key = min(key for key, array, _, _ in extents(path) if array == name)
    reseal(path, key, name, lambda values: values[: 9 if name == "text_codes" else 1].fill(value))
    assert message in " ".join(kdstore.validate(path).problems)


def test_foreign_and_truncated_files_are_reported(indexed, tmp_path):
    sound, path = indexed(np.eye(3)).path.read_bytes(), tmp_path / "other.h5"
    with h5py.File(path, "w") as file:
        file["points"] = np.eye(3)
    for content in (path.read_bytes(), b"", b"x,y\n1,2\n", sound[:5000], sound[:-1]):
        path.write_bytes(content)
        assert str(path) in kdstore.validate(path).problems[0]
        for mode in ("r", "r+"):
            with pytest.raises(kdstore.CorruptIndexError):
                kdstore.open(path, mode)
