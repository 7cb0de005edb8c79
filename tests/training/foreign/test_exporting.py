from dataclasses import replace

import ase.io
import dpdata
import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms

from deltaks.errors import InputError
from deltaks.training.foreign.exporting import FORMATS, export
from deltaks.training.foreign.reading import Choices, find_runs, read_run
from deltaks.training.labels import LabelStore, read_labels


@pytest.fixture
def alloys(tmp_path):
    """Two compositions, one of them in two orders, and a fixed atom whose force must not be zeroed."""
    with ase.io.Trajectory(tmp_path / "md.traj", "w") as trajectory:
        for seed, symbols in enumerate(["AuCuAuCu", "Cu2Au2", "Ag3Cu"]):
            atoms = bulk("Cu", a=3.7, cubic=True)
            atoms.symbols, atoms.calc = symbols, EMT()
            atoms.rattle(0.1, seed=seed)
            atoms.set_constraint(FixAtoms([0]))
            atoms.get_stress()
            trajectory.write(atoms)
    return tmp_path / "md.traj"


def fingerprint(numbers, positions, forces):
    return np.sort(np.asarray(numbers) * (positions * forces).sum(1))


@pytest.mark.parametrize("format", FORMATS)
def test_dpdata_reads_back_what_was_written(format, alloys, tmp_path):
    assert export([alloys], output := tmp_path / "out", format).frames == 3
    if format == "n2p2":
        assert output.read_text().count("begin") == 3 and "end\nbegin" in output.read_text()
        return
    read = dpdata.MultiSystems.from_file(str(output), fmt=format)
    found = sorted((frame for system in read for frame in system), key=lambda frame: frame["energies"][0])
    for frame, atoms in zip(
        found, sorted(ase.io.read(alloys, ":"), key=lambda a: a.get_total_energy()), strict=True
    ):
        assert frame["energies"][0] == pytest.approx(atoms.get_potential_energy(), abs=1e-10)
        numbers = [ase.data.atomic_numbers[frame["atom_names"][kind]] for kind in frame["atom_types"]]
        expected = fingerprint(atoms.numbers, atoms.positions, atoms.get_forces(apply_constraint=False))
        np.testing.assert_allclose(
            fingerprint(numbers, frame["coords"][0], frame["forces"][0]), expected, atol=1e-7
        )
        # The trace of the virial is minus the energy's slope under a uniform strain.
        atoms.calc, atoms.constraints = EMT(), []
        energy = atoms.get_potential_energy()
        atoms.set_cell(atoms.cell * (1 + 1e-6), scale_atoms=True)
        assert frame["virials"][0].trace() == pytest.approx(
            (energy - atoms.get_potential_energy()) / 1e-6, rel=1e-3
        )


def test_labels_come_back_through_import_and_their_zeros_are_not_mixed(root, tmp_path):
    label, other = read_labels([root / "data/labels/test.db"])[:2]
    (store := LabelStore(tmp_path / "labels.db")).add(label)
    export([store.path], tmp_path / "out")
    (frame,) = read_run(*find_runs([tmp_path / "out"]), Choices(target="HSE06")).frames
    assert frame.atoms == label.atoms and frame.energy == label.hse06.energy
    np.testing.assert_allclose(frame.stress, label.hse06.stress, atol=1e-14)
    store.add(replace(other, provenance=replace(other.provenance, source="VASP")))
    with pytest.raises(InputError, match="--mix-sources"):
        export([store.path], tmp_path / "mixed")
    assert export([store.path], tmp_path / "mixed", mix_sources=True).frames == 2


def test_frames_that_lack_something(made_up, tmp_path):
    bare, unstressed = made_up.copy(), made_up.copy()
    unstressed.calc = SinglePointCalculator(unstressed, energy=-5.0, forces=np.ones((2, 3)))
    ase.io.write(path := tmp_path / "frames.extxyz", [made_up, bare, unstressed])
    done = export([path], tmp_path / "out")
    assert (
        done.systems == ["CsI", "CsI-no-stress"] and "frame 1: it has no energy or forces" in done.refused[0]
    )
    assert [path.parts[-3] for path in (tmp_path / "out").rglob("virial.npy")] == ["CsI"]


def test_only_an_export_is_replaced_and_only_when_asked(alloys, command, tmp_path):
    line = f"export {alloys} -o {tmp_path}/out"
    assert command(line)[0] == 0 and len(list((tmp_path / "out").iterdir())) == 2
    assert "--overwrite" in command(line)[0]
    assert command(f"{line} --overwrite --every 3")[0] == 0 and len(list((tmp_path / "out").iterdir())) == 1
    (tmp_path / "out/notes.txt").write_text("mine")
    assert "notes.txt" in command(f"{line} --overwrite")[0] and (tmp_path / "out/notes.txt").exists()
    assert "input" in command(f"export {alloys} -o {alloys} --format extxyz --overwrite")[0]
