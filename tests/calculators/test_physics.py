import json

import numpy as np
import pytest
from ase.build import make_supercell
from ase.dft.bandgap import bandgap
from ase.units import GPa

from deltaks.calculators import DeltaKS
from deltaks.crystals.assembly import assemble
from deltaks.crystals.prototypes import prototype
from deltaks.terms.density import DensityFunctionals

KBAR = GPa / 10


@pytest.mark.parametrize("method", ["pbe", "delta", "hse06"])
def test_forces_and_stress_against_finite_differences(triclinic, method):
    calculator = triclinic.calc = DeltaKS(method=method, kpts=(3, 3, 4))
    forces, stress = triclinic.get_forces(), triclinic.get_stress(voigt=False)
    rng = np.random.default_rng(0)
    direction, strain = rng.normal(size=forces.shape), rng.normal(size=(3, 3))
    direction, strain = (
        direction / np.linalg.norm(direction),
        (strain + strain.T) / np.linalg.norm(strain + strain.T),
    )

    def energy(move, stretch):
        atoms = triclinic.copy()
        atoms.positions += move * direction
        atoms.set_cell(atoms.cell @ (np.eye(3) + stretch * strain), scale_atoms=True)
        return calculator.get_potential_energy(atoms)

    assert (energy(-0.02, 0) - energy(0.02, 0)) / 0.04 == pytest.approx((forces * direction).sum(), abs=1e-3)
    slope = (energy(0, 0.003) - energy(0, -0.003)) / 0.006 / triclinic.get_volume()
    assert slope == pytest.approx((stress * strain).sum(), abs=0.05 * KBAR)


def rotated(atoms):
    atoms.rotate(37, (1, 2, 3), rotate_cell=True)
    return atoms


def translated(atoms):
    atoms.translate([0.31, -7.77, 2.13])
    return atoms


def unwrapped(atoms):
    atoms.positions += np.random.default_rng(0).integers(-3, 4, (5, 3)) @ atoms.cell
    return atoms


def skewed(atoms):
    atoms.set_cell(np.array([[1, 0, 0], [3, 1, 0], [-2, 5, 1]]) @ atoms.cell)
    return atoms


def mirrored(atoms):
    atoms.set_cell(atoms.cell[[1, 0, 2]])
    return atoms


@pytest.mark.parametrize(
    "change",
    [rotated, translated, unwrapped, skewed, mirrored, lambda a: a[[3, 0, 4, 2, 1]], lambda a: a * (1, 2, 1)],
)
def test_the_same_crystal_gives_the_same_numbers(triclinic, change):
    def solve(atoms):
        calculator = DeltaKS(kpts=(2, 10 // len(atoms), 2))
        return calculator.get_property("band_gap", atoms), calculator.get_potential_energy(atoms) / len(atoms)

    (gap, energy), (new_gap, new_energy) = solve(triclinic), solve(change(triclinic.copy()))
    assert new_gap == pytest.approx(gap, abs=2e-3)
    assert new_energy == pytest.approx(energy, abs=2e-4)


@pytest.mark.parametrize("cell", ["polar", "glide"])
def test_symmetry_saves_k_points_and_changes_nothing(cubic, cell):
    if cell == "polar":
        cubic.positions[1] += 0.15
    else:
        cubic = make_supercell(cubic, [[1, -1, 0], [1, 1, 0], [0, 0, 1]])
        cell = np.rint(cubic.positions / 3.145).astype(int)
        sign = (-1.0) ** (cell // 2).sum(1) * (cubic.symbols == "I")
        cubic.positions += 0.4 * sign[:, None] * np.cross([0, 0, 1], cell % 2)
    used, unused = (DeltaKS(kpts=(3, 3, 3), symmetry=symmetry) for symmetry in (True, False))
    np.testing.assert_allclose(used.get_forces(cubic), unused.get_forces(cubic), atol=2e-3)
    np.testing.assert_allclose(used.get_stress(cubic), unused.get_stress(cubic), atol=0.02 * KBAR)
    assert used.get_potential_energy(cubic) == pytest.approx(unused.get_potential_energy(cubic), abs=1e-4)
    assert len(used.get_ibz_k_points()) < len(unused.get_ibz_k_points())
    assert np.abs(used.get_forces(cubic)).max() > 0.02


def test_default_pbe_against_gpaw(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "benchmarks")
    from cells import MAIN, kmesh, rattled

    references, force_errors = json.loads((root / "benchmarks/results/gpaw.json").read_text()), []
    for name in MAIN:
        atoms, reference = rattled(name, 1), references[f"{name}/1"]
        atoms.calc = calculator = DeltaKS(method="pbe", kpts=kmesh(name))
        force_errors.append(np.abs(atoms.get_forces() - reference["forces"]).mean())
        assert bandgap(calculator)[0] == pytest.approx(reference["gap"], abs=0.05), name
    assert np.mean(force_errors) < 0.02, force_errors


@pytest.mark.parametrize(("method", "name"), [("pbe", "hexagonal"), ("hse06", "cubic")])
def test_the_irreducible_blocks_of_a_mesh_give_what_the_whole_mesh_does(method, name):
    """A screw axis, and a threefold one. The atoms are off their rest, so that there are forces."""
    template = prototype(name)
    atoms = assemble(template, [("Cs", "Pb", "I")[tag] for tag in template.get_tags()])
    atoms.positions[1] += 0.12 * (name == "cubic")
    found = [DeltaKS(method=method, kpts=(2, 2, 2), symmetry=symmetry) for symmetry in (True, False)]
    for quantity, tolerance in ("energy", 5e-4), ("forces", 1e-3), ("stress", 2e-5):
        reduced, whole = (calculator.get_property(quantity, atoms) for calculator in found)
        assert reduced == pytest.approx(whole, abs=tolerance)
    level = found[0].calculation.term(DensityFunctionals).collocation.levels[0]
    assert 2 * len(level.blocks) < len(level.grid.centres) and abs(found[1].get_forces()).max() > 0.02


def test_a_supercell_whose_operations_make_no_group_keeps_its_whole_mesh(cubic):
    cubic.positions += cubic.cell[0] / 4
    small, large = (
        DeltaKS(method="pbe", kpts=(2 // n, 2, 2), cutoff=1500).get_potential_energy(cubic * (n, 1, 1)) / n
        for n in (1, 2)
    )
    assert small == pytest.approx(large, abs=2e-3)
