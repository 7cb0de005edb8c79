import json
import signal
import subprocess
import sys

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.io.cube import read_cube_data
from ase.units import Bohr

from deltaks.calculators import DeltaKS
from deltaks.training.labels import read_labels


def test_help_imports_neither_pyscf_nor_torch():
    script = "import sys, deltaks.workflows.cli; print({'pyscf', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_scf_prints_what_the_calculator_gives(run, root):
    path = root / "examples/CsPbI3.cif"
    status, output = run("scf", path, "--kpts", 2, 2, 2, "--json")
    results, atoms = json.loads(output), ase.io.read(path)
    atoms.calc = DeltaKS(kpts=(2, 2, 2))
    assert status == 0 and results["converged"] is True
    assert results["energy"] == pytest.approx(atoms.get_potential_energy(), abs=1e-5)
    np.testing.assert_allclose(results["forces"], atoms.get_forces(), atol=1e-4)
    np.testing.assert_allclose(results["stress"], atoms.get_stress(), atol=1e-6)
    assert results["band_gap"] == pytest.approx(results["direct_gap"], abs=1e-3)
    assert np.abs([results["vbm_kpoint"], results["cbm_kpoint"]]) == pytest.approx(
        np.full((2, 3), 0.5), abs=0.03
    )
    assert f"Band gap  {results['band_gap']:.3f} eV" in run("scf", path, "--kpts", 2, 2, 2)[1]


def test_the_summary_says_what_its_gap_is(run, cubic, tmp_path):
    cubic.symbols[1] = "Sn"
    cubic.write(tmp_path / "CsSnI3.cif")
    output = run("scf", tmp_path / "CsSnI3.cif", "--kpts", 2, 2, 2)[1]
    assert "eV with spin-orbit coupling" in output and "HSE06's gap, not what a measurement" in output
    assert "HSE06 in another code" in output
    assert "deltaks's own" in run("scf", tmp_path / "CsSnI3.cif", "--kpts", 2, 2, 2, "--no-corrections")[1]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["scf", "missing.cif"], "no such file"),
        (
            ["scf", "examples/CsPbI3.cif", "--kpts", "2", "2", "2", "--maxiter", "1", "--json"],
            "did not converge",
        ),
        (["scf", "examples/CsPbI3.cif", "--kpts", "two"], "--kpts"),
        (["scf", "LICENSE"], "LICENSE"),
        (["label", "-o", "labels.db"], "nothing to label"),
        (["label", "--generate", "1", "-o", "labels.txt"], ".db"),
        (["train", "data/labels/train.db", "-o", "docs"], "not empty"),
        (["test", "missing.db"], "no such file"),
    ],
)
def test_a_failure_is_one_line_and_no_number(run, root, monkeypatch, arguments, cause):
    monkeypatch.chdir(root)
    message, output = run(*arguments)
    assert cause in message and "\n" not in message and output == ""


def test_label_survives_a_kill_and_then_trains_a_model_that_beats_pbe(run, tmp_path):
    ase.io.write(salt := tmp_path / "CsI.cif", bulk("CsI", "cesiumchloride", 4.6))
    database, mesh = tmp_path / "labels.db", ["--kpts", "3", "3", "3"]
    arguments = ["label", str(salt), "--generate", "3", "-o", str(database), *mesh]
    command = [sys.executable, "-c", "from deltaks.workflows.cli import main; main()", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "1/3" in process.stderr.readline()
        process.send_signal(signal.SIGKILL)
    assert json.loads(run(*arguments, "--json")[1]) == {"new": 2, "already_stored": 1, "failed": []}

    model = tmp_path / "model"
    assert run("train", database, "-o", model, "--steps", 100)[0] == 0
    ase.io.write(salt, bulk("CsI", "cesiumchloride", 4.65))
    assert run("label", salt, "-o", database := tmp_path / "held-out.db", *mesh)[0] == 0
    report = json.loads(run("test", database, "--model", model, "-o", tmp_path / "report", "--json")[1])
    assert report["seen_in_training"] == 0
    assert report["mae"]["delta"]["gap"] < 0.03 < 0.5 < report["mae"]["pbe"]["gap"]
    assert {path.name for path in (tmp_path / "report").iterdir()} == {"errors.json", "parity.png", "card.md"}
    label = read_labels([database])[0]
    gap = DeltaKS(model=model, kpts=(3, 3, 3)).get_property("band_gap", label.atoms)
    assert gap == pytest.approx(label.hse06.gap, abs=0.05)


def test_a_magnetic_slab_through_scf_and_cubes(run, tmp_path):
    """A sheet of hydrogen atoms over one of NaCl, so that one electron is unpaired."""
    atoms = Atoms("NaClH", [[0, 0, 0.5], [2, 2, 0], [0, 0, 3.2]], cell=[4, 4, 11], pbc=True)
    ase.io.write(file := tmp_path / "POSCAR", atoms)
    options = "--method", "pbe", "--kpts", 2, 2, 1, "--tolerance", 1e-3
    status, output = run("scf", file, *options)
    assert (
        status == 0 and "1.000 μB, starting from one unpaired electron" in output and "Vacuum level" in output
    )
    found = json.loads(run("cubes", file, "-o", tmp_path, *options, "--json")[1])
    spin, _ = read_cube_data(str(tmp_path / "cubes-pbe-spin.cube"))
    assert spin.mean() * atoms.get_volume() / Bohr**3 == pytest.approx(found["magmom"], abs=1e-3)
    assert np.argmax(found["magmoms"]) == 2 and (tmp_path / "cubes.png").exists()
    # Without that electron, a flat level is pinned at the Fermi level, and only annealing settles it.
    assert "Charge    +1" in run("scf", file, *options, "--charge", 1)[1]
