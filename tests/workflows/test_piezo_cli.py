import pandas as pd
from typer.testing import CliRunner

from deltaks.workflows.cli.piezo import app


def test_predict_and_suggest(root, tmp_path):
    for words in (
        ["predict", root / "examples/piezo/ceramics.csv", "-o", tmp_path / "out.csv"],
        ["suggest", "(1-x)BNT-xBT", "--range", "x=0:0.1", "--min-td", 80, "-o", tmp_path],
    ):
        assert CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code == 0
    assert pd.read_csv(tmp_path / "out.csv").d33.notna().sum() == 8
    assert 0.05 < pd.read_csv(tmp_path / "proposals.csv").x[0] < 0.08 and (tmp_path / "d33_td.png").exists()
