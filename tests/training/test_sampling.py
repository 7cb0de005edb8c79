from itertools import islice

import numpy as np
import pytest
import spglib
from ase.neighborlist import neighbor_list
from hypothesis import given, settings
from hypothesis import strategies as st
from pymatgen.core import Composition

from deltaks.crystals.assembly import assemble
from deltaks.crystals.checks import check_structure
from deltaks.crystals.prototypes import NAMES, prototype
from deltaks.errors import InputError
from deltaks.training.labels import label_key
from deltaks.training.sampling import FEWEST_OPERATIONS, disturbed, generate, sample, symmetric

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
    with pytest.raises(InputError, match="Ar"):
        next(sample(np.random.default_rng(0), [["Cs"], ["Ar"], ["I"]]))


@given(st.integers(0, 2**31))
def test_a_symmetric_sample_is_disturbed_and_keeps_a_subgroup(seed):
    ideal = assemble(prototype("cubic"), ["Cs", "Pb", "I", "I", "I"])
    atoms = symmetric(ideal, np.random.default_rng(seed))
    check_structure(atoms)
    found = spglib.get_symmetry((atoms.cell, atoms.get_scaled_positions(), atoms.numbers), 1e-6)
    assert len(found["rotations"]) >= FEWEST_OPERATIONS and not np.allclose(atoms.cell, ideal.cell)


@pytest.mark.parametrize(
    "sites, phases, key",
    [
        (ELEMENTS, [], "kcb51869bad2d6162"),
        (
            [["cs", "MA"], ["BA", "Ag", "Bi"], ["I", "Cl"]],
            ["Double", "delta", "sheet", "rocksalt"],
            "kc33d8fe4d4ec94ce",
        ),
    ],
)
def test_halides_are_the_cells_that_stored_labels_are_keyed_on(sites, phases, key):
    """The keys are those of version 0.5.0."""
    assert label_key(generate(np.random.default_rng(1), 8, [], sites, phases)[-1], None) == key


@given(st.integers(0, 2**31), st.sampled_from(["O", "S", "Se", "F"]), st.sampled_from(["", "rp1", "rp2"]))
def test_ceramics_are_neutral_and_dense(seed, anion, phase):
    states = {
        "K": 1,
        "Sr": 2,
        "La": 3,
        "Li": 1,
        "Mg": 2,
        "Sc": 3,
        "Si": 4,
        "O": -2,
        "S": -2,
        "Se": -2,
        "F": -1,
    }
    sites = ["K", "Sr", "La"], ["Li", "Mg", "Sc", "Si"], [anion]
    (atoms,) = generate(np.random.default_rng(seed), 1, [], sites, phase.split())
    check_structure(atoms)
    assert Composition(atoms.get_chemical_formula()).oxi_state_guesses({s: [q] for s, q in states.items()})
    low, high = {"O": (7.5, 19), "F": (9, 21), "S": (14, 33), "Se": (16, 38)}[anion]
    assert low < atoms.get_volume() / len(atoms) < high


def test_oxides_come_in_ferroelectric_phases_too():
    cells = generate(np.random.default_rng(0), 30, [], [["Ba"], ["Ti"], ["O"]], [])
    assert {atoms.info["family"] for atoms in cells} >= {"cubic", "P4mm", "Amm2", "R3m", "R3c"}
    assert {atoms.get_chemical_formula(empirical=True) for atoms in cells} == {"BaO3Ti"}


@settings(max_examples=10)
@given(st.integers(0, 2**31), st.sampled_from(["cubic", "orthorhombic", "R3c", "rp1"]))
def test_a_magnetic_order_survives_the_rattling(seed, phase):
    sites = ["K" if phase == "rp1" else "La"], ["Fe", "Zn" if phase == "rp1" else "Al"], ["F", "O"]
    (atoms,) = generate(np.random.default_rng(seed), 1, [], sites, [f"{phase}:g"])
    iron = atoms[atoms.symbols == "Fe"]
    moments, (first, second) = iron.get_initial_magnetic_moments(), neighbor_list("ij", iron, 4.7)
    assert moments.min() < -3 and moments.max() > 3 and (moments[first] * moments[second] < 0).all()


@pytest.mark.parametrize("spacer, carbons", [("BA", 4), ("pea", 8)])
def test_spacers_are_whole_and_part_the_slabs(spacer, carbons):
    for atoms in generate(np.random.default_rng(0), 2, [], [[spacer], ["Sn", "Pb"], ["I"]], ["rp1"]):
        check_structure(atoms)
        counts = atoms.symbols.formula.count()
        assert (counts["C"], counts["H"], counts["I"]) == tuple(n * counts["N"] for n in (carbons, 12, 2))
        assert set(np.bincount(neighbor_list("i", atoms, 1.35))[atoms.symbols == "H"]) == {1}


@pytest.mark.parametrize(
    "sites, phase, cause",
    [
        ("Sr Ti O", "cubic:G", "has none"),
        ("La Fe O", "cubic:Z", "unknown magnetic order"),
        ("La Fe N", "cubic", "the anions are"),
        ("K Ti O", "cubic", "cannot have the charges"),
        ("BA Pb I", "cubic", "fit only"),
    ],
)
def test_what_cannot_be_generated(sites, phase, cause):
    with pytest.raises(InputError, match=cause):
        generate(np.random.default_rng(0), 1, [], [[ion] for ion in sites.split()], [phase])
