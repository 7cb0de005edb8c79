"""Oxides, fluorides and chalcogenides; ferroelectric, layered and magnetic cells."""

import gzip
import json
import re

import ase.io
import numpy as np
import pytest
import spglib
from ase import Atoms
from ase.formula import Formula
from ase.neighborlist import neighbor_list
from hypothesis import given, settings
from hypothesis import strategies as st

from deltaks.crystals.neighbours import neighbours
from deltaks.io.structures import read_structure, read_xyz_frame, xyz_frames
from deltaks.workflows import build


def symmetry(atoms, tolerance=1e-4):
    """The space group, and the lattice constants of its standard cell."""
    found = spglib.get_symmetry_dataset((atoms.cell, atoms.get_scaled_positions(), atoms.numbers), tolerance)
    return found.international, np.linalg.norm(found.std_lattice, axis=1)


@pytest.mark.parametrize(
    "formula, phase, group, measured",
    [
        ("SrTiO3", None, "Pm-3m", [3.905] * 3),
        ("KMnF3", None, "Pm-3m", [4.19] * 3),
        ("BaTiO3", "P4mm", "P4mm", [3.99, 3.99, 4.04]),
        ("BaTiO3", "amm2", "Amm2", [3.99, 5.67, 5.69]),
        ("BaTiO3", "R3m", "R3m", [5.65, 5.65, 6.95]),
        ("PbTiO3", "P4mm", "P4mm", [3.90, 3.90, 4.15]),
        ("BiFeO3", "R3c", "R3c", [5.58, 5.58, 13.87]),
        ("CsGeI3", "R3m", "R3m", [8.36, 8.36, 10.6]),
        ("LaAlO3", "R-3c", "R-3c", [5.36, 5.36, 13.11]),
        ("LaFeO3", "Pnma", "Pnma", [5.57, 7.85, 5.55]),
        ("BaZrS3", "Pnma", "Pnma", [7.06, 9.98, 7.03]),
        ("SrZrSe3", "delta", "Pnma", [8.85, 3.99, 14.4]),
        ("Ba2MgWO6", None, "Fm-3m", [8.10] * 3),
        ("Sr2FeMoO6", "tetragonal", "I4/m", None),
        ("La2FeCrO6", "tilted", "P2_1/c", None),
        ("Ba2ScNbO6", "P4mm", "I4mm", None),
        ("Ba2ScNbO6", "Amm2", "Imm2", None),
        ("Ca2MnO4", "tilted", "P2_1/c", None),
        ("K2SiF6", None, "Fm-3m", [8.13] * 3),
        ("Rb3Sb2Br9", None, "P-3m1", [7.66, 7.66, 9.55]),
        ("Cs3Sb2I9", "layered", "P-3m1", [8.42, 8.42, 10.39]),
        ("Cs3Sb2I9", None, "P6_3/mmc", [8.35, 8.35, 20.94]),
        ("Cs3Cr2Cl9", None, "P6_3/mmc", [7.22, 7.22, 17.93]),
        ("Sr2TiO4", None, "I4/mmm", [3.88, 3.88, 12.60]),
        ("Sr4Ti3O10", None, "I4/mmm", [3.90, 3.90, 28.1]),
        ("K2NiF4", None, "I4/mmm", [4.01, 4.01, 13.08]),
        ("Ca3Ti2O7", "tilted", "Cmc2_1", [19.52, 5.42, 5.42]),
        ("Cs2PbI2Cl2", None, "I4/mmm", [5.64, 5.64, 18.88]),
    ],
)
def test_space_groups_and_measured_lattice_constants(formula, phase, group, measured):
    atoms = build(formula, phase)
    found, lengths = symmetry(atoms)
    assert found == group and atoms.symbols.formula.reduce()[0] == Formula(formula).reduce()[0]
    if measured:
        np.testing.assert_allclose(lengths, measured, rtol=0.04)


