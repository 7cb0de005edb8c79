"""No command spoils, mixes up or silently replaces what another has computed."""

import json
import os
import shutil
import sqlite3
from pathlib import Path

import ase.db
import pytest
from ase.build import bulk

from deltaks import memory
from deltaks.calculators import DeltaKS
from deltaks.errors import DeltaKSError, InputError, NotEnoughMemoryError
from deltaks.io.files import replacing
from deltaks.io.folders import claimed
from deltaks.model.catalog import locate
from deltaks.training.labels import LabelStore, read_labels

QUICK = "--method", "pbe", "--kpts", 2, 2, 2


@pytest.fixture(autouse=True)
def salts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "CsI", "CsBr":
        bulk(name, "cesiumchloride", 4.5).write(f"{name}.cif")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("command", [["fit", "t.csv", "--target", "y"], ["piezo", "fit", "t.csv"]])
def test_a_fit_leaves_a_trained_model_alone(run, command):
    before = contents(shutil.copytree(locate(None), "my-model"))
    assert "`deltaks train`" in run(*command, "-o", "my-model")[0] and contents("my-model") == before


def test_label_leaves_other_databases_and_its_input_alone(run):
    for name, keys in ("campaign.db", {"campaign_format": 1}), ("cells.db", {}):
        ase.db.connect(name).write(bulk("CsI", "cesiumchloride", 4.5), **keys)
    assert "`deltaks campaign`" in run("label", "CsI.cif", "-o", "campaign.db")[0]
    assert "did not write" in run("label", "CsI.cif", "-o", "cells.db")[0]
    assert "is an input" in run("label", "cells.db", "-o", "cells.db")[0]
    assert len(ase.db.connect("campaign.db")) == len(ase.db.connect("cells.db")) == 1


def test_a_label_that_its_database_cannot_take_is_kept(root, tmp_path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    label, store = read_labels([root / "data/labels/test-paper.db"])[0], LabelStore(Path("labels.db"))
    monkeypatch.setattr(store.database, "write", full)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(DeltaKSError, match="disk is full. It is kept in"):
        store.add(label)
    assert read_labels(list(tmp_path.glob("*/labels.db")))[0].hse06.gap == label.hse06.gap


def test_a_second_relaxation_in_a_folder_is_refused(run):
    with claimed(Path("out"), "relax", guest=True):
        assert "another command is running" in run("relax", "CsI.cif", "-o", "out", *QUICK)[0]


def test_an_earlier_compound_s_results_are_neither_stale_nor_lost(run):
    assert run("relax", "CsI.cif", "-o", "out", *QUICK)[0] == 0
    earlier = contents("out")
    assert (
        "another structure" in run("relax", "CsBr.cif", "-o", "out", *QUICK)[0] and contents("out") == earlier
    )
    Path("out/relax-pbe.traj").unlink()
    assert "short of" in run("relax", "CsBr.cif", "-o", "out", "--cell", "--steps", 0, *QUICK)[0]
    assert not Path("out/relax-pbe.cif").exists()
    assert contents("out/earlier-1")["relax-pbe.cif"] == earlier["relax-pbe.cif"]


def test_build_replaces_another_structure_only_if_told_to(run):
    assert run("build", "CsPbI3", "-o", "POSCAR")[0] == run("build", "CsPbI3", "-o", "POSCAR")[0] == 0
    assert "--overwrite" in run("build", "CsSnI3", "-o", "POSCAR")[0] and "Pb" in Path("POSCAR").read_text()
    assert (
        run("build", "CsSnI3", "-o", "POSCAR", "--overwrite")[0] == 0 and "Sn" in Path("POSCAR").read_text()
    )


def test_a_failed_write_leaves_the_older_file():
    before = contents(".")
    with pytest.raises(KeyboardInterrupt), replacing(Path("CsI.cif")) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert contents(".") == before


def test_a_name_that_is_no_utf8(run):
    try:
        name = shutil.copy("CsI.cif", os.fsdecode(b"Gr\xf6\xdfe.cif"))
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    assert run("screen", name, "CsBr.cif", "-o", "out.csv")[0] == 0 and "Gr" in Path("out.csv").read_text()
    assert json.loads(run("screen", name, "--json")[1])["rows"] == 1


@pytest.mark.parametrize(
    "setting", [{"cutoff": 1e300}, {"kspacing": 1e-300}, {"smearing": 1e300}, {"maxiter": 0.5}]
)
def test_an_absurd_setting_is_refused(setting):
    with pytest.raises(InputError, match="must be from"):
        DeltaKS(**setting)
    assert DeltaKS(tolerance=None).settings.tolerance == DeltaKS().settings.tolerance


def test_the_memory_check_honours_a_control_group_above_the_process(tmp_path, monkeypatch):
    files = {
        "memory.max": "300000000",
        "memory.current": "290000000",
        "memory.stat": "inactive_file 40000000",
    }
    (tmp_path / "job/step").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "job" / name).write_text(text)
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.free_memory() == 5e7
    with pytest.raises(NotEnoughMemoryError):
        DeltaKS().get_potential_energy(bulk("CsI", "cesiumchloride", 4.5))
