"""Text files as people save them."""

import gzip

import numpy as np
import pytest

from kdstore.errors import InputError
from kdstore.io import read

CLEAN = "name,lat,lon,zip\nKöln,50.93,6.95,01234\nNA,-22.5,17.08,99999\nOslo,59.9,10.75,00150\n"
PLACES = {
    "name": ["Köln", "NA", "Oslo"],
    "lat": [50.93, -22.5, 59.9],
    "lon": [6.95, 17.08, 10.75],
    "zip": ["01234", "99999", "00150"],
}
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "runs of spaces": CLEAN.replace(",", "   "),
    "commented header": "# " + CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces around": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",01234", ', "01234"'),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n,\n"),
    "last separator": CLEAN.replace("\n", ",\n"),
    "title": "My places\n" + CLEAN,
    "padded title": "My places,,,\n,,,\n" + CLEAN,
    "details": "Exported,2024-01-02,,\nRows,3,,\n" + CLEAN,
    "group names": "What,Where,,Post\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_reads_like_the_clean_file(save, load, form):
    assert load(save(SAVED_AS[form])) == PLACES


def test_gzip_and_capital_letters(save, load):
    assert load(save(gzip.compress(CLEAN.encode()), "it's [a] *.CSV.GZ")) == PLACES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_option_that_reads_it(save, load, encoding):
    path = save(CLEAN.encode(encoding))
    with pytest.raises(InputError, match=f"line [12]: not utf-8.*--encoding {encoding}"):
        load(path)
    assert load(path, encoding=encoding) == PLACES


@pytest.mark.parametrize("text", ["1.5,2\n3,4\n", "1,5;2\n3;4\n", "# made\n 1.5  2\n3\t4 \n"])
def test_without_a_header_the_first_row_is_data(save, load, text):
    assert load(save(text)) == {"column1": [1.5, 3], "column2": [2, 4]}


def test_a_table_of_words_has_a_header_unless_its_words_recur(save, load):
    assert load(save("cap,stem\nx,s\nb,s\n")) == {"cap": ["x", "b"], "stem": ["s", "s"]}
    assert load(save("x,s\nb,s\nx,y\n"))["column1"] == ["x", "b", "x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n1,2\n\n3,oops\n5,6\n", "line 4: 'oops' in column 'y' is not a number"),
        ('n,y\n"a\nb",2\nc,3\nd,0x10\n', "line 5: '0x10'"),
        ("x,y\nm,m\n1,2\n3,4\n", "line 2: 'm' in column 'x'"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3: 3 fields where the table has 2"),
        ("x,y\n1,2,\n3,4,\n", "line 1: 2 fields where the table has 3"),
        ("x\n1,5\n2,5\n", "line 1: 1 field where"),
        ("1 2\n3\n4 5\n", "line 2: 1 field where"),
        ('x,n\n1,"a\n2,b\n3,c\n', "line 2: a quotation mark is not closed"),
        ("x;y\n1,234;2\n5,678;3\n", "line 2: '1,234'.*--decimal"),
        ("x;y\n1,5;1.234\n2,5;3\n", "line 2: '1.234'"),
        ("x,x\n1,2\n", "2 columns are named 'x'"),
        ("1.5,oops\n2,3\n4,5\n", "line 1: cannot tell whether.*--header"),
        ("0,1,2\n0.5,0.25,0.75\n", "line 1: cannot tell whether"),
        ("n,x\na,1\nb,2\nTotal,3\n", "line 4: this is a row of totals"),
    ],
)
def test_a_fault_is_named_with_its_line(save, load, text, message):
    with pytest.raises(InputError, match=message):
        load(save(text))


def test_options_settle_what_is_ambiguous(save, load):
    assert load(save("x;y\n1,234;2\n"), decimal=",")["x"] == [1.234]
    assert load(save("0,1\n0.5,0.25\n"), header=True) == {"0": [0.5], "1": [0.25]}
    assert load(save("0,1\n0.5,0.25\n"), header=False)["column1"] == [0, 0.5]
    assert load(save("2\n1 2\n3 4\n"), skip=1)["column2"] == [2, 4]
    assert load(save("x\n1,5\n2,5\n"), separator=";") == {"x": [1.5, 2.5]}
    assert load(save("doors\n2\n4\n5more\n"), text=["doors"]) == {"doors": ["2", "4", "5more"]}


