import os

import h5py
import msgpack
import numpy as np
import pytest

from kdstore.errors import CorruptIndexError, IndexNotFoundError
from kdstore.storage import Version
from kdstore.storage.manifest import SLOT_HEADER, seal
from tests.storage.blocks import amend, create, flip, keys, overwrite_bytes


def test_a_missing_file(path):
    with pytest.raises(IndexNotFoundError):
        Version.open(path)


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("x,y\n1,2\n" * 1000),
        lambda path: h5py.File(path, "w").close(),
        os.mkdir,
        os.mkfifo,
    ],
)
def test_foreign_files_are_refused(path, make):
    make(path)
    with pytest.raises(CorruptIndexError, match="not a kdstore index"):
        Version.open(path)


def test_a_file_cut_short_is_refused(path):
    size = create(path).file_bytes
    for length in (size - 1, size // 2, 5000, 100, 8):
        os.truncate(path, length)
        with pytest.raises(CorruptIndexError):
            Version.open(path)


def test_a_newer_format_is_refused_by_name(path):
    create(path)
    with h5py.File(path, "r+") as file:
        file.attrs["kdstore_format"] = 2
    with pytest.raises(CorruptIndexError, match=r"format version 2.*Upgrade"):
        Version.open(path)


@pytest.mark.parametrize(
    "kind", ["external link", "soft link", "external storage", "chunked", "big-endian", "text"]
)
def test_an_array_must_lie_plainly_in_the_file(path, kind):
    other = path.with_name("other.h5")
    create(other)
    create(path)
    options = {
        "external storage": {"dtype": "<i8", "external": [(other, 0, 8000)]},
        "chunked": {"data": np.arange(1000), "chunks": True},
        "big-endian": {"data": np.arange(1000, dtype=">i8")},
        "text": {"data": ["a"] * 1000},
    }
    links = {
        "external link": h5py.ExternalLink(other, "numbers"),
        "soft link": h5py.SoftLink("grid"),
    }
    with h5py.File(path, "r+") as file:
        del file["numbers"]
        if kind in links:
            file["numbers"] = links[kind]
        else:
            file.create_dataset("numbers", (1000,), **options[kind])
    with pytest.raises(CorruptIndexError, match="'numbers'"):
        Version.open(path)


def test_a_flipped_header_byte_is_refused_or_harmless(path):
    regions = create(path).file.regions
    refused = 0
    for offset in range(0, 900, 3):
        flip(path, offset)
        try:
            assert Version.open(path).file.regions == regions
        except CorruptIndexError:
            refused += 1
        flip(path, offset)
    assert refused > 100


def test_damaged_rows_are_located(path):
    version = amend(create(path), "second")
    start, stop = version.file.span("numbers", version.blocks["second"].extents["numbers"])
    flip(path, stop - 1)
    [problem] = version.problems()
    assert f"block 'second', array 'numbers': bytes {start} to {stop - 1}" in problem
    assert list(version.problems("first")) == []


@pytest.mark.parametrize("slot", [0, 1])
@pytest.mark.parametrize("byte", [0, 8, 16, 23, 30])
def test_one_damaged_slot_loses_nothing_and_is_repaired(path, slot, byte):
    version = amend(create(path), "second")
    flip(path, version.file.slot_offsets[slot] + byte)
    assert keys(path) == ["first", "second"]
    assert version.latest() is version
    [problem] = version.problems()
    assert f"manifest copy {slot}" in problem
    assert list(amend(version, "third").problems()) == []


def test_two_damaged_slots_are_refused(path):
    for offset in create(path).file.slot_offsets:
        flip(path, offset + 30)
    with pytest.raises(CorruptIndexError, match="neither copy"):
        Version.open(path)


@pytest.mark.parametrize(
    "change",
    [
        {"meta": 5},
        {"used": {"numbers": 100}},
        {"used": {"numbers": 2**40, "grid": 3, "flags": 0}},
        {"blocks": []},
        {"blocks": {"a": [{}, {"numbers": [-1, 1, 0]}]}},
        {"blocks": {"a": [{}, {"numbers": [0, 101, 0]}]}},
        {"blocks": {"a": [{}, {"numbers": [0, 1.0, 0]}]}},
        {"blocks": {"a": [{}, {"manifest": [0, 1, 0]}]}},
        {"blocks": {"a": [{}, {"numbers": [0, 5, 0]}], "b": [{}, {"numbers": [4, 5, 0]}]}},
    ],
)
def test_a_wrong_manifest_with_a_right_checksum_is_refused(path, change):
    version = create(path)
    record = msgpack.unpackb(version.slot[SLOT_HEADER.size :]) | change
    overwrite_bytes(path, version.file.slot_offsets[0], seal(2, msgpack.packb(record)))
    with pytest.raises(CorruptIndexError, match="manifest"):
        Version.open(path)
