import pytest

from tools import kill_writer


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_killed_writers_lose_nothing_under_readers(tmp_path):
    seen = kill_writer.run(tmp_path, kills=25)
    assert seen["commits"] > 20 and seen["answers checked"] > 0
