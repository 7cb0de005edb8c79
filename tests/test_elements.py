"""The default basis, potentials and corrections beyond the halides."""

import json
import shutil

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.units import GPa

import deltaks
from deltaks import defaults
from deltaks.calculators import DeltaKS
from deltaks.corrections import load_corrections
from deltaks.engine.basis.species import Species
from deltaks.errors import InputError, NoGapError
from deltaks.model.catalog import locate
from deltaks.problem import set_up
from deltaks.settings import Settings
from deltaks.terms.spin_orbit import relativistic


@pytest.fixture
def recipes(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "data/references")


def test_every_element_has_all_that_it_needs():
    corrections = load_corrections()
    assert len(defaults.CUTOFFS) == 61 and len(corrections.pairs) == 61 * 62 // 2
    for symbol in defaults.CUTOFFS:
        species = Species.from_cell(
            deltaks.build_cell(Atoms(symbol, cell=[9] * 3, pbc=True), defaults.BASIS), 0
        )
        assert (
            defaults.has_default_basis(species)
            and corrections.covers(species)
            and symbol in corrections.sites
        )
        assert corrections.corrected(species, 0.25).charge == relativistic(species).charge


def test_another_element_is_refused_unless_a_basis_is_named():
    atoms = bulk("BP", "zincblende", 4.54)
    with pytest.raises(InputError, match="no checked default basis for B"):
        DeltaKS(method="pbe").get_potential_energy(atoms)
    assert deltaks.build_cell(atoms, "gth-dzvp-molopt-sr").nelectron == 8


def test_a_model_stored_with_the_former_fallback_keeps_it(tmp_path):
    """The fingerprints are those that release 0.4.0 gave these elements by default."""
    former = {"Mg": "1fc6fb3d8b38", "O": "02b3493abd7c", "B": "d3cb7f92ed82"}
    folder = shutil.copytree(locate(None), tmp_path / "model")
    header = json.loads((folder / "model.json").read_text())
    header["elements"] = [
        dict(zip(["K", "Rb", "Na"], former, strict=True)).get(s, s) for s in header["elements"]
    ]
    header["fingerprints"] |= former
    (folder / "model.json").write_text(json.dumps(header))
    atoms, settings = (
        Atoms("MgOBCl", np.outer(range(4), [2, 0, 0]), cell=[9] * 3, pbc=True),
        Settings(model=folder),
    )
    cell = settings.cell(atoms, settings.options())
    assert {s: Species.from_cell(cell, n).fingerprint for n, s in enumerate(atoms.symbols)} == former | {
        "Cl": header["fingerprints"]["Cl"]
    }


@pytest.mark.usefixtures("recipes")
@pytest.mark.parametrize("name", ["SrTiO3", "BaZrS3"])
def test_pbe_against_quantum_espresso(name):
    from comparison import difference, references

    found = difference(next(atoms for atoms in references("wider-test") if str(atoms.symbols) == name), True)
    assert np.abs(found.forces).mean() < 0.025 and np.abs(found.gaps).max() < 0.06
    assert abs(found.stress[:3].mean()) < 0.5 * GPa


@pytest.mark.usefixtures("recipes")
def test_no_test_compound_was_fitted():
    from comparison import references

    from deltaks.training.compounds import compound

    unseen = set(map(compound, references("wider-test")))
    assert len(unseen) == 16 and unseen.isdisjoint(map(compound, references("wider")))


def test_magnesium_oxide_has_its_all_electron_lattice_constant():
    """PBE's volume and bulk modulus are those of Bosoni and others, Nat. Rev. Phys. 6, 45 (2024)."""
    stress = DeltaKS(method="pbe").get_stress(bulk("MgO", "rocksalt", (8 * 9.625) ** (1 / 3)))
    assert abs(stress[0] / (3 * 149 * GPa)) < 0.005


def test_a_metallic_salt_is_smeared_unless_that_is_turned_off():
    atoms = bulk("TeS", "rocksalt", 5.4)
    assert DeltaKS(method="pbe", kpts=(3, 3, 3)).get_property("band_gap", atoms) == 0
    with pytest.raises(NoGapError):
        DeltaKS(method="pbe", kpts=(3, 3, 3), smearing=0).get_property("band_gap", atoms)


def test_transforms_hold_only_each_atoms_own_functions():
    atoms = Atoms("BaCl2", [[0, 0, 0], [3, 0, 0], [0, 3, 0]], cell=[16] * 3, pbc=True)
    options = Settings("pbe", cutoff=2200).options()
    system = set_up(deltaks.build_cell(atoms), np.zeros((1, 3)), options).system
    grouped = system.bloch.group(system.overlap)
    assert len(grouped) == (26 + 13 + 13) ** 2 and system.bloch.ungroup(grouped).equal(system.overlap)
