import numpy as np
import pytest
from ase.io import read
from ase.spacegroup import crystal

from deltaks.io.structures import read_structures
from deltaks.screening import screen_structures
from deltaks.screening.chemistry.connectivity import octahedral_species


def test_connectivity(triclinic):
    assert octahedral_species(triclinic, {"I"}) == {"Sn"}
    basis, cell = [(0, 0, 0), (0, 0, 0.25), (0.257, 0, 0.25)], [4.99, 4.99, 17.06, 90, 90, 120]
    assert not octahedral_species(crystal(["Ca", "C", "O"], basis, spacegroup=167, cellpar=cell), {"O"})
    basis, cell = [(1 / 3, 2 / 3, 0.75), (0, 0, 0), (0.154, 0.308, 0.25)], [7.17, 7.17, 5.94, 90, 90, 120]
    assert not octahedral_species(crystal(["Cs", "Ni", "Cl"], basis, spacegroup=194, cellpar=cell), {"Cl"})


def test_rotation_order_and_supercell_change_nothing(triclinic):
    turned = triclinic.repeat((2, 1, 1))[np.random.default_rng(0).permutation(10)]
    turned.rotate(40, (1, 2, 3), rotate_cell=True)
    result = screen_structures([triclinic, turned])
    assert result.formation_energy[0] == pytest.approx(result.formation_energy[1], abs=2e-4)
    assert result.structure_used.all()


def test_shared_sites_count_by_their_occupancy(tmp_path):
    cell = "".join(f"_cell_length_{x} 6.1\n" for x in "abc") + "".join(
        f"_cell_angle_{x} 90\n" for x in ("alpha", "beta", "gamma")
    )
    loop = "".join(
        f"_atom_site_{x}\n" for x in ("label", "type_symbol", "fract_x", "fract_y", "fract_z", "occupancy")
    )
    atoms = "Cs Cs .5 .5 .5 1\nPb Pb 0 0 0 1\nI I .5 0 0 0.5\nBr Br .5 0 0 0.5\n"
    (tmp_path / "a.cif").write_text(
        f"data_a\n{cell}_symmetry_space_group_name_H-M 'P m -3 m'\nloop_\n{loop}{atoms}"
    )
    result = screen_structures(read_structures(tmp_path / "a.cif"))
    assert result.formula[0] == "CsPbBr1.5I1.5" and not result.structure_used[0]


def test_published_structures(structures):
    names = ["CsSnI3_cubic", "CsSnI3_orthorhombic", "CsSnI3_yellow", "MAPbI3_tetragonal"]
    result = screen_structures([read(structures / f"{name}.vasp") for name in names])
    assert result.is_perovskite.tolist() == [True, True, False, True]
    assert result.band_gap[2] > result.band_gap[0] + 0.5 and np.isnan(result.experimental_gap[2])
    assert result.formula[3] == "MAPbI3" and np.isnan(result.formation_energy[3])
