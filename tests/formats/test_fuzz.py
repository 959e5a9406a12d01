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
@pytest.mark.parametrize(("side", "value"), [(0, -1e308), (0, -np.inf), (1, 1e157)])
@pytest.mark.parametrize("slot", [0, 15])
def test_a_vast_box_is_reported_and_survived(side, value, slot, tmp_path):
    """It still holds its points, but a scan takes its scale from the boxes."""
    version = Version.open(path := unpack("segments", tmp_path))
    boxes = version.array("segment 1", "boxes").copy()
    boxes[-1, 1, side, slot] = value
    damage.replace_rows(version, "segment 1", "boxes", boxes.tobytes())
    valid, _ = fuzz.use(path)
    assert not valid
