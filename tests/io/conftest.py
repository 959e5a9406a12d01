import pytest

from kdstore.io import read


@pytest.fixture
def save(tmp_path):
    def save(content, name="points.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def load():
    """Read files into one dict of lists, with None for a missing value."""

    def load(paths, **options):
        tables = list(read(paths, **options))
        assert len({tuple(column.dtype for column in table.values()) for table in tables}) == 1
        return {name: [v for table in tables for v in table[name].tolist()] for name in tables[0]}

    return load
