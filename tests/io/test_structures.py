import ase.io
import numpy as np
import pytest
from ase import Atoms
from hypothesis import given
from hypothesis import strategies as st

from deltaks.crystals.checks import check_structure
from deltaks.errors import InputError
from deltaks.io.structures import read_structure


@pytest.mark.parametrize(
    "name", ["a.cif", "A.CIF", "POSCAR", "a.vasp", "a.extxyz", "a.xyz", "a.traj", "a.cif.gz"]
)
@pytest.mark.parametrize("windows", [False, True])
def test_formats(triclinic, tmp_path, name, windows):
    path = tmp_path / name
    ase.io.write(path, triclinic)
    if windows and path.suffix not in (".traj", ".gz"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    np.testing.assert_allclose(
        read_structure(path).get_all_distances(True), triclinic.get_all_distances(True), 1e-6
    )


@pytest.mark.parametrize("name", ["a.cif", "POSCAR", "a.extxyz"])
def test_a_file_cut_anywhere_is_refused_or_reads_the_same(triclinic, tmp_path, name):
    path = tmp_path / name
    ase.io.write(path, triclinic)
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 7), *range(len(whole) - 30, len(whole))]:
        path.write_bytes(whole[:length])
        try:
            atoms = read_structure(path)
            check_structure(atoms)
        except InputError:
            continue
        np.testing.assert_allclose(
            atoms.get_all_distances(True), triclinic.get_all_distances(True), atol=1e-3
        )


@pytest.mark.parametrize("name, kind", [("a.cif", "cif"), ("poscar", "vasp"), ("a.xyz", "extxyz")])
def test_symbols_in_capitals(cubic, tmp_path, name, kind):
    ase.io.write(path := tmp_path / name, cubic, kind)
    path.write_text(path.read_text().replace("Pb", "PB").replace("Cs", "CS"))
    assert read_structure(path).get_chemical_formula() == "CsI3Pb"


def test_partial_occupancies(cubic, tmp_path):
    ase.io.write(path := tmp_path / "a.cif", cubic)
    text = path.read_text()
    shared = text.replace(
        "Pb1       1.0  0.0  0.0  0.0  1.0000", "Pb1 1.0 0.0 0.0 0.0 0.5\n Sn Sn1 1.0 0.0 0.0 0.0 0.5"
    )
    for changed in shared, text[: text.rindex("1.0000")] + "0.9\n":
        assert changed != text
        path.write_text(changed)
        with pytest.raises(InputError, match="partial occupancies"):
            check_structure(read_structure(path))


def test_several_frames_need_an_index(cubic, tmp_path):
    ase.io.write(path := tmp_path / "run.extxyz", [cubic, cubic * (2, 1, 1)])
    with pytest.raises(InputError, match="2 structures"):
        read_structure(path)
    assert len(read_structure(path, -1)) == 10


@given(st.tuples(*[st.integers(-2, 2)] * 3), st.floats(0, 1))
def test_atoms_overlap_through_any_image(cell, distance):
    atoms = Atoms("PbI", [(0, 0, 0), (distance, 0, 0)], cell=[[5, 0, 0], [14, 5, 0], [1, 2, 6]], pbc=True)
    atoms.positions[1] += np.array(cell) @ atoms.cell
    with pytest.raises(InputError, match="overlap"):
        check_structure(atoms)


@pytest.mark.parametrize(
    "atoms, message",
    [
        (Atoms("CsI", [(0, 0, 0), (0, 0, 3)]), "no cell"),
        (Atoms("CsI", [(0, 0, 0), (0, 0, 3)], cell=[6, 6, 6]), "not periodic"),
        (Atoms(cell=[6, 6, 6], pbc=True), "0 atoms"),
        (Atoms("CsI", [(0, 0, 0), (0, 0, np.nan)], cell=[6, 6, 6], pbc=True), "not a number"),
        (Atoms("CNI", [(0, 0, 0), (0, 0, 1.5), (3, 3, 3)], cell=[6, 6, 6], pbc=True), "missing hydrogens"),
    ],
)
def test_meaningless_structures(atoms, message):
    with pytest.raises(InputError, match=message):
        check_structure(atoms)


def test_every_published_cif_agrees_with_its_poscar(structures):
    for path in structures.glob("*.cif"):
        cif, poscar = read_structure(path), read_structure(path.with_suffix(".vasp"))
        check_structure(cif)
        assert cif.get_volume() / len(cif) == pytest.approx(poscar.get_volume() / len(poscar), rel=1e-2)