def test_stable_cells_of_the_materials_project(root):
    if not (path := root.parent / "shared/data/screening/mp_structures.extxyz.gz").exists():
        pytest.skip("the published structures are not here")
    wanted, errors = r"formula=(K|Rb|Ca|Sr|Ba|La|Y)(Mg|Zn|Ti|Zr|Hf|Al|Sc|Cr|Fe)(O|F|S)3 ", []
    for first, lines in xyz_frames(gzip.decompress(path.read_bytes()).decode()):
        if re.search(wanted, lines[1]) and re.search("space_group=(Pnma|Pm-3m) in_icsd=T", lines[1]):
            known = read_xyz_frame(first, lines)
            if known.info["e_above_hull_ev_per_atom"] < 0.01:
                group, lengths = symmetry(known, 0.02)
                if lengths.max() < 1.5 * lengths.min():  # the others are no perovskites
                    errors.append(symmetry(build(known.info["formula"], group))[1] / lengths - 1)
    assert len(errors) > 15 and np.abs(errors).mean() < 0.015 and np.abs(errors).max() < 0.04


def test_alloys_keep_each_ion_on_its_site_and_stay_neutral():
    states = {"K": 1, "Na": 1, "Nb": 5, "Bi": 3, "Ba": 2, "Ti": 4, "Pb": 2, "Mg": 2, "O": -2}
    for formula, metals in ("K0.5Na0.5NbO3", "Nb"), ("NBT-6BT", "Ti"), ("PbMg1/3Nb2/3O3", "MgNb"):
        atoms = build(formula)
        bonds = np.bincount(neighbours(atoms, 2.3)[0], minlength=len(atoms))
        assert np.flatnonzero(bonds == 6).tolist() == atoms.symbols.search(metals).tolist()
        assert sum(states[symbol] for symbol in atoms.symbols) == 0


@pytest.mark.parametrize(
    "formula, spacing, area",
    [
        ("BA2PbI4", 13.8, 38.6),
        ("(C4H9NH3)2PbBr4", 13.8, 34.2),
        ("(BA)2(MA)Pb2I7", 19.7, 39.6),
        ("PEA2PbI4", 16.4, 38.2),
        ("PEA2SnI4", 16.3, 37.5),
    ],
)
def test_spacers_pack_at_the_measured_spacing(formula, spacing, area):
    atoms = build(formula)
    assert atoms.cell[2, 2] == pytest.approx(spacing, rel=0.04)
    assert np.sqrt(atoms.cell.area(2) / 2 / area) == pytest.approx(1, abs=0.03)


@settings(max_examples=4)
@given(st.sampled_from(["BA", "PEA"]), st.sampled_from(["Br", "I"]), st.integers(0, 99))
def test_spacers_are_whole_apart_and_bonded_to_the_halides(spacer, halide, seed):
    atoms = build(f"{spacer}2Pb{halide}4", seed=seed)
    bonds = np.bincount(neighbours(atoms, 1.6)[0], minlength=len(atoms))
    carbons = [4] * 16 if spacer == "BA" else [3] * 24 + [4] * 8
    assert sorted(bonds[atoms.symbols == "C"]) == carbons
    assert set(bonds[atoms.symbols == "H"]) == {1} and set(bonds[atoms.symbols == "N"]) == {4}
    assert not len(neighbor_list("d", atoms, {("C", halide): 3.2, ("H", halide): 2.0, ("N", halide): 3.0}))
    assert set(neighbor_list("i", atoms, {("N", halide): 3.8})) >= set(atoms.symbols.search("N"))


def opposed_neighbours(atoms, reach):
    """How many magnetic atoms within reach are opposed to each: in the xy plane, and off it."""
    magnets = atoms[atoms.get_initial_magnetic_moments() != 0]
    moments, (first, second, _, vectors) = magnets.get_initial_magnetic_moments(), neighbours(magnets, reach)
    opposed, upright = moments[first] * moments[second] < 0, np.abs(vectors[:, 2]) > 2
    counts = [np.bincount(first, opposed & kind).astype(int).tolist() for kind in (~upright, upright)]
    return set(zip(*counts, strict=True))


