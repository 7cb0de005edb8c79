"""Spin-orbit coupling, dispersion, smearing and held meshes, against independent values."""

import numpy as np
import pytest
from ase.build import bulk
from ase.dft.bandgap import bandgap
from ase.dft.dos import DOS
from ase.spectrum.band_structure import calculate_band_structure
from ase.units import Bohr, Hartree
from dftd3.ase import DFTD3
from pyscf.pbc import gto
from pyscf.pbc.gto.pseudo.pp_int import get_pp_soc
from scipy.linalg import eigh
from scipy.optimize import minimize

import deltaks
from deltaks.calculators import DeltaKS
from deltaks.errors import InputError, NoGapError
from deltaks.mean_field.matrices import Matrices
from deltaks.problem import MeshCell, set_up
from deltaks.settings import Settings
from deltaks.terms.dispersion import Dispersion

PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def test_spinors_against_pyscf_integrals_and_their_edges_against_a_search(triclinic):
    triclinic.symbols[1] = "Pb"
    triclinic.calc = calculator = DeltaKS(kpts=(2, 2, 2), soc=True)
    gap, calculation = calculator.get_property("band_gap", triclinic), calculator.calculation
    names = {"Cs": "GTH-PBE-SOC-q9", "Pb": "GTH-PBE-SOC-q4", "I": "GTH-PBE-SOC-q7"}
    cell, point, spinor = deltaks.build_cell(triclinic, pseudo=names), [0.43, -0.31, 0.4], calculation.spinor
    matrices = Matrices(calculation, k := cell.get_abs_kpts(point))
    scalar, overlap = (
        np.kron(np.eye(2), matrices.of(t))
        for t in (calculation.solution.hamiltonian[0], spinor.system.overlap)
    )
    coupling = 0.5j * sum(map(np.kron, PAULI, get_pp_soc(cell, k)[0], strict=True))
    expected = eigh(scalar + coupling, overlap, eigvals_only=True)
    np.testing.assert_allclose(spinor.energies(point)[0, :50], expected[:50], atol=0.004 / Hartree)

    def edge(band, sign):
        start, options = np.array([0.48, 0.49, 0.51]), {"xatol": 1e-3, "fatol": 1e-6}
        found = minimize(
            lambda k: sign * spinor.energies(k)[0, band], start, (), "Nelder-Mead", options=options
        )
        return found.fun * Hartree

    assert gap == pytest.approx(edge(34, 1) + edge(33, -1), abs=1e-3)
    assert gap < bandgap(calculator)[0] - 0.005  # Rashba splitting moves the edges off the zone's corner
    dos = DOS(calculator, window=(-25, 0), npts=3000)
    assert np.trapezoid(dos.get_dos(), dos.get_energies()) == pytest.approx(34, abs=0.05)
    path = triclinic.cell.bandpath(npoints=20)
    energies = calculate_band_structure(triclinic, path).energies[0]
    assert calculator.calculation is calculation
    np.testing.assert_allclose(energies[:, :50], spinor.energies(path.kpts)[:, :50] * Hartree, atol=2e-3)


@pytest.mark.parametrize("method, functional", [("pbe", "pbe"), ("delta", "hse06"), ("hse06", "hse06")])
def test_dispersion_is_the_packages_with_the_methods_functional(triclinic, method, functional):
    damping = "d3" if method == "delta" else "d3bj"
    options = Settings(method, dispersion=damping.upper(), cutoff=800).options()
    kpoints = Settings(kpts=(4, 4, 4)).kpoints(triclinic)
    term = set_up(deltaks.build_cell(triclinic), kpoints, options).term(Dispersion)
    (energy := term.of(geometry := term.geometry.differentiable())).backward()
    lattice = geometry.lattice.detach()
    triclinic.calc = DFTD3(method=functional, damping=damping.replace("d3", "d3zero").replace("zerobj", "bj"))
    assert energy.item() * Hartree == pytest.approx(triclinic.get_potential_energy(), abs=1e-6)
    forces = -geometry.fractional.grad @ lattice.inverse().T * Hartree / Bohr
    np.testing.assert_allclose(forces, triclinic.get_forces(), atol=1e-6)
    stress = lattice.T @ geometry.lattice.grad * Hartree / triclinic.get_volume()
    np.testing.assert_allclose(stress, triclinic.get_stress(voigt=False), atol=1e-7)


