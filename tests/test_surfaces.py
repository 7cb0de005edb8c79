"""Slabs, and the fields on a mesh."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, make_supercell
from ase.io.cube import read_cube_data
from ase.units import Bohr
from pyscf.pbc.dft import numint

import deltaks
from deltaks import workflows
from deltaks.calculators import DeltaKS
from deltaks.errors import InputError


def polar_slab(vacuum, **parameters):
    """A buckled sheet of NaCl, with sodium on top."""
    atoms = Atoms("NaCl", [[0, 0, 0.7], [2.05, 2.0, 0]], cell=[4, 4, 0], pbc=[True, True, False])
    atoms.center(vacuum / 2, axis=2)
    atoms.calc = DeltaKS(method="pbe", kspacing=0.5, **parameters)
    return atoms


@pytest.fixture(scope="module")
def slab():
    return polar_slab(11)


def test_a_polar_slab_does_not_depend_on_its_vacuum(slab):
    thick = polar_slab(18)
    thick.positions[:, 2] += 7  # and so lies anywhere in its cell
    for name in "energy", "forces", "ionisation_energies", "electron_affinities":
        np.testing.assert_allclose(*(a.calc.get_property(name, a) for a in (slab, thick)), atol=3e-3)
    lower, upper = slab.calc.get_property("ionisation_energies", slab)
    assert lower > upper + 1  # the cations' face holds an electron less tightly
    plain = [polar_slab(vacuum, dipole=False).get_potential_energy() for vacuum in (11, 18)]
    assert plain[0] < plain[1] - 0.01 < slab.get_potential_energy() - 0.02


def test_the_dipole_correction_has_its_forces(slab):
    force, energies = slab.get_forces()[0, 2], []
    for step in 0.01, -0.01:
        moved = polar_slab(11)
        moved.positions[:, 2] += step / 2, -step / 2
        energies.append(moved.get_potential_energy())
    assert (energies[1] - energies[0]) / 0.02 == pytest.approx(force, abs=1e-3)


def test_the_potential_is_flat_at_the_vacuum_levels(slab, tmp_path):
    found = workflows.cubes(slab)
    heights, potential = found.profile
    edges = np.interp([1.2, heights[-1] - 1.2], heights, potential)
    np.testing.assert_allclose(edges, found.summary["vacuum_levels"], atol=0.02)
    found.write(tmp_path / "slab")
    for name, electrons in ("density", 8), ("vbm", 1), ("cbm", 1):
        values, atoms = read_cube_data(str(tmp_path / f"slab-{name}.cube"))
        assert values.mean() * atoms.get_volume() / Bohr**3 == pytest.approx(electrons, abs=2e-3)


def test_a_bulk_crystal_has_no_vacuum():
    atoms = bulk("NaCl", "rocksalt", 5.6)
    with pytest.raises(InputError, match="slab"):
        DeltaKS(dipole=True).get_potential_energy(atoms)
    assert DeltaKS(kpts=(1, 1, 1), method="pbe").get_property("vacuum_levels", atoms) is None


def test_fields_in_a_skewed_cell_against_pyscf():
    atoms = make_supercell(bulk("NaI", "rocksalt", 6.4), [[1, 1, 0], [0, 1, 0], [0, -1, 1]], wrap=False)
    atoms.positions[1] += 0.2, -0.1, 0.15
    calculator, cell = DeltaKS(method="pbe", kpts=(3, 1, 1)), deltaks.build_cell(atoms)
    calculator.get_potential_energy(atoms)
    ours = deltaks.KRKS(cell, cell.make_kpts([3, 1, 1]), method="pbe").run()
    shape = calculator.get_number_of_grid_points()
    points = np.random.default_rng(0).integers(0, shape, (60, 3))
    values = np.array(numint.eval_ao_kpts(cell, points / shape @ cell.lattice_vectors(), ours.kpts))
    density = np.einsum("kpi,kij,kpj->p", values, ours.make_rdm1(), values.conj()).real / 3
    np.testing.assert_allclose(calculator.get_pseudo_density()[*points.T] * Bohr**3, density, atol=1e-4)
    theirs, own = (
        values[1] @ ours.mo_coeff[1][:, 3],
        calculator.get_pseudo_wave_function(3, 1)[*points.T] * Bohr**1.5,
    )
    np.testing.assert_allclose(own * np.exp(1j * np.angle(np.vdot(own, theirs))), theirs, atol=1e-3)
