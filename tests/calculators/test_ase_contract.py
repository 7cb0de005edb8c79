"""What ASE's own tools expect of any calculator."""

import copy
import pickle

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.calculator import PropertyNotPresent
from ase.dft.bandgap import bandgap
from ase.dft.dos import DOS
from ase.io import read

from deltaks.calculators import DeltaKS


@pytest.fixture
def salt():
    """With a list of the SCF's steps so far."""
    atoms, steps = bulk("CsI", "cesiumchloride", 4.6), []
    atoms.positions[1] += 0.1
    atoms.calc = DeltaKS(method="pbe", kpts=(2, 2, 2), progress=lambda step: steps.append(step))
    atoms.get_forces()
    return atoms, steps


@pytest.mark.parametrize("soc", [False, True])
def test_ases_band_gap_is_ours(root, soc):
    atoms = read(root / "examples" / "CsPbI3.cif")
    atoms.calc = calculator = DeltaKS(soc=soc)
    atoms.get_potential_energy()
    assert bandgap(calculator)[0] == pytest.approx(calculator.get_property("band_gap", atoms), abs=1e-3)
    direct = calculator.get_property("direct_gap", atoms)
    assert bandgap(calculator, direct=True)[0] == pytest.approx(direct, abs=1e-3)
    weights, on_mesh = calculator.get_k_point_weights(), calculator.get_bz_to_ibz_map().max() + 1
    assert len(weights) == len(calculator.get_ibz_k_points()) > on_mesh and not weights[on_mesh:].any()
    dos = DOS(calculator, width=0.1, npts=4001, window=(-30, 0))
    electrons = np.trapezoid(dos.get_dos(), dos.get_energies())
    assert electrons == pytest.approx(34, abs=0.05)


@pytest.mark.parametrize("duplicate", [lambda atoms: pickle.loads(pickle.dumps(atoms)), copy.deepcopy])
def test_solved_atoms_can_be_copied(salt, duplicate):
    atoms, steps = salt
    twin, before = duplicate(atoms), len(steps)
    assert np.array_equal(twin.get_forces(), atoms.get_forces())
    assert twin.calc.get_eigenvalues()[:8] == pytest.approx(atoms.calc.get_eigenvalues()[:8], abs=2e-3)
    assert twin.calc.get_property("band_gap", twin) > 3 and len(steps) == before


def test_properties_are_exported(salt):
    atoms, _ = salt
    atoms.calc.get_property("band_gap", atoms)
    found = atoms.calc.export_properties()
    assert found["energy"] == atoms.get_potential_energy() and found["occupations"].sum() == pytest.approx(16)
    assert bandgap(eigenvalues=found["eigenvalues"], efermi=found["fermi_level"])[0] == bandgap(atoms.calc)[0]
    assert atoms.get_properties(["stress"])["stress"] == pytest.approx(atoms.get_stress())


def test_unchanged_settings_keep_the_scf(salt):
    atoms, steps = salt
    before = len(steps)
    assert atoms.calc.set(method="pbe", kpts=[2, 2, 2], soc=False) == atoms.calc.set() == {}
    atoms.calc.get_property("band_gap", atoms)
    assert len(steps) == before
    assert atoms.calc.set(kpts=(2, 2, 1)) == {"kpts": (2, 2, 1)}
    atoms.get_potential_energy()
    assert len(steps) > before


def test_reset_forgets_the_scf(salt):
    atoms, steps = salt
    first = len(steps)
    atoms.calc.reset()
    with pytest.raises(PropertyNotPresent):
        atoms.calc.get_eigenvalues()
    atoms.get_potential_energy()
    assert len(steps) == 2 * first
