import pytest

from tests.durability.changes import CHANGES, Change


@pytest.fixture(params=CHANGES)
def change(request, tmp_path):
    return Change(request.param, tmp_path)
