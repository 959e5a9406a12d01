import csv
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from kdstore.errors import InputError
from kdstore.io import write
from kdstore.io.writers import write_stream

TEXTS = ["=1+1", "@a", 'say "a, b"', "\x1b[31m[bold]", "two\nlines", "日本\x9b"]
TABLE = {
    "id": np.array([2**63 - 1, 0]),
    "x": np.array([0.1, 1e-30], np.float32),
    "n": np.ma.masked_array([1, 2], [True, False]),
    "ok": np.ma.masked_array([True, False], [False, True]),
    "name": np.ma.masked_array(np.array(["Köln, am Rhein", "x"], object), [False, True]),
}


def written(format, table, stream=None, **options):
    stream = stream or io.BytesIO()
    write_stream([table], stream, format, **options)
    return stream.getvalue().decode()


@pytest.mark.parametrize("extension", ["csv", "tsv", "csv.gz", "json", "jsonl", "parquet"])
def test_what_is_written_reads_back(tmp_path, load, extension):
    empty = {name: column[:0] for name, column in TABLE.items()}
    write([empty, TABLE, empty, TABLE], tmp_path / f"a.{extension}")
    assert load(tmp_path / f"a.{extension}") == {name: 2 * TABLE[name].tolist() for name in TABLE}


def test_csv_guards_formulas_unless_raw():
    table = {"=name": np.array(TEXTS, object), "x": np.full(len(TEXTS), -1)}
    guarded, raw = (list(csv.reader(io.StringIO(written("csv", table, raw=r)))) for r in (0, 1))
    assert [row[0] for row in raw] == ["=name", *TEXTS]
    assert [row[0] for row in guarded] == ["'=name", "'=1+1", "'@a", *TEXTS[2:]]
    assert guarded[1][1] == "-1"


def test_json_and_parquet_carry_text_unchanged(tmp_path):
    table = {'"name"': np.array(TEXTS, object), "x": np.full(len(TEXTS), np.inf)}
    assert json.loads(written("json", table)) == [{'"name"': text, "x": None} for text in TEXTS]
    write([table], tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet")['"name"'].to_pylist() == TEXTS


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_no_escape_sequence_reaches_a_terminal(format):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    text = written(format, {"\x1b[2J": np.array(TEXTS, object)}, Terminal())
    assert "[31m[bold]" in text
    assert not {"\x1b", "\x9b"} & set(text)


def test_a_table_lines_up_wide_letters():
    table = {"name": np.array(["日本", "a"], object), "n": np.array([1, 100])}
    assert written("table", table) == "name    n\n日本    1\na     100\n"


def test_no_rows():
    table = {"a": np.zeros(0), "b": np.zeros(0, object)}
    assert [written(format, table) for format in ("csv", "table")] == ["a,b\n", "a  b\n"]
    assert json.loads(written("json", table)) == []


def test_a_failure_leaves_the_old_file(tmp_path, save):
    def failing():
        yield TABLE
        raise InputError("a bad row")

    path = save("old")
    with pytest.raises(InputError, match="a bad row"):
        write(failing(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
