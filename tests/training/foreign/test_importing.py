import json
import pickle
from dataclasses import replace

import ase.io
import numpy as np
import pytest

from deltaks.calculators import DeltaKS
from deltaks.jobs import serial
from deltaks.settings import Settings
from deltaks.training.foreign.importing import candidates_of, import_all
from deltaks.training.foreign.reading import Choices, read_run
from deltaks.training.labels import LabelStore, read_labels


def test_import_stores_both_halves_names_what_it_leaves_out_and_resumes(outcar, made_up, command, tmp_path):
    outcar((5, 60), forces=np.full((2, 3), np.nan))
    outcar(name="soc.OUTCAR", LSORBIT="T")
    line = f"import {tmp_path} -o {tmp_path}/labels.db --kpts 1 1 1 --json"
    assert command(f"{line} --dry-run")[0] and not (tmp_path / "labels.db").exists()
    status, printed = command(line)
    report = json.loads(printed.out)
    assert "did not converge" in status and "spin-orbit" in report["failed"][1]
    assert report["new"] == 1 and "NaN in the forces" in report["masked"][0]

    (label,) = read_labels([tmp_path / "labels.db"])
    theirs, ours, top = label.hse06, label.pbe, label.occupied - 1
    assert label.provenance.imported and label.provenance.target == "HSE06" and label.mesh_points == 3
    assert theirs.energy == -6 and np.isnan(theirs.forces).all() and theirs.forces.shape == (2, 3)
    np.testing.assert_allclose(theirs.stress, made_up.get_stress(), atol=1e-8)
    assert theirs.bands.shape == ours.bands.shape and theirs.gap == pytest.approx(4.2)
    np.testing.assert_array_equal(theirs.bands[0, top - 3 : top + 4], [np.nan, -1, -1, -0.5, 4, 6, np.nan])
    assert ours.gap == pytest.approx(ours.bands[:, top + 1].min() - ours.bands[:, top].max(), abs=1e-5)
    made_up.calc = DeltaKS(method="pbe", kpts=(1, 1, 1))
    np.testing.assert_allclose(ours.forces, made_up.get_forces(), atol=1e-3)

    again = json.loads(command(line)[1].out)
    assert (again["new"], again["already_stored"]) == (0, 1)


def test_a_frame_without_bands_through_a_runner_of_other_processes(made_up, outcar, tmp_path):
    def remote(function, items, name):
        return serial(*pickle.loads(pickle.dumps((function, items))), name)

    ase.io.write(path := tmp_path / "frames.extxyz", [made_up] * 2)
    candidates = candidates_of(path, read_run(path, Choices(source="my code", target="PBE0")))
    store, settings = LabelStore(tmp_path / "labels.db"), Settings(kpts=(1, 1, 1))
    assert [outcome is None for _, outcome in import_all(candidates, settings, store, remote)] == [
        True,
        False,
    ]
    (label,) = store.read()
    assert (label.provenance.source, label.provenance.target) == ("my code", "PBE0")
    assert label.band_kpoints.shape == (0, 3) and len(label.hse06.bands) == len(label.pbe.bands) == 0
    assert np.isnan(label.hse06.gap) and label.pbe.gap > 1

    scf, bands = (candidates_of(path, read_run(outcar(ICHARG=mode)))[0] for mode in (2, 11))
    assert scf.key(settings) != bands.key(settings)


def test_a_label_stored_under_another_spelling_is_not_computed_again(made_up, root, tmp_path):
    made_up.info["xc"] = "PZ"
    ase.io.write(path := tmp_path / "frames.extxyz", made_up)
    (candidate,) = candidates_of(path, read_run(path, Choices(target="LDA")))
    store, settings = LabelStore(tmp_path / "labels.db"), Settings(kpts=(1, 1, 1))
    label = read_labels([root / "data/labels/test.db"])[0]
    key = replace(candidate, target="PZ").key(settings)
    store.add(replace(label, key=key, provenance=replace(label.provenance, target="PZ")))
    assert list(import_all([candidate], settings, store)) == [(candidate, None)]
