"""Spin and charge: against stock PySCF, libxc, finite differences and symmetry."""

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk, make_supercell
from ase.dft.bandgap import bandgap
from ase.symbols import string2symbols
from ase.units import Bohr, GPa, Hartree
from hypothesis import given
from hypothesis import strategies as st
from pyscf.dft import libxc
from pyscf.pbc import dft

import deltaks
from deltaks import workflows
from deltaks.calculators import DeltaKS
from deltaks.charge_and_spin import electrons_of
from deltaks.crystals.oxidation import starting_moments
from deltaks.errors import InputError
from deltaks.terms.spin_correlation import correlation


@pytest.mark.parametrize(
    "method, mesh, state",
    [
        ("pbe", [3, 1, 1], {"spin": 6}),
        ("pbe", [1, 1, 1], {"spin": 1, "charge": 1}),
        ("hse06", [3, 1, 1], {"spin": 3, "atom": "H 0 0 0; H 1.6 1.3 1.4; H 0.2 2.7 2.9", "ke_cutoff": 50}),
    ],
)
def test_kuks_against_stock_pyscf(silicon, method, mesh, state):
    cell = silicon.copy().set(magmom=None, **state).build()
    kpts = cell.make_kpts(mesh)
    ours, stock = deltaks.KUKS(cell, kpts, method=method), dft.KUKS(cell, kpts, xc=method)
    ours.kernel()
    density = np.real_if_close(ours.make_rdm1())
    core, potential = stock.get_hcore(), stock.get_veff(cell, density)
    assert isinstance(ours, dft.kuks.KUKS)
    assert ours.e_tot == pytest.approx(stock.energy_tot(density, core, potential), abs=1e-4)
    levels = stock.eig(core + potential, stock.get_ovlp())[0]  # so the density is self-consistent there too
    if method == "pbe":  # in the hydrogen, one spin has no density and so no defined potential
        np.testing.assert_allclose(ours.mo_energy, levels, atol=1e-4)
    np.testing.assert_allclose(ours.mo_occ, stock.get_occ(np.array(levels)), atol=1e-6)


def test_a_charged_closed_shell_against_stock_pyscf(silicon):
    cell = silicon.copy().set(charge=2).build()
    ours, stock = deltaks.KRKS(cell, method="pbe"), dft.KRKS(cell, xc="pbe")
    assert ours.kernel() == pytest.approx(stock.energy_tot(ours.make_rdm1().real), abs=1e-4)


@given(st.integers(0, 10**6))
def test_correlation_against_libxc(seed):
    rng = np.random.default_rng(seed)
    densities = 10 ** rng.uniform(-5, 0.5, 50) * rng.uniform(0.001, 1, (2, 1, 50))
    fields = np.hstack([densities, densities * rng.normal(0, 1.5, (2, 3, 50))])
    expected = libxc.eval_xc(",PBE", fields, spin=1, deriv=0)[0] * densities.sum((0, 1))
    np.testing.assert_allclose(correlation(torch.tensor(2 * fields)), expected, rtol=1e-6, atol=1e-14)


def test_a_closed_shell_is_the_same_with_spin():
    atoms, found = bulk("NaI", "rocksalt", 6.4), []
    atoms.positions[1] += 0.15, 0.1, 0
    for spinpol in None, True:
        calculator = DeltaKS(kpts=(3, 3, 3), spinpol=spinpol)
        names = "energy", "forces", "band_gap", "band_gap_soc", "magmom"
        found.append(np.hstack([np.ravel(calculator.get_property(name, atoms)) for name in names]))
    assert calculator.get_spin_polarized()
    np.testing.assert_allclose(*found, atol=2e-3)


def test_forces_and_stress_of_a_charged_triclinic_magnet_are_derivatives():
    atoms = bulk("MoI", "rocksalt", 6.2)
    atoms.set_cell(atoms.cell @ [[1.02, 0.03, -0.01], [0, 0.99, 0.02], [0.02, 0, 1.03]], scale_atoms=True)
    atoms.positions[1] += 0.11, -0.07, 0.05
    calculator = DeltaKS(method="pbe", kpts=(2, 2, 2), charge=0.3, smearing=0.2, tolerance=1e-5)
    forces, stress = calculator.get_forces(atoms), calculator.get_stress(atoms)
    assert calculator.get_magnetic_moment(atoms) > 3

    def slope(move, strain, step):
        energies = []
        for amount in step, -step:
            moved = atoms.copy()
            moved.positions += amount * np.array([move, np.negative(move)])
            moved.set_cell(atoms.cell @ (np.eye(3) + amount * strain), scale_atoms=True)
            energies.append(calculator.get_property("free_energy", moved))
        return (energies[0] - energies[1]) / (2 * step)

    move, strain = np.array([0.3, 0.0, -0.4]), np.array([[0.6, 0, 0], [0, 0, 0.4], [0, 0.4, 0]])
    assert -slope(move, 0 * strain, 0.008) == pytest.approx((forces[0] - forces[1]) @ move, abs=1e-3)
    expected = 0.6 * stress[0] + 0.8 * stress[3]
    assert slope(0 * move, strain, 0.003) / atoms.get_volume() == pytest.approx(expected, abs=0.005 * GPa)


