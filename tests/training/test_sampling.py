from itertools import islice

import numpy as np
import pytest
import spglib
from ase.neighborlist import neighbor_list
from hypothesis import given
from hypothesis import strategies as st

from deltaks.crystals.assembly import assemble
from deltaks.crystals.checks import check_structure
from deltaks.crystals.prototypes import NAMES, prototype
from deltaks.errors import InputError
from deltaks.training.sampling import FEWEST_OPERATIONS, disturbed, sample, symmetric

ELEMENTS = [["Cs"], ["Sn", "Pb"], ["Cl", "Br", "I"]]


def space_group(atoms):
    return spglib.get_symmetry_dataset(
        (atoms.cell, atoms.get_scaled_positions(), atoms.get_tags())
    ).international


@pytest.mark.parametrize(
    "name, group", [("tetragonal", "P4/mbm"), ("antiphase", "R-3c"), ("orthorhombic", "Pnma")]
)
def test_tilts_give_glazers_space_groups_and_keep_the_bonds(name, group):
    atoms = prototype(name, np.radians([10] * 3))
    assert space_group(atoms) == group
    first, distance = neighbor_list("id", atoms, 1.1)
    assert distance[atoms.get_tags()[first] == 1] == pytest.approx(np.ones(6 * len(atoms) // 5), abs=0.01)


@pytest.mark.parametrize("name", NAMES)
def test_prototypes_are_neutral_and_their_metals_have_octahedra(name):
    atoms = prototype(name)
    assert atoms.get_initial_charges().sum() == 0
    bonds = np.bincount(neighbor_list("i", atoms, 1.15), minlength=len(atoms))[atoms.get_tags() % 2 == 1]
    assert set(bonds) <= {{"tetrahalide": 4, "cotunnite": 7}.get(name, 6)}


@pytest.mark.parametrize(
    "name, group", [("delta", "Pnma"), ("dimer", "P6_3/mmc"), ("isolated", "R-3c"), ("double", "Fm-3m")]
)
def test_prototypes_have_their_space_groups(name, group):
    assert space_group(prototype(name)) == group


@given(st.integers(0, 2**31), st.sampled_from(["MA", "FA"]))
def test_molecules_stay_whole(seed, ion):
    cold = assemble(prototype("cubic"), [ion, "Pb", "I", "I", "I"], seed)
    rng = np.random.default_rng(seed)
    cold.wrap()
    for atoms in cold, disturbed(cold, rng), next(sample(rng, [[ion], ["Pb"], ["Cl"]], ["cubic"])):
        check_structure(atoms)
        assert len(neighbor_list("d", atoms, {("C", "N"): 1.7, ("C", "H"): 1.3, ("N", "H"): 1.3})) == 14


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


@given(st.integers(0, 2**31))
def test_a_symmetric_sample_is_disturbed_and_keeps_a_subgroup(seed):
    ideal = assemble(prototype("cubic"), ["Cs", "Pb", "I", "I", "I"])
    atoms = symmetric(ideal, np.random.default_rng(seed))
    check_structure(atoms)
    found = spglib.get_symmetry((atoms.cell, atoms.get_scaled_positions(), atoms.numbers), 1e-6)
    assert len(found["rotations"]) >= FEWEST_OPERATIONS and not np.allclose(atoms.cell, ideal.cell)
