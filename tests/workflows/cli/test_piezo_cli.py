import json

import pandas as pd
import pytest

from deltaks.workflows.cli import main

SERIES = "(1-x)BNT-xBT"


@pytest.fixture
def piezo(monkeypatch, capsys, tmp_path):
    """Runs the command in an empty folder. Gives what it printed, or with `fails` its message."""
    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        monkeypatch.setattr("sys.argv", ["deltaks", "piezo", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        assert bool(stop.value.code) == fails, stop.value.code
        return stop.value.code if fails else capsys.readouterr().out

    return run


@pytest.fixture
def lab(tmp_path):
    """As a spreadsheet in a European locale saves it."""
    rows = [f"NBT-{n}BT;{80 + 9 * n},5;{470 - 8 * n};40;{'RT'[n > 6]}" for n in range(1, 13)]
    header = "Composition;d33 (pC/N);Td (K);Poling field (kV/cm);Phase"
    (path := tmp_path / "lab.csv").write_text("\r\n".join(["Spring samples", "", header, *rows]), "utf-8-sig")
    return path


def test_predict_keeps_every_row_and_column(piezo, root):
    piezo("predict", root / "examples/piezo/ceramics.csv", "-o", "out.csv")
    result = pd.read_csv("out.csv")
    assert "".join(result["sample"]) == "abcdefghi" and result.d33.notna().tolist() == [True] * 8 + [False]
    assert "Pb" in result.error[8] and result.past_cliff[5] > 0.5 > result.past_cliff[2]


def test_a_series_climbs_to_the_boundary(piezo):
    printed = piezo("predict", SERIES, "--range", "x=0:0.12:0.01", "--bnn", "--json")
    table = pd.DataFrame(json.loads(printed)["table"])
    assert len(table) == 13 and table.x[table.d33[:10].idxmax()] in (0.06, 0.07)
    assert (table[["d33_model_sd", "d33_data_sd"]] > 0).all(axis=None)


def test_suggest_keeps_to_the_bounds(piezo, tmp_path):
    ranges = "--range", "x=0:0.1", "--range", "Sintering temperature (K)=1400:1450"
    assert "past_cliff" in piezo("suggest", SERIES, *ranges, "--min-td", 80, "-n", 3, "-o", "next")
    proposals = pd.read_csv("next/proposals.csv")
    assert len(proposals) == 3 and 0.05 < proposals.x[0] < 0.08 and (proposals.td >= 80).all()
    assert proposals["Sintering temperature (K)"].between(1400, 1450).all()
    assert (tmp_path / "next/d33_td.png").exists()


def test_suggest_trades_d33_for_the_curie_temperature(piezo):
    words = "suggest", "(1-x)KNN-xBNZ", "--range", "x=0:0.05", "-n", 1, "--json"
    free, hot = (json.loads(piezo(*words, *more))["proposals"][0] for more in ([], ["--min-tc", 320]))
    assert free["tc"] < 320 <= hot["tc"] and hot["d33"] < free["d33"] and hot["tc_above_minimum"] >= 0.5


def test_predict_names_the_measurements_that_it_does_not_use(monkeypatch, capsys, tmp_path):
    (path := tmp_path / "lab.csv").write_text("formula,Tc (°C),kp,colour\nKNN,410,0.36,white\n", "utf-8")
    monkeypatch.setattr("sys.argv", ["deltaks", "piezo", "predict", str(path)])
    with pytest.raises(SystemExit):
        main()
    assert "Not used in the prediction: Tc (°C), kp\n" in capsys.readouterr().err


def test_a_lab_fits_predicts_and_is_not_told_to_repeat_itself(piezo, lab):
    summary = json.loads(piezo("fit", lab, "--alone", "-o", "model", "--json"))
    assert summary["left_out"] == 0 and [(a["label"], a["chosen"]) for a in summary["accuracy"]] == [
        ("phase", True)
    ]
    assert pd.read_csv("model/rows.csv").loc[0, ["d33", "td"]].tolist() == [89.5, 188.85]
    assert pd.read_csv("model/confusion.csv").rows.sum() == 12
    row = json.loads(piezo("predict", "0.975BNT-0.025BT", "--model", "model", "--json"))["table"][0]
    assert row["d33"] == pytest.approx(103, abs=3) and (row["phase_predicted"], row["phase_basis"]) == (
        "R",
        "model",
    )
    printed = piezo("suggest", SERIES, "--range", "x=0.1:0.12:0.005", "--model", "model", "--json")
    assert [proposal["x"] for proposal in json.loads(printed)["proposals"]] == [0.115, 0.105]


def test_a_median_is_neither_ranked_nor_plotted(piezo, tmp_path):
    pd.DataFrame({"formula": [f"NBT-{n}BT" for n in range(1, 13)], "d33": [100, 140] * 6}).to_csv("flat.csv")
    assert "No model of d33 beats" in piezo("fit", "flat.csv", "--alone", "-o", "model")
    assert "only spread" in piezo(
        "suggest", SERIES, "--range", "x=0.01:0.1", "--model", "model", "-o", "next"
    )
    assert not (tmp_path / "next/d33_td.png").exists()


def test_explain_reports_the_five_groups(piezo, tmp_path):
    summary = json.loads(piezo("explain", SERIES, "--range", "x=0:0.1", "--most", 4, "-o", "why", "--json"))
    assert set(summary["sites"]) == {"A site", "B site", "processing", "structure", "poling"}
    assert (
        max(summary["sites"], key=summary["sites"].get) == "A site"
        and (tmp_path / "why/dependence.png").exists()
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("predict absent.csv", "no such file"),
        ("predict BaTi03", "zero"),
        ("predict lab.csv -o lab.csv", "is an input"),
        ("predict BNT --model lab.csv", "not a model"),
        (f"predict {SERIES} --range x=a:b", "LOW:HIGH"),
        (f"predict {SERIES} --range x=0.1:0", "low to high"),
        (f"predict {SERIES} --range x=0:1:1e-9", "more than"),
        ("predict BNT --range colour=1:2", "cannot vary"),
        ("suggest BNT --range x=0:1", "no formula depends"),
        (f"suggest {SERIES} --range x=0:0.1 --min-td 400", "400"),
        ("suggest BCZT --min-td 60", "no Td data"),
        ("suggest BNT --min-tc 200", "no Tc data"),
        ("suggest KNN-4BNZ --min-tc 450", "Tc is not predicted to reach 450"),
        ("predict KNN-1BS", "several meanings"),
        ("suggest PbTiO3 --extrapolate", "never saw Pb"),
        ("fit lab.csv -o lab.csv", "is a file"),
        ("fit lab.csv -o model --model svm", "no model is called"),
        ("explain BNT --target permittivity -o why", "median"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(piezo, lab, words, cause):
    before = lab.read_bytes()
    message = piezo(*words.split(), fails=True)
    assert cause in message and "\n" not in message
    assert lab.read_bytes() == before and list(lab.parent.iterdir()) == [lab]
