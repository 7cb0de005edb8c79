"""Structure files as other programs and people write them."""

import gzip
import warnings
from pathlib import Path

import numpy as np
import pytest
from ase.io import read
from ase.spacegroup import crystal
from ase.units import Bohr

from deltaks.crystals.checks import check_structure
from deltaks.errors import InputError
from deltaks.io import structures as reader
from deltaks.io.structures import read_structure
from deltaks.screening import screen_structures
from deltaks.workflows import build

FILES = Path(__file__).with_name("faults")
CUBIC = (FILES / "04-occupancy-unknown.cif").read_text()
PNMA = (FILES / "05-operators-no-number.cif").read_text()


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a.cif"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_structure(tmp_path / name)

    return save


def cif(group, cell, *sites, more=""):
    names = "length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"
    head = "".join(f"_cell_{name} {value}\n" for name, value in zip(names, cell, strict=True))
    tags = "".join(f"_atom_site_{tag}\n" for tag in ("label", "fract_x", "fract_y", "fract_z"))
    return (
        f"data_a\n{head}_symmetry_space_group_name_H-M '{group}'\n{more}\nloop_\n{tags}"
        + "\n".join(sites)
        + "\n"
    )


def same_crystal(first, second):
    distances = (np.sort(atoms.get_all_distances(mic=True), axis=None) for atoms in (first, second))
    return first.symbols.formula == second.symbols.formula and np.allclose(*distances, atol=1e-4)


@pytest.mark.parametrize(
    "name, formula, volume",
    [
        ("01-setting.cif", "Cs4Pb4Br12", 794.9),
        ("03-capitals.cif", "CsPbBr3", 202.3),
        ("04-occupancy-unknown.cif", "CsPbBr3", 202.3),
        ("05-operators-no-number.cif", "Cs4Pb4Br12", 794.9),
        ("06-three-decimals.cif", "Cs2Pb2I6", 486.8),
        ("07-loop-syntax.cif", "CsPbBr3", 202.3),
        ("08-repeated-sites.cif", "CsPbBr3", 202.3),
        ("09-ibrav.pwi", "CsPbBr3", 202.3),
        ("10-abacus.STRU", "CsPbBr3", 202.3),
    ],
)
def test_an_ordered_cell(name, formula, volume):
    check_structure(atoms := read_structure(FILES / name))
    assert atoms.get_chemical_formula("metal") == formula
    assert atoms.get_volume() == pytest.approx(volume, abs=0.05)
    assert screen_structures([atoms]).error[0] == ""


def test_a_setting_s_name_gives_the_cell_that_its_operators_give(saved):
    assert same_crystal(*(read_structure(FILES / f"01-setting{end}.cif") for end in ("", "-right")))
    named = PNMA[: PNMA.index("loop_")] + PNMA[PNMA.rindex("loop_") :]
    assert same_crystal(saved(named), saved(PNMA))


@pytest.mark.parametrize("group", ["P 21/n", "P2(1)/n", "P2_1/n", "P 1 21/n 1"])
def test_spellings_of_a_monoclinic_group(saved, group):
    atoms = saved(cif(group, (8, 8.2, 11.5, 90, 90.4, 90), "Cs1 0.1 0.2 0.3"))
    assert np.abs(atoms.get_scaled_positions() - [0.4, 0.7, 0.2]).max(1).min() < 1e-9 and len(atoms) == 4


def test_the_cell_says_which_axes_a_rhombohedral_group_has(saved):
    sites = "Cs1 0 0 0", "Ge1 0.48 0.48 0.48", "I1 0.51 0.51 0.03"
    assert saved(cif("R3m", (6, 6, 6, 88.6, 88.6, 88.6), *sites)).get_chemical_formula() == "CsGeI3"
    assert len(saved(cif("R3m", (8.4, 8.4, 10.6, 90, 90, 120), sites[0]))) == 3


def test_an_origin_is_taken_from_the_formula_or_else_asked_for(saved):
    cell, sites = (8.08, 8.08, 8.08, 90, 90, 90), ("Mg 0.125 0.125 0.125", "Al .5 .5 .5", "O .263 .263 .263")
    with warnings.catch_warnings(action="ignore"):
        spinel = crystal(
            ["Mg", "Al", "O"], [[0.125] * 3, [0.5] * 3, [0.263] * 3], spacegroup=227, setting=2, cellpar=cell
        )
    assert same_crystal(saved(cif("Fd-3m", cell, *sites, more="_chemical_formula_sum 'Al2 Mg O4'")), spinel)
    with pytest.raises(InputError, match="may be F d -3 m:1 or F d -3 m:2"):
        saved(cif("Fd-3m", cell, *sites))


