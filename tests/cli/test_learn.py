import json
from pathlib import Path

import numpy as np
import pytest

from kdstore.cli.report import ClassReport, ValueReport


@pytest.fixture
def training(tool):
    rows = "".join(f"{x},{'01' if x < 20 else '2'},{x / 2}\n" for x in range(40))
    tool("build a.h5 - --coords x --target kind", input="x,kind,price\n" + rows)


def test_tune(tool, training):
    choice = json.loads(tool("tune a.h5 --json --ks 1,3..4 --folds loo").stdout)
    assert (choice["ks"], choice["scores"][0]) == ([1, 3, 4], 39 / 40)
    assert choice["scores"][choice["ks"].index(choice["best_k"])] == max(choice["scores"])
    assert "(regression)" in tool("tune a.h5 --target price --plot k.png").stdout
    assert Path("k.png").exists()
    assert "k=40" in tool.error(f"tune a.h5 --ks 1..{10**12}")


def test_predict_reports_accuracy_where_the_truth_is_known(tool, training):
    result = tool("predict a.h5 - -k 3", input="x,kind\n0,2\n30,2\n35,\n")
    assert result.stdout == "query,prediction\n0,01\n1,2\n2,2\n"
    assert "Accuracy 0.5000 (1 of 2)" in result.stderr
    assert result.stderr.splitlines()[-1].split() == ["2", "1", "1"]


def test_shares(tool, training):
    (row,) = tool.rows("predict a.h5 - -k 4 --shares --keep x", input="x\n20.4\n")
    assert (row["prediction"], row["x"]) == ("2", "20.4")
    assert [float(row["share_01"]), float(row["share_2"])] == pytest.approx([0.25, 0.75])


def test_regression(tool, training):
    result = tool("predict a.h5 - -k 3 --target price", input="x,price\n10,4\n20,11\n")
    assert result.stdout == "query,prediction\n0,5\n1,10\n"
    assert f"R² {1 - 2 / 24.5:.4f}, RMSE 1 " in result.stderr


def test_no_target(tool, places):
    assert "--target" in tool.error("tune places.h5")


def test_r_squared_over_batches_with_a_large_offset(capsys):
    truth, report = 1e12 + np.arange(10.0), ValueReport()
    for part in np.split(truth, [3]):
        report.add(part, part + 1)
    report.show()
    assert f"R² {1 - 10 / 82.5:.4f}" in capsys.readouterr().err


def test_many_classes_list_only_the_commonest_confusions(capsys):
    report = ClassReport()
    report.add(np.arange(100), np.maximum(np.arange(100), 1))
    report.show()
    assert capsys.readouterr().err.splitlines()[2].split() == ["0", "1", "1"]
