import json
import subprocess
import sys

import pandas as pd
from typer.testing import CliRunner

from deltaks.workflows.cli.screening import app


def run(*words):
    result = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_from_ions_to_an_explained_model(tmp_path):
    ions, screened, model = tmp_path / "ions.xlsx", tmp_path / "screened.csv", tmp_path / "model"
    assert (
        run("enumerate", "-A", "K,Cs", "-B", "Na,Ag+", "--b2", "Bi3+,In3+,Y", "-X", "Cl,Br,I", "-o", ions)[
            "candidates"
        ]
        == 36
    )
    assert (
        run("screen", ions, "-o", screened, "--gap", "band_gap=1:3")["passing"]
        == pd.read_csv(screened).band_gap.between(1, 3).sum()
    )
    fitted = run(
        "fit", screened, "--target", "band_gap", "--model", "kernel-ridge", "--no-compare", "-o", model
    )
    assert fitted["r2"] > 0.8 and len(list(model.glob("*.png"))) == 5
    (best,) = run("screen", ions, "--model", model, "--sort", "-band_gap_predicted", "--top", 1)["table"]
    assert best["formula"].endswith("NaYCl6")
    run("explain", ions, "--model", model, "--compound", "Cs2AgBiBr6", "-o", tmp_path / "why")
    values = pd.read_csv(tmp_path / "why" / "shap_values.csv")
    assert len(values) == 36 and values.formula[0] == "Cs2AgBiBr6"
    assert len(list((tmp_path / "why").glob("*.png"))) == 6


def test_a_damaged_structure_file_keeps_its_place(tmp_path, cubic):
    cubic.write(tmp_path / "POSCAR")
    (tmp_path / "bad.cif").write_text("nothing")
    bad, good = run("screen", tmp_path / "bad.cif", tmp_path / "POSCAR")["table"]
    assert "bad.cif" in bad["error"] and good["formula"] == "CsPbI3" and good["is_perovskite"]


def test_screen_stays_light_and_never_overwrites_its_input(tmp_path):
    listed = tmp_path / "list.txt"
    listed.write_text("CsPbI3\n")
    (tmp_path / "link.csv").symlink_to(listed)
    script = (
        "import sys, atexit; from deltaks.workflows.cli import main;"
        "atexit.register(lambda: print({'pyscf', 'torch', 'sklearn', 'shap'} & set(sys.modules))); main()"
    )
    done, refused = (
        subprocess.run(
            [sys.executable, "-c", script, "screen", listed, "-o", name],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        for name in ("out.csv", "link.csv")
    )
    assert (done.returncode, done.stdout) == (0, "set()\n")
    assert refused.returncode and refused.stderr.count("\n") == 1 and listed.read_text() == "CsPbI3\n"
