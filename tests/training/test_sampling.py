from itertools import islice

import numpy as np
import pytest
import spglib
from ase.neighborlist import neighbor_list
from hypothesis import given
from hypothesis import strategies as st

from deltaks.errors import InputError
from deltaks.structures import check_structure
from deltaks.training.sampling import PHASES, delta_phase, perovskite, sample

ELEMENTS = [["Cs"], ["Sn", "Pb"], ["Cl", "Br", "I"]]


def space_group(atoms):
    return spglib.get_symmetry_dataset(
        (atoms.cell, atoms.get_scaled_positions(), atoms.get_tags())
    ).international


@pytest.mark.parametrize(
    "name, group", [("tetragonal", "P4/mbm"), ("antiphase", "R-3c"), ("orthorhombic", "Pnma")]
)
def test_tilts_give_glazers_space_groups_and_keep_the_bonds(name, group):
    atoms = perovskite(PHASES[name], np.radians([10 * (kind != "0") for kind in PHASES[name].tilts]))
    assert space_group(atoms) == group
    first, distance = neighbor_list("id", atoms, 1.1)
    assert distance[atoms.get_tags()[first] == 1] == pytest.approx(np.ones(6 * len(atoms) // 5), abs=0.01)


def test_the_delta_phase_has_octahedra():
    atoms = delta_phase()
    assert space_group(atoms) == "Pnma"
    assert np.bincount(neighbor_list("i", atoms, 1.15))[atoms.get_tags() == 1].tolist() == [6] * 4


@given(st.integers(0, 2**31))
def test_samples_are_valid_stoichiometric_and_repeatable(seed):
    atoms, again = (next(sample(np.random.default_rng(seed), ELEMENTS)) for _ in range(2))
    check_structure(atoms)
    assert atoms == again
    assert [sum(s in site for s in atoms.symbols) * 5 / len(atoms) for site in ELEMENTS] == [1, 1, 3]
    assert 28 < atoms.get_volume() / len(atoms) < 62


def test_some_samples_are_alloys():
    kinds = [len(set(atoms.symbols)) for atoms in islice(sample(np.random.default_rng(0), ELEMENTS), 30)]
    assert min(kinds) == 3 and max(kinds) >= 5


def test_an_element_without_a_bond_length_is_named():
    with pytest.raises(InputError, match="Ti"):
        next(sample(np.random.default_rng(0), [["Cs"], ["Ti"], ["I"]]))