@given(
    st.sampled_from(["ferro", "A", "C", "G"]),
    st.sampled_from(["cubic", "tetragonal", "Pnma", "R-3c", "P4mm", "Amm2", "R3c"]),
    st.sampled_from(["LaFeO3", "BiFeO3", "KMnF3"]),
    st.tuples(*[st.integers(1, 2)] * 3),
)
def test_orders_oppose_the_right_neighbours_in_the_smallest_cell(order, phase, formula, supercell):
    plain, atoms = (build(formula, phase, supercell, magnetic=own) for own in (None, order))
    assert opposed_neighbours(atoms, 4.7) == {{"ferro": (0, 0), "A": (0, 2), "C": (4, 0), "G": (4, 2)}[order]}
    assert set(np.abs(atoms.get_initial_magnetic_moments())) == {0, 5}
    assert (
        symmetry(atoms)[0] == symmetry(plain)[0] and np.linalg.det(atoms.cell) * np.linalg.det(plain.cell) > 0
    )
    # The plain cell serves unless one of its vectors reverses the order.
    steps = np.rint(plain.cell[:] / (5 * plain.get_volume() / len(plain)) ** (1 / 3))
    wave = {"ferro": [0, 0, 0], "A": [0, 0, 1], "C": [1, 1, 0], "G": [1, 1, 1]}[order]
    assert len(atoms) == len(plain) * (1 + (steps @ wave % 2).any())


def test_orders_of_double_layered_and_organic_compounds():
    atoms = build("Sr2FeMoO6", magnetic="ferri")
    moments = dict(zip(atoms.symbols, atoms.get_initial_magnetic_moments(), strict=True))
    assert len(atoms) == 10 and moments == {"Sr": 0, "Fe": 5, "Mo": -1, "O": 0}
    assert opposed_neighbours(build("K2NiF4", magnetic="G"), 4.5) == {(4, 0)}
    assert opposed_neighbours(build("K2NiF4", magnetic="A"), 7.6) == {(0, 8)}
    assert opposed_neighbours(build("Cs3Cr2Cl9", magnetic="G"), 4) == {(0, 1)}
    assert opposed_neighbours(build("La0.5Sr0.5MnO3", magnetic="C"), 4.5) == {(4, 0)}
    assert opposed_neighbours(build("BA2MnCl4", magnetic="G"), 5.6) == {(4, 0)}


def test_a_file_in_the_pnma_setting_is_ordered_along_its_long_axis():
    atoms = build("LaMnO3", "Pnma")
    cell = spglib.standardize_cell((atoms.cell, atoms.get_scaled_positions(), atoms.numbers))
    atoms = build(Atoms(cell[2], scaled_positions=cell[1], cell=cell[0], pbc=True), magnetic="A")
    assert len(atoms) == 20 and atoms.cell.lengths().argmax() == 1
    atoms.rotate("y", "z", rotate_cell=True)
    assert opposed_neighbours(atoms, 4.5) == {(0, 2)}


@pytest.mark.parametrize("name", ["a.extxyz", "a.traj", "a.json"])
def test_moments_survive_in_files(run, tmp_path, name):
    command = "build", "LaFeO3", "--phase", "Pnma", "-o", (path := tmp_path / name), "--magnetic"
    moments = json.loads(run(*command, "G", "--json")[1])["initial_magmoms"]
    assert sorted(filter(None, moments)) == [-5, -5, 5, 5]
    assert read_structure(path).get_initial_magnetic_moments().tolist() == moments
    assert "holds something else" in run(*command, "A")[0] and run(*command, "G")[0] == 0
    assert "cannot hold" in run("build", path, "-o", tmp_path / "POSCAR")[0]
    run("build", path, "--supercell", 2, 1, 1, "-o", tmp_path / "twice.xyz")
    assert opposed_neighbours(ase.io.read(tmp_path / "twice.xyz"), 4.5) == {(4, 2)}
