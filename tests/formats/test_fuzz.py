"""A short run of the fuzzer, and what long runs have found."""

import numpy as np
import pytest

from kdstore.storage import Version
from tests.formats.samples import unpack
from tools import damage, fuzz

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def test_damage_gives_an_answer_or_an_error(tmp_path):
    assert fuzz.run(tmp_path, range(60), ["segments"]).keys() == {*fuzz.OUTCOMES.values()}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("sample", "key", "name", "value"), [("segments", "segment 0", "boxes", 1e308)]
)
def test_an_array_of_one_odd_value_is_reported_and_survived(sample, key, name, value, tmp_path):
    version = Version.open(path := unpack(sample, tmp_path))
    damage.replace_rows(version, key, name, np.full_like(version.array(key, name), value).tobytes())
    valid, _ = fuzz.use(path)
    assert not valid
