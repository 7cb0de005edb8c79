"""The fixed corrections, against other codes' results that none of them was fitted to."""

import json
import shutil

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.io import read
from ase.units import GPa

import deltaks
from deltaks.calculators import DeltaKS
from deltaks.corrections import load_corrections
from deltaks.model.catalog import locate, shipped_elements
from deltaks.model.storage import load_model
from deltaks.settings import Settings
from deltaks.training.evaluation import evaluate
from deltaks.training.labelling import compute_label

KBAR = GPa / 10


@pytest.fixture
def recipes(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "data/references")


@pytest.mark.parametrize(
    ("name", "lattice", "pbe", "hse06"), [("AgCl", 5.549, 0.93, 2.43), ("NaI", 6.48, 3.63, 4.62)]
)
def test_gaps_against_borlidos_benchmark(name, lattice, pbe, hse06):
    atoms, calculator = bulk(name, "rocksalt", lattice), DeltaKS()
    gap = calculator.get_property("band_gap", atoms)
    assert gap - DeltaKS(method="pbe").get_property("band_gap", atoms) == pytest.approx(hse06 - pbe, abs=0.06)
    assert abs(gap - hse06) < calculator.get_property("band_gap_uncertainty", atoms) < 0.15


def test_a_new_label_has_core_exchange_and_the_model_still_matches_it():
    label = compute_label(bulk("AgCl", "rocksalt", 5.549), Settings("pbe", kpts=(9, 9, 9)))
    label.atoms.info["family"] = "rocksalt"
    assert label.provenance.corrections == 1 and label.hse06.gap == pytest.approx(2.43, abs=0.1)
    assert evaluate(load_model(), [label]).errors("delta")["gap"] < 0.04


@pytest.mark.usefixtures("recipes")
@pytest.mark.parametrize("name", ["double Cs Ag Br Bi", "cubic Cs Sn I", "cubic Na Sn Cl"])
def test_pbe_against_quantum_espresso(name):
    from comparison import difference, references

    found = difference(next(atoms for atoms in references("test") if atoms.info["name"] == name), True)
    assert np.abs(found.forces).mean() < 0.008 and np.abs(found.stress).mean() < 0.6 * KBAR
    assert abs(found.gaps[-1]) < 0.06  # at the zone's corner or centre, where the gap is


@pytest.mark.usefixtures("recipes")
def test_no_test_compound_was_fitted():
    from comparison import references
    from compounds import UNSEEN

    from deltaks.training.compounds import compound

    unseen = {compound(atoms) for atoms in references("test") if atoms.info["name"] in UNSEEN}
    assert unseen and unseen.isdisjoint(map(compound, references("train")))


@pytest.mark.usefixtures("recipes")
def test_the_recipe_gives_the_shipped_core_exchange():
    from core_exchange import from_all_electrons, from_uzh

    from deltaks.engine.basis.species import Species

    carbon = Species.from_cell(deltaks.build_cell(Atoms("C", cell=[9] * 3, pbc=True)), 0)
    mean = (from_all_electrons(carbon, 0) + from_uzh(carbon, 0)) / 2
    assert mean == pytest.approx(load_corrections().core_exchange["C"], abs=1e-3)


def test_against_vasp(structures):
    theirs = read(structures.parent / "reference" / "Cs2SnI6_HSE06.vasprun.xml.gz")
    calculator = DeltaKS()
    assert calculator.get_property("band_gap", theirs) == pytest.approx(0.616, abs=0.08)
    np.testing.assert_allclose(calculator.get_forces(theirs), theirs.get_forces(), atol=0.04)


def test_they_belong_to_the_shipped_models_basis():
    corrections, trained = load_corrections(), load_model().description
    assert corrections.fingerprints.items() >= trained.fingerprints.items()
    assert set(corrections.force_errors) == shipped_elements()


def test_a_named_basis_gets_none():
    """This basis is for nine-electron sodium, so its first functions are not the atom's either."""
    atoms = bulk("NaCl", "rocksalt", 5.6)
    cell = deltaks.build_cell(atoms, "gth-szv", {"Na": "gth-pbe-q1", "Cl": "gth-pbe"})
    cell.ke_cutoff = 70
    plain = deltaks.KRKS(cell.build(), method="pbe", corrections=False).kernel()
    assert deltaks.KRKS(cell, method="pbe").kernel() == pytest.approx(plain, abs=1e-9)
    assert plain == pytest.approx(-15.12043, abs=1e-4)  # stock PySCF 2.15


def test_a_model_stored_without_them_gives_what_it_gave(tmp_path):
    """The numbers are those of release 0.4.0, whose shipped model had the same weights."""
    folder = shutil.copytree(locate(None), tmp_path / "model")
    header = json.loads((folder / "model.json").read_text()) | {"format": 2}
    del header["corrections"], header["training"]["bonds"]
    (folder / "model.json").write_text(json.dumps(header))
    atoms = bulk("AgCl", "rocksalt", 5.55)
    atoms.positions[1] += 0.1
    atoms.calc = calculator = DeltaKS(model=folder, kpts=(4, 4, 4))
    assert atoms.get_potential_energy() == pytest.approx(-1408.2151, abs=1e-3)
    assert atoms.get_forces()[0, 0] == pytest.approx(0.1810, abs=5e-3)
    assert calculator.get_property("band_gap", atoms) == pytest.approx(1.7428, abs=1e-3)
    assert calculator.get_property("band_gap_uncertainty", atoms) == pytest.approx(0.02575, abs=1e-4)
    calculator.set(corrections=True)
    assert calculator.get_property("band_gap", atoms) > 1.7428 + 0.5


def test_force_constants_at_phonopys_step_are_those_of_a_finer_mesh():
    def column(**settings):
        sites = np.vstack([[0, 0, 0], [0.5] * 3, (1 - np.eye(3)[::-1]) / 2])
        atoms = Atoms("CsPbBr3", scaled_positions=sites, cell=[5.87] * 3, pbc=True)
        atoms.positions[2, 0] += 0.01
        return -DeltaKS(kpts=(3, 3, 3), **settings).get_forces(atoms)[:, 0] / 0.01

    default = column()
    assert abs(default.sum()) < 0.015
    np.testing.assert_allclose(default, column(cutoff=3000), atol=0.015)


@pytest.mark.parametrize("symbol, form, a, modulus", [("Cs", "bcc", 6.16, 2.0), ("Pb", "fcc", 5.04, 40.0)])
def test_metals_have_their_all_electron_lattice_constants(symbol, form, a, modulus):
    """PBE's values are those of Bosoni and others, Nat. Rev. Phys. 6, 45 (2024)."""
    stress = DeltaKS(method="pbe", smearing=0.1, kspacing=0.2).get_stress(bulk(symbol, form, a))
    assert abs(stress[0] / (3 * modulus * GPa)) < 0.025