def test_labels_in_capitals_and_beside_mixed_case(saved):
    cell = 5.4, 5.4, 5.4, 90, 90, 90
    assert saved(cif("Pm-3m", cell, "CS1 0 0 0", "CA1 .5 .5 .5", "CL1 .5 .5 0")).symbols.species() == {
        "Cs",
        "Ca",
        "Cl",
    }
    assert saved(cif("P1", cell, "Pb1 0 0 0", "CA1 .5 .5 .5", "HO1 .5 .5 .7")).symbols.species() == {
        "Pb",
        "C",
        "H",
    }
    with pytest.raises(InputError, match="'MA' names no element"):
        saved(cif("P1", cell, "MA 0 0 0"))


def test_slips_outside_the_crystal_s_own_items_do_not_matter(saved):
    junk = "_journal_name Acta Cryst. B\nloop_\n_a\n_b\n1 2 3\n"
    junk += "_title\n;\n_cell_length_a 1\nloop_\n;\n_title Müller's\n"
    assert same_crystal(saved("From the lab\n" + CUBIC.replace("loop_", junk + "loop_")), saved(CUBIC))


@pytest.mark.parametrize(
    "name, built", [("02-site-mixture.cif", {"Br": 0.36, "Cl": 0.24}), ("15-split-site.cif", {"Br": 0.6})]
)
def test_shared_and_split_sites(name, built):
    atoms = read_structure(FILES / name)
    with pytest.raises(InputError, match="deltaks build"):
        check_structure(atoms)
    cell = build(atoms)
    assert {x: cell.symbols.count(x) / len(cell) for x in built} == pytest.approx(built, abs=0.01)
    assert screen_structures([atoms]).formula[0] in ("CsPbCl1.2Br1.8", "CsPbBr3")


@pytest.mark.parametrize("scale", [1 / Bohr, Bohr])
def test_a_cell_in_the_wrong_unit_is_not_screened(cubic, scale):
    cubic.set_cell(cubic.cell * scale, scale_atoms=True)
    row = screen_structures([cubic]).iloc[0]
    assert "are its lengths in" in row.error and np.isnan(row.band_gap) and not row.in_domain


def test_espresso_s_lattices_and_units(saved):
    text = (FILES / "09-ibrav.pwi").read_text().replace("ibrav=1, celldm(1)=11.09269", "ibrav=2, A=12")
    atoms = saved(text.replace("crystal", "alat"), "scf.in")
    np.testing.assert_allclose(atoms.cell[:], [[-6, 0, 6], [0, 6, 6], [-6, 6, 0]])  # as pw.x's manual has it
    np.testing.assert_allclose(atoms.positions[1], 6)
    charged = saved((FILES / "09-ibrav.pwi").read_text().replace("nat=", "tot_charge=1, nat="), "a.pwi")
    assert charged.get_initial_charges().sum() == pytest.approx(1)


def test_abacus_s_units_flags_and_comments(saved):
    text = (FILES / "10-abacus.STRU").read_text().replace("Direct", "Cartesian_angstrom // unit")
    atoms = saved(text.replace("0 0 0 1 1 1", "0 0 0 m 0 0 0 # held"), "STRU")
    assert atoms.positions[1].tolist() == [0.5] * 3 and atoms.constraints[0].index.tolist() == [0]


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.cif", CUBIC.replace("5.87", "five")),
        ("a.cif", CUBIC.replace("P m -3 m", "Q 7")),
        ("a.cif", "Dear colleague,\nthe structure follows.\n"),
        ("POSCAR", (FILES / "11-far-apart-right.vasp").read_text().replace("6.3", "a")),
    ],
)
def test_only_a_truncated_file_is_called_so(saved, name, text):
    with pytest.raises(InputError) as whole:
        saved(text, name)
    assert "it is truncated" not in str(whole.value)


@pytest.mark.parametrize("name", ["04-occupancy-unknown.cif", "10-abacus.STRU", "11-far-apart-right.vasp"])
def test_a_truncated_file_is(saved, name):
    with pytest.raises(InputError, match="it is truncated"):
        saved((FILES / name).read_text()[:-14], name)


def test_what_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MOST_BYTES", 10**6)
    (tmp_path / "a.cif.gz").write_bytes(gzip.compress(b"#" * 2 * 10**6))
    with pytest.raises(InputError, match="more than 1 MB"):
        read_structure(tmp_path / "a.cif.gz")


def test_every_published_cif_gives_the_atoms_that_ase_gives(structures):
    for path in structures.glob("*.cif"):
        with warnings.catch_warnings(action="ignore"):
            assert same_crystal(read_structure(path), read(path))