def test_a_metals_forces_and_stress_are_those_of_its_free_energy():
    atoms = bulk("Pb") * (2, 1, 1)
    atoms.symbols[1] = "Bi"  # an odd number of electrons
    atoms.rattle(0.15, seed=1)
    atoms.calc = calculator = DeltaKS(method="pbe", kpts=(2, 3, 3), smearing=0.3)
    move, strain = np.random.default_rng(0).normal(size=(2, 3)) * 0.004, np.diag([1, -0.5, 2]) * 1e-3
    slope = (atoms.get_stress(voigt=False) * strain).sum() * atoms.get_volume()
    slope -= (atoms.get_forces() * move).sum()
    assert calculator.get_property("band_gap", atoms) == 0
    assert atoms.get_potential_energy() > atoms.get_potential_energy(force_consistent=True) + 0.01
    weights, level = calculator.get_k_point_weights(), calculator.get_fermi_level()
    assert sum(calculator.get_occupation_numbers(k).sum() for k in range(len(weights))) == pytest.approx(9)
    filled = 2 * weights[0] / (1 + np.exp((calculator.get_eigenvalues(0)[:9] - level) / 0.3))
    np.testing.assert_allclose(calculator.get_occupation_numbers(0)[:9], filled, atol=1e-8)
    energies = []
    for sign in 1, -1:
        moved = atoms.copy()
        moved.positions += sign * move
        moved.set_cell(moved.cell @ (np.eye(3) + sign * strain), scale_atoms=True)
        energies.append(calculator.get_property("free_energy", moved))
    assert (energies[0] - energies[1]) / 2 == pytest.approx(slope, rel=0.01, abs=2e-5)


def test_smearing_against_stock_pyscf():
    cell = gto.M(
        a=bulk("Al").cell[:],
        atom="Al 0 0 0",
        basis="gth-szv",
        pseudo="gth-pbe",
        ke_cutoff=30,
        spin=1,
        verbose=0,
    )
    kpts = cell.make_kpts([2, 2, 1])
    ours = deltaks.KRKS(cell, kpts, method="pbe").smearing(0.02, "fermi")
    ours.kernel()
    cell.spin = 0
    stock = cell.KRKS(kpts=kpts, xc="pbe").smearing(0.02, "fermi")
    stock.kernel(ours.make_rdm1())
    assert [ours.e_tot, ours.e_free] == pytest.approx([stock.e_tot, stock.e_free], abs=1e-4)
    np.testing.assert_allclose(ours.mo_occ, stock.mo_occ, atol=2e-3)
    with pytest.raises(InputError, match="fermi"):
        deltaks.KRKS(cell, kpts, method="pbe").smearing(0.02, "gauss").kernel()


def test_only_pbe_takes_a_metal(cubic):
    with pytest.raises(InputError, match="odd number"):
        DeltaKS(smearing=0.1, spinpol=False).get_potential_energy(cubic[:4])
    with pytest.raises(NoGapError):
        DeltaKS(smearing=0.2, kpts=(3, 3, 3), extrapolate=True).get_potential_energy(bulk("Pb"))
    with pytest.raises(NoGapError):  # spin is no way round that
        DeltaKS(kpts=(5, 5, 5), extrapolate=True).get_potential_energy(bulk("Na"))


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"soc": "no"}, "True or False"),
        ({"dispersion": "d4"}, "unknown dispersion"),
        ({"spinpol": "yes"}, "True, False or None"),
        ({"charge": "one"}, "must be a number"),
        ({"charge": 34}, "leaves no valence electron"),
        ({"smearing": -0.1}, "positive"),
        ({"reference_cell": [1, 2]}, "three lattice vectors"),
        ({"reference_cell": 3 * np.eye(3)}, "strained by"),
    ],
)
def test_bad_settings(cubic, parameters, message):
    with pytest.raises(InputError, match=message):
        DeltaKS(**parameters).get_potential_energy(cubic)


def test_a_reference_cell_holds_the_meshes(cubic):
    def meshes(scale, reference):
        atoms = cubic.copy()
        atoms.set_cell(cubic.cell * scale, scale_atoms=True)
        settings = Settings("pbe", reference_cell=reference)
        held = None if reference is None else MeshCell.of(reference / Bohr)
        found = set_up(deltaks.build_cell(atoms), settings.kpoints(atoms), settings.options(), held)
        return found.meshes.shape(), found.meshes.kpoints

    assert meshes(1.15, cubic.cell[:]) == meshes(1, None) != meshes(1.15, None)