@pytest.fixture(scope="module")
def nickel_oxide():
    """Antiferromagnetic, with alternate (111) planes opposed."""
    atoms = make_supercell(bulk("NiO", "rocksalt", 4.17), 1 - np.eye(3))
    atoms.set_initial_magnetic_moments([2, 0, -2, 0])
    atoms.calc = DeltaKS(method="pbe", kpts=(4, 4, 4), smearing=0.1, cutoff=6100, tolerance=3e-4)
    return atoms


def test_nickel_oxide_against_quantum_espresso(nickel_oxide, root):
    from ase.io import read

    theirs = next(
        a
        for a in read(root / "data/references/magnets.extxyz", ":")
        if len(a) == 4 and a.info["family"] == "opposed"
    )
    np.testing.assert_allclose(nickel_oxide.get_magnetic_moments(), theirs.get_magnetic_moments(), atol=0.1)
    assert abs(nickel_oxide.get_magnetic_moment()) < 1e-3


def test_bands_and_states_by_spin(nickel_oxide, tmp_path):
    calculator = nickel_oxide.calc
    gap = calculator.get_property("band_gap", nickel_oxide)
    assert calculator.get_number_of_spins() == 2 and 0.7 < gap <= bandgap(calculator)[0] + 1e-6
    np.testing.assert_allclose(*(calculator.get_eigenvalues(1, spin)[:30] for spin in (0, 1)), atol=5e-3)
    states, bands = workflows.dos(nickel_oxide, spacing=0.3), workflows.bands(nickel_oxide, points=12)
    filled = states.by_spin[:, states.energies < states.zero + gap / 2].sum((1, 3)) * 0.01
    assert filled.sum(1) == pytest.approx(24, abs=0.05)
    assert (filled[0] - filled[1])[[0, 2]] == pytest.approx([1.35, -1.35], abs=0.2)
    for name, result in ("dos", states), ("bands", bands):
        result.write(tmp_path / name)
    assert (
        "Ni d down" in (tmp_path / "dos.csv").read_text() and "down_1" in (tmp_path / "bands.csv").read_text()
    )
    assert bands.to_pymatgen().is_spin_polarized and len(states.to_pymatgen().densities) == 2


def test_spin_orbit_coupling_in_a_magnet_against_direct_diagonalisation(nickel_oxide):
    from scipy.linalg import block_diag, eigh

    from deltaks.mean_field.matrices import Matrices
    from deltaks.terms.spin_orbit import spin_orbit_tiles

    nickel_oxide.get_potential_energy()
    solved, point = nickel_oxide.calc.calculation, np.array([0.2, -0.1, 0.35])
    at = Matrices(solved, 2 * np.pi * Bohr * point @ nickel_oxide.cell.reciprocal())
    x, y, z = (at.of(tiles.double()) for tiles in spin_orbit_tiles(solved.system))
    hamiltonian = block_diag(*map(at.of, solved.solution.hamiltonian)) + 0.5j * np.block(
        [[z, x - 1j * y], [x + 1j * y, -z]]
    )
    exact = eigh(hamiltonian, np.kron(np.eye(2), at.of(solved.system.overlap)))[0]
    np.testing.assert_allclose(
        solved.spinor.energies(point[None])[0, 30:52], exact[30:52], atol=2e-3 / Hartree
    )


def test_a_hydrogen_atom():
    """PBE's energy is −0.49999 hartree with spin and −0.45893 without."""
    atom = Atoms("H", cell=[6] * 3, pbc=True)
    free, held = (
        DeltaKS(method="pbe", kpts=(1, 1, 1)),
        DeltaKS(method="pbe", kpts=(1, 1, 1), spinpol=False, smearing=1e-3),
    )
    assert free.get_magnetic_moment(atom) == pytest.approx(1) and free.get_property("band_gap", atom) > 5
    assert held.get_potential_energy(atom) - free.get_potential_energy(atom) == pytest.approx(
        0.04106 * Hartree, abs=0.08
    )


@pytest.mark.parametrize(
    "formula, charge, moments",
    [
        ("LaFeO3", 0, {"Fe": 5}), ("La2NiMnO6", 0, {"Ni": 2, "Mn": 3}), ("SrRuO3", 0, {"Ru": 2}),
        ("SrTiO3", -1, {"Ti": 1}), ("SrTiO3", 0, {}), ("KMnO4", 0, {}), ("CuCl", 0, {}), ("LaRhO3", 0, {}),
        ("C32H48N4AgBiBr8", 0, {}), ("C8H24N2CuCl4", 0, {"Cu": 1}), ("Cs8Pb8Br23", 1, {}),
    ],
)  # fmt: skip
def test_starting_moments_follow_the_oxidation_states(formula, charge, moments):
    symbols = string2symbols(formula)
    assert starting_moments(symbols, charge).tolist() == [moments.get(symbol, 0) for symbol in symbols]


def test_what_decides_the_spin():
    oxide = bulk("NiO", "rocksalt", 4.17)
    assert electrons_of(oxide).moments == (2, 0) and "parallel" in electrons_of(oxide).origin
    assert electrons_of(oxide, spinpol=False).moments is None
    oxide.set_initial_magnetic_moments([0, 0])
    assert electrons_of(oxide).moments is None and electrons_of(oxide, charge=1).moments is not None
    oxide.set_initial_magnetic_moments(None)
    oxide.set_initial_magnetic_moments([[0, 0, -2], [0, 0, 0.1]])
    assert electrons_of(oxide).moments == (-2, 0.1)
    oxide.set_initial_magnetic_moments([[0, 0, 2], [0, 1, 0]])
    with pytest.raises(InputError, match="collinear"):
        electrons_of(oxide)
