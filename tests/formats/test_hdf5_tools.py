import shutil
import subprocess

import numpy as np
import pytest

import kdstore
from tests import oracle
from tests.formats.samples import SAMPLES, unpack

pytestmark = pytest.mark.skipif(not shutil.which("h5repack"), reason="needs the HDF5 tools")


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_h5dump_reads_every_array(tmp_path):
    kdstore.build(path := tmp_path / "index.h5", [[1.5, 2.5], [7.25, 4.0]])
    dump = run("h5dump", path)
    assert 'ATTRIBUTE "kdstore_format"' in dump and 'DATASET "boxes"' in dump
    assert "(0,0,0): 1.5, 7.25, 7.25" in dump


@pytest.mark.parametrize("options", [[], ["--latest"]])
@pytest.mark.parametrize("name", ["segments", "table"])
def test_a_repacked_file_answers_and_can_be_changed(name, options, tmp_path):
    sample, original, path = SAMPLES[name], unpack(name, tmp_path), tmp_path / "repacked.h5"
    run("h5repack", *options, original, path)
    queries = sample.points(sample.numbers())
    with kdstore.open(path, "r+") as index:
        assert np.array_equal(index.query(queries, 3), kdstore.open(original).query(queries, 3))
        new_ids = index.add(sample.points(sample.numbers(count=5) + 100))
        index.delete(sample.ids[-2])
        assert kdstore.open(path).ids()[-5:].tolist() == new_ids.tolist()
    assert kdstore.validate(path).problems == []


@pytest.mark.parametrize("options", [["-f", "GZIP=1"], ["-l", "ids:CHUNK=4x32"]])
def test_a_compressed_or_chunked_file_is_refused_with_the_remedy(options, tmp_path):
    sample, packed, plain = SAMPLES["segments"], tmp_path / "packed.h5", tmp_path / "plain.h5"
    run("h5repack", *options, unpack("segments", tmp_path), packed)
    with pytest.raises(kdstore.CorruptIndexError, match="chunked, compressed") as caught:
        kdstore.open(packed)
    run(*str(caught.value).split("`")[1].split(), packed, plain)
    points, queries = sample.numbers()[sample.live], sample.numbers(count=9)
    found = kdstore.open(plain).query(queries, 3)
    oracle.assert_nearest(found, points, queries, 3, sample.ids[sample.live])
