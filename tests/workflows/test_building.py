import json

import ase.io
import numpy as np
import pytest
import spglib
from ase.formula import Formula
from ase.neighborlist import neighbor_list
from hypothesis import given, settings
from hypothesis import strategies as st
from pymatgen.analysis.structure_matcher import StructureMatcher
from pymatgen.io.ase import AseAtomsAdaptor

from deltaks.workflows import build, orderings

REFINED = """data_alloy
_chemical_formula_sum 'Br Cs I2 Pb'
_cell_length_a 6.15
_cell_length_b 6.15
_cell_length_c 6.15
_cell_angle_alpha 90
_cell_angle_beta 90
_cell_angle_gamma 90
_symmetry_space_group_name_H-M 'P m -3 m'
loop_
_atom_site_label
_atom_site_type_symbol
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
_atom_site_occupancy
Cs1 Cs 0.5 0.5 0.5 0.99(1)
Pb1 Pb 0 0 0 1
I1 I 0.5 0 0 0.667(5)
Br1 Br 0.5 0 0 0.333(5)
"""


@pytest.mark.parametrize(
    "formula, phase, group",
    [
        ("CsPbI3", "cubic", 221),
        ("CsSnBr3", "tetragonal", 127),
        ("CsPbI3", "orthorhombic", 62),
        ("RbGeCl3", "rhombohedral", 167),
        ("CsPbI3", "delta", 62),
        ("Cs2AgBiBr6", "cubic", 225),
        ("Cs2AgBiBr6", "tetragonal", 87),
        ("Cs2NaInCl6", "tilted", 14),
        ("Cs2SnI6", "cubic", 225),
    ],
)
def test_space_groups(formula, phase, group):
    atoms = build(formula, phase)
    assert atoms.symbols.formula.reduce()[0] == Formula(formula)
    assert (
        spglib.get_symmetry_dataset((atoms.cell, atoms.get_scaled_positions(), atoms.numbers)).number == group
    )


@settings(max_examples=6)
@given(st.integers(0, 8), st.sampled_from(["cubic", "orthorhombic"]), st.integers(0, 99))
def test_molecules_are_whole(methyl, phase, seed):
    cations = "".join(f"{ion}{n / 8}" for ion, n in (("MA", methyl), ("FA", 8 - methyl)) if n)
    atoms = build(f"{cations}PbI3", phase, seed=seed)
    bonds, cells = (
        np.bincount(neighbor_list("i", atoms, 1.56), minlength=len(atoms)),
        atoms.symbols.count("Pb"),
    )
    assert set(bonds[atoms.symbols == "H"]) == {1}
    assert (bonds[atoms.symbols == "C"] == 4).sum() == methyl * cells / 8 and atoms.symbols.count(
        "C"
    ) == cells


def test_orderings_differ_and_are_closer_to_random_than_chance():
    cells = orderings("CsPb(I0.5Br0.5)3", 3)
    assert (
        len(StructureMatcher(stol=0.05).group_structures(list(map(AseAtomsAdaptor.get_structure, cells))))
        == 3
    )
    for atoms in cells:
        halides = atoms[atoms.symbols.search("IBr")]
        first, second = neighbor_list("ij", halides, 5.2)
        assert len(halides) == 24 and (halides.numbers[first] == halides.numbers[second]).mean() == 0.5
    assert len(orderings("CsPbI2Br", 5, supercell=(1, 1, 1))) == 1


@pytest.mark.parametrize("bromine", ["0.5 0 0 0.333(5)", "0.5 0.04 0 0.0833"])
def test_a_refined_cif_is_refused_by_scf_and_ordered_by_build(run, tmp_path, bromine):
    (file := tmp_path / "alloy.cif").write_text(REFINED.replace("0.5 0 0 0.333(5)", bromine))
    assert "deltaks build" in run("scf", file)[0]
    assert "would replace" in run("build", file, "-o", file)[0]
    found = json.loads(run("build", file, "-o", tmp_path / "POSCAR", "--orderings", 2, "--json")[1])
    assert len(found["files"]) == 2
    for atoms in map(ase.io.read, found["files"]):
        assert atoms.get_chemical_formula() == "Br8Cs8I16Pb8" and atoms.cell.lengths() == pytest.approx(12.3)
        assert atoms.get_all_distances(True)[np.triu_indices(40, 1)].min() == pytest.approx(3.075)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["LaWN3"], "only compounds of"),
        (["Na2TiO4"], "not a neutral"),
        (["BAPbI3"], "two to a slab"),
        (["BA3Bi2I9"], "two to a slab"),
        (["Sr2TiO4", "--phase", "R3c"], "has no phase R3c"),
        (["BaTiO3", "--phase", "P4mm", "--tilt", 5], "needs --phase"),
        (["NBT", "--supercell", 1, 1, 1], "1 sites cannot hold"),
        (["Na0.5Bi0.5TiO3", "--supercell", 5, 5, 3], "a charged one"),
        (["KMnF3", "--magnetic", "G"], "cannot hold the magnetic moments"),
        (["KMnF3", "--magnetic", "E"], "unknown magnetic order"),
        (["KMnF3", "--magnetic", "ferri"], "two magnetic elements"),
        (["SrTiO3", "--magnetic", "G"], "has none"),
        (["Sr2NiWO6", "--magnetic", "G"], "parallel"),
        (["KFeCl3", "--phase", "delta", "--magnetic", "G"], "frustrated"),
        (["CsPbI4"], "neither a file nor"),
        (["CsBiI3"], "not a neutral"),
        (["GAPbI3"], "no bond length"),
        (["missing.cif"], "no such file"),
        (["CsPbI3", "--phase", "round"], "unknown phase"),
        (["CsPbI3", "--tilt", 5], "needs --phase"),
        (["CsPbI3", "--supercell", 90, 90, 90], "at most 2000"),
        (["CsPbI2.5Br0.5", "--supercell", 1, 1, 1], "3 sites cannot hold"),
    ],
)
def test_what_cannot_be_built(run, tmp_path, arguments, cause):
    assert cause in run("build", *arguments, "-o", tmp_path / "a.cif")[0] and not any(tmp_path.iterdir())
