"""`relax` on stiff and magnetic cells, with a pair potential in place of the SCF."""

from types import SimpleNamespace

import ase.io
import numpy as np
import pytest
import spglib
from ase.calculators.calculator import Calculator
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from scipy.special import erfc

from deltaks.calculators import DeltaKS
from deltaks.crystals.neighbours import neighbours
from deltaks.errors import InputError, UnfinishedError
from deltaks.workflows import build, relax
from deltaks.workflows.properties import relaxation

# A charge; then, with oxygen, a Morse well's depth, stiffness and place, and a hard core. In eV and Å.
IONS = {
    "O": (-1.2, 0.042395, 1.379316, 3.618701, 22),
    "Ca": (1.2, 0.030211, 2.241334, 2.923245, 5),
    "Sr": (1.2, 0.019623, 1.886, 3.32833, 3),
    "Nd": (1.8, 0.01458, 1.8251, 3.398717, 3),
    "Fe": (1.8, 0.418981, 1.620376, 2.382183, 2),
    "Ti": (2.4, 0.024235, 2.254703, 2.708943, 1),
}
REACH = 8.0


class RigidIons(Calculator):
    """Screened charges and Morse wells. Exchange pulls opposed moments together."""

    implemented_properties = ["energy", "free_energy", "forces", "stress", "magmom", "magmoms"]

    def __init__(self, **parameters):
        super().__init__(**parameters)
        self.calculation = SimpleNamespace(options=DeltaKS(method="pbe").settings.options())

    def calculate(self, atoms=None, properties=None, system_changes=()):
        super().calculate(atoms)
        first, second, _, vectors = neighbours(atoms, REACH)
        table, oxygen = np.array([IONS[symbol] for symbol in atoms.symbols]), atoms.symbols == "O"
        depth, stiffness, place, core = table[np.where(oxygen[first], second, first), 1:].T
        distances, moments = np.linalg.norm(vectors, axis=1), atoms.get_initial_magnetic_moments()

        def pairs(r):
            decay = np.exp(-stiffness * (r - place))
            short = (oxygen[first] | oxygen[second]) * (depth * decay * (decay - 2) + core / r**12)
            coulomb = 14.4 * table[first, 0] * table[second, 0] * erfc(0.3 * r) / r
            exchange = moments[first] * moments[second] * np.exp(-1.5 * r)
            return (short + coulomb + exchange) * (1 - (r / REACH) ** 10) ** 2

        pulls = (
            (pairs(distances + 1e-5) - pairs(distances - 1e-5))[:, None] / 2e-5 * vectors / distances[:, None]
        )
        forces, energy = np.zeros((len(atoms), 3)), pairs(distances).sum() / 2
        np.add.at(forces, first, pulls)
        stress = (pulls.T @ vectors / 2 / atoms.get_volume()).flat[[0, 4, 8, 5, 2, 1]]
        self.results = {"energy": energy, "free_energy": energy, "forces": forces, "stress": stress}
        self.results |= {"magmom": moments.sum(), "magmoms": 0.8 * moments}


@pytest.fixture(autouse=True)
def rigid_ions(monkeypatch):
    monkeypatch.setattr(relaxation, "DeltaKS", RigidIons)
    monkeypatch.setattr(relaxation, "gaps", lambda calculation: {})


@pytest.mark.parametrize("formula, phase", [("CaTiO3", "Pnma"), ("Sr2TiO4", None)])
def test_an_oxide_takes_half_the_steps_of_ases_bfgs(formula, phase):
    (atoms := build(formula, phase)).rattle(0.03, seed=1)
    found = relax(atoms, cell=True, method="pbe")
    atoms.calc = RigidIons()
    (theirs := BFGS(FrechetCellFilter(atoms), logfile=None)).run(0.01)
    assert 2 * found.summary["steps"] <= theirs.nsteps
    assert found.summary["energy"] == pytest.approx(atoms.get_potential_energy(), abs=2e-3)
    assert "magmoms" not in found.summary


def test_held_symmetry_is_that_of_the_magnetic_order():
    striped = build("NdFeO3", supercell=(2, 2, 1))
    rows = np.rint(2 * striped.get_scaled_positions()[:, 0])
    striped.set_initial_magnetic_moments(5 * (-1) ** rows * (striped.symbols == "Fe"))
    a, b, c = relax(striped, cell=True, keep_symmetry=True, method="pbe").atoms.cell.lengths()
    assert a < b - 0.02 and b == pytest.approx(2 * c, abs=2e-3)

    # Operations that reverse all moments are held too.
    (tilted := build("NdFeO3", "Pnma", magnetic="G")).rattle(0.001)
    atoms = relax(tilted, cell=True, keep_symmetry=True, method="pbe").atoms
    assert (
        spglib.get_symmetry_dataset((atoms.cell, atoms.get_scaled_positions(), atoms.numbers), 1e-6).number
        == 62
    )


def test_moments_and_charges_survive_resumption_and_files(tmp_path):
    atoms, path = build("NdFeO3", "Pnma", magnetic="C"), tmp_path / "a.traj"
    atoms.set_initial_charges(np.eye(len(atoms))[0])
    options = {"cell": True, "keep_symmetry": True, "method": "pbe"}
    with pytest.raises(UnfinishedError):
        relax(atoms, steps=2, trajectory=path, **options)
    other = atoms.copy()
    other.set_initial_magnetic_moments(np.abs(atoms.get_initial_magnetic_moments()))
    with pytest.raises(InputError, match="another structure"):
        relax(other, trajectory=path, **options)
    resumed = relax(atoms, trajectory=path, **options)
    np.testing.assert_allclose(resumed.atoms.positions, relax(atoms, **options).atoms.positions, atol=1e-8)

    resumed.write(tmp_path / "relaxed")
    moments = atoms.get_initial_magnetic_moments()
    for frame in *ase.io.read(path, ":"), ase.io.read(tmp_path / "relaxed.extxyz"):
        np.testing.assert_allclose(frame.get_initial_magnetic_moments(), moments)
        np.testing.assert_allclose(frame.get_magnetic_moments(), 0.8 * moments)
        assert frame.get_initial_charges().sum() == 1
    assert not (tmp_path / "relaxed.cif").exists() and resumed.summary["magmom"] == 0
