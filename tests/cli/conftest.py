import csv
import io
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from kdstore.cli import main

PLACES = """\
name,country,population,lat,lon
Paris,FR,2100000,48.857,2.352
Lyon,FR,520000,45.764,4.836
Brussels,BE,1200000,50.85,4.352
Windhoek,NA,,-22.561,17.066
Suva,FJ,90000,-18.14,178.44
"""


class Tool:
    """Runs `kdstore` in an empty folder."""

    def __call__(self, command, status=0, input=None):
        result = CliRunner().invoke(main, shlex.split(command), input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def rows(self, command, **options):
        return list(csv.DictReader(io.StringIO(self(command, **options).stdout)))

    def column(self, name, command, **options):
        return [row[name] for row in self.rows(command, **options)]

    def error(self, command, status=1):
        message = self(command, status).stderr.partition("Error: ")[2]
        assert 1 <= len(message.splitlines()) <= 2
        return message

    def save(self, name, text):
        Path(name).write_text(text, encoding="utf-8")


@pytest.fixture
def tool(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Tool()


@pytest.fixture
def places(tool):
    tool.save("places.csv", PLACES)
    return tool("build places.h5 places.csv")
