"""Binary formats, and several files as one table."""

import datetime
import decimal
import sys

import h5py
import laspy
import numpy as np
import openpyxl
import plyfile
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kdstore.errors import InputError, MissingExtraError
from kdstore.io import read


def test_parquet(tmp_path, load):
    columns = {
        "x": pa.array([1.5, 2.5], pa.float32()),
        "n": [2**53 + 1, None],
        "ok": [None, True],
        "zip": pa.array(["12", "34"]).dictionary_encode(),
        "price": [decimal.Decimal("0.10"), None],
        "day": [datetime.date(2020, 1, 2), None],
        "tags": [[1, 2], None],
        "Sepal.Length": [1, 2],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    (table,) = read(tmp_path / "a.parquet").tables(["zip", "x"])
    assert (table["zip"].tolist(), table["x"].dtype) == (["12", "34"], np.float32)
    assert load(tmp_path / "a.parquet") == {
        "x": [1.5, 2.5],
        "n": [2**53 + 1, None],
        "ok": [None, True],
        "zip": ["12", "34"],
        "price": [0.1, None],
        "day": ["2020-01-02", None],
        "tags": ["[1, 2]", None],
        "Sepal.Length": [1, 2],
    }


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<i2"])
def test_npy_is_read_in_batches(tmp_path, dtype):
    points = np.asfortranarray(np.arange(30_000).reshape(-1, 3).astype(dtype))
    np.save(tmp_path / "a.npy", points)
    tables = list(read(tmp_path / "a.npy", memory="1MB"))
    assert len(tables) > 3
    assert tables[0]["column1"].dtype == np.dtype(dtype).newbyteorder("=")
    together = np.vstack([np.column_stack(list(table.values())) for table in tables])
    np.testing.assert_array_equal(together, points)


def test_npy_of_the_wrong_shape_or_of_objects(tmp_path):
    for array, message in [(np.zeros((2, 2, 2)), "shape"), (np.array([{}]), "cannot be read")]:
        np.save(tmp_path / "a.npy", array)
        with pytest.raises(InputError, match=message):
            read(tmp_path / "a.npy")


def test_hdf5_asks_which_dataset(tmp_path, load):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["scan/points"] = [[1.0, 2.0]]
    assert load(path) == {"column1": [1], "column2": [2]}
    with h5py.File(path, "a") as file:
        file["records"] = np.array([([1, 2], b"a")], [("v", "f8", 2), ("name", "S4")])
    with pytest.raises(InputError, match="--dataset one of records, scan/points"):
        load(path)
    assert load(path, dataset="/records") == {"v_1": [1], "v_2": [2], "name": ["a"]}


@pytest.fixture
def cloud():
    header = laspy.LasHeader(point_format=1)
    header.scales, header.offsets = [0.01] * 3, [500_000, 5_400_000, 0]
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = np.array([[500_000.01] * 2, [5_400_000.05, 5_400_000.2], [0, 1]])
    cloud.classification = [1, 2]
    return cloud


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_keeps_its_precision(tmp_path, load, cloud, name):
    cloud.write(tmp_path / name)
    table = load(tmp_path / name)
    assert table["y"] == pytest.approx([5_400_000.05, 5_400_000.2], abs=1e-8)
    assert table["classification"] == [1, 2]
    assert "X" not in table


def test_a_las_file_cut_between_points_is_refused(tmp_path, load, save, cloud):
    cloud.write(tmp_path / "a.las")
    with pytest.raises(InputError, match="cut short"):
        load(save((tmp_path / "a.las").read_bytes()[:-28], "b.las"))


@pytest.mark.parametrize("style", [{"text": True}, {"byte_order": ">"}])
def test_ply(tmp_path, load, style):
    vertices = np.array([(1.5, 2, 7)], [("x", "f4"), ("y", "f8"), ("red", "u1")])
    ply = plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")], **style)
    ply.write(tmp_path / "a.ply")
    assert load(tmp_path / "a.ply") == {"x": [1.5], "y": [2], "red": [7]}


def test_xlsx(tmp_path, load):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    rows = [[], [None, "Title"], [None, " x ", "n", "zip"], [None, 0.1, 2, "01234"], [], [None, 3]]
    for row in rows:
        book.active.append(row)
    book.create_sheet("Blank")
    book.save(path)
    expected = {"x": [0.1, 3], "n": [2, None], "zip": ["01234", None]}
    assert load(path) == expected
    book["Blank"].append(["notes"])
    book.save(path)
    assert load(path) == expected
    book["Blank"].append(["a", "table"])
    book.save(path)
    with pytest.raises(InputError, match="--sheet one of Sheet, Blank"):
        load(path)
    assert load(path, dataset="Sheet") == expected


def test_several_files_share_names_and_types(save, load):
    first, second = save("x,zip\n1,12\n", "a.csv"), save("ZIP;X;n\n012;2,5;7\n", "b.csv")
    expected = {"x": [1, 2.5], "zip": ["12", "012"], "n": [None, 7]}
    assert load([first, second]) == load(first.parent) == expected
    save("{}", "c.json")
    with pytest.raises(InputError, match="holds files of csv, json"):
        load(first.parent)


@pytest.mark.parametrize(
    "name", ["a.parquet", "a.npy", "a.h5", "a.laz", "a.ply", "a.xlsx", "a.csv.gz", "a.docx"]
)
def test_a_file_that_is_not_what_it_says_is_named(save, name):
    with pytest.raises(InputError, match=name):
        read(save("x,y\n1,2\n", name))


def test_a_missing_extra_gives_the_install_command(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(MissingExtraError, match=r"pip install.*\[las\]"):
        read(save("", "a.laz"))
