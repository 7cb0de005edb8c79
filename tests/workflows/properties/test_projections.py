"""Bands projected on orbitals, and unfolded from a supercell."""

import ase.io
import numpy as np
import pandas as pd
import pytest
from ase.build import bulk, make_supercell
from hypothesis import given
from hypothesis import strategies as st

from deltaks.bands.character import orbital_names
from deltaks.calculators import DeltaKS
from deltaks.crystals.subcells import repeats_of
from deltaks.errors import InputError
from deltaks.workflows import bands, build, dos


def test_the_edges_of_a_cubic_perovskite_have_the_orbitals_that_symmetry_allows(cubic):
    """At R, the top state is Pb s with I p, and the bottom ones are Pb p with I s."""
    cubic.calc = DeltaKS(method="pbe", kpts=(2, 2, 2))
    found, states = bands(cubic, "RG", 2, project=True), dos(cubic, spacing=0.2)
    top, bottom = ({name: part[0, 0, n] for name, part in found.projections.items()} for n in (16, 17))
    assert top["Pb s"] > 0.2 and top["Pb s"] + top["I p"] == pytest.approx(1, abs=0.01)
    assert bottom["Pb p"] > 0.8 and bottom["I p"] < 1e-4 and "I d" not in bottom
    assert set(states.main_orbitals(3)) == set(found.main_orbitals(3)) == {"Pb s", "Pb p", "I p"}


@pytest.mark.parametrize("soc", [False, True])
def test_a_perfect_supercell_unfolds_to_the_small_cells_bands(soc):
    small, repeats = bulk("NaI", "rocksalt", 6.4), [[1, 1, 0], [-1, 1, 0], [0, 0, 1]]
    small.positions[1] += 0.2, 0.1, 0
    path = small.cell.bandpath([[0.1, 0.2, 0.35], [0.4, -0.15, 0.3]], npoints=2)
    plain = bands(small, path, method="pbe", kpts=(4, 4, 4), soc=soc)
    unfolded = bands(
        make_supercell(small, repeats), path, unfold=repeats, method="pbe", kpts=(3, 3, 4), soc=soc
    )
    filled = plain.summary["filled_bands"]
    for expected, levels, weights in zip(plain.energies, unfolded.energies, unfolded.weights[0], strict=True):
        np.testing.assert_allclose(weights[: 2 * filled], weights[: 2 * filled].round(), atol=0.01)
        np.testing.assert_allclose(levels[weights > 0.5][:filled], expected[:filled], atol=0.01)


@pytest.mark.parametrize(
    "formula, phase, cells",
    [("CsPbI3", "orthorhombic", 4), ("MAPbI3", "tetragonal", 2), ("PbTi0.5Zr0.5O3", None, 8)],
)
def test_the_cell_of_one_octahedron_is_found(formula, phase, cells):
    atoms = build(formula, phase)
    atoms.rattle(0.03)
    repeats = repeats_of(atoms, "auto")
    lengths = np.linalg.norm(np.linalg.solve(repeats, atoms.cell[:]), axis=1)
    assert abs(np.linalg.det(repeats)) == pytest.approx(cells) and np.ptp(lengths) < 0.1 * lengths.mean()


@pytest.mark.parametrize("unfold", ["auto", "2 2", "1.5 1 1", "0 1 1", "9 9 9", "two"])
def test_what_cannot_be_unfolded(cubic, unfold):
    with pytest.raises(InputError, match="repeats"):
        bands(cubic, unfold=unfold)


@given(st.sampled_from(["Pb p", "pb-6p", "PB(p)", " Pb_p "]), st.sampled_from(["I", "i"]))
def test_orbitals_as_people_type_them(orbital, element):
    assert orbital_names(f"{orbital},{element},", ["Pb", "I", "Pb p", "I p"]) == ["Pb p", "I"]


def test_the_command_writes_each_state(run, tmp_path):
    ase.io.write(file := tmp_path / "a.cif", bulk("NaI", "rocksalt", 6.4) * (2, 1, 1))
    command = (
        "bands",
        file,
        "-o",
        tmp_path,
        "--method",
        "pbe",
        "--kpts",
        1,
        2,
        2,
        "--points",
        15,
        "--unfold",
        "2x1x1",
    )
    assert "no valence orbital 'Pb s'" in run(*command, "--orbitals", "Pb s")[0]
    assert "--energies" in run(*command, "--energies", 3, -1)[0]
    assert run(*command, "--orbitals", "I p, Na", "--energies", -3, 6)[0] == 0
    table = pd.read_csv(tmp_path / "bands-pbe.states.csv")
    np.testing.assert_allclose(table["Na"] + table["I"], 1, atol=1e-5)
    assert table.weight[table.band <= 8].mean() == pytest.approx(0.5, abs=0.01)