@pytest.mark.parametrize(
    ("number", "mark"), [("1,234,567.5", ","), ("1.234.567,5", "."), ("1\xa0234 567.5", " ")]
)
def test_a_mark_between_thousands_must_be_named(save, load, number, mark):
    path = save(f"x;y\n{number};1\n−12;2\n")
    with pytest.raises(InputError, match=r"line 2.*--thousands"):
        load(path)
    assert load(path, thousands=mark)["x"] == [1_234_567.5, -12]
    with pytest.raises(InputError, match="line 2"):
        load(save(f"x;y\n1{mark}23;1\n4;2\n"), thousands=mark)


def test_codes_with_and_without_letters_are_text(save, load):
    assert load(save("x,zip\n1,01234\n2,75001\n3,K1A\n"))["zip"] == ["01234", "75001", "K1A"]


def test_types_lose_nothing(save, load):
    path = save(
        "big,huge,phone,flag,size,note\n"
        f"{2**53 + 1},{2**70},+4912345678,true,NA,\n1,1,+3312345678,FALSE,2,\n"
    )
    assert load(path) == {
        "big": [2**53 + 1, 1],
        "huge": [str(2**70), "1"],
        "phone": ["+4912345678", "+3312345678"],
        "flag": [True, False],
        "size": [None, 2],
        "note": [None, None],
    }


@pytest.mark.parametrize("memory", ["2GB", "1MB"])
def test_the_last_row_of_a_long_file_decides_the_types(save, load, memory):
    rows = "".join(f"{n},{n},,{n}\n" for n in range(150_000))
    table = load(save(f"a,b,c,d\n{rows}0.5,007,x,1\n"), memory=memory)
    assert [table[name][-2:] for name in "abcd"] == [
        [149_999, 0.5],
        ["149999", "007"],
        [None, "x"],
        [149_999, 1],
    ]
    assert table["a"][:-1] == list(range(150_000))


@pytest.mark.parametrize(
    ("last", "message"),
    [(b"1,x", "'x' in"), (b"1", "1 field"), (b"1,\xe9", "not utf-8"), (b'1,"2\n3,4', "a quot")],
)
def test_a_fault_far_down_is_found(save, load, last, message):
    with pytest.raises(InputError, match=f"line 1002: {message}"):
        load(save(b"x,y\n" + b"1,2\n" * 1000 + last + b"\n"))


def test_floats_come_back_to_the_last_bit(tmp_path, load):
    points = np.random.default_rng(0).normal(5_400_000, 10, (500, 4))
    np.savetxt(tmp_path / "cloud.xyz", points)
    table = load(tmp_path / "cloud.xyz")
    assert list(table) == ["x", "y", "z", "column4"]
    np.testing.assert_array_equal(np.column_stack(list(table.values())), points)


def test_skipped_lines_are_reported(save):
    assert "down to line 1" in read(save(SAVED_AS["title"])).notes[0]


def test_json_records(save, load):
    lines = [
        '{"x": 1, "zip": "12", "t": "2020-01-02"}',
        '{"x": 2.5, "tags": [1, "é"], "zip": null}',
    ]
    expected = {
        "x": [1, 2.5],
        "zip": ["12", None],
        "t": ["2020-01-02", None],
        "tags": [None, '[1, "é"]'],
    }
    assert load(save("\n\n".join(lines), "a.jsonl")) == expected
    assert load(save(f"[\n{','.join(lines)}\n]", "a.json")) == expected
    with pytest.raises(InputError, match="line 2: not valid JSON"):
        load(save(lines[0] + "\n{oops\n", "b.jsonl"))
    with pytest.raises(InputError, match="line 1: expected a record"):
        load(save("[1, 2]\n", "c.jsonl"))
