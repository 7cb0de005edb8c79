"""Each of PySCF's settings acts on `KRKS`, or is refused."""

import numpy as np
import pytest
from pyscf.pbc import df, dft, scf

import deltaks
from deltaks.errors import InputError


@pytest.fixture
def mean_field(silicon):
    return deltaks.KRKS(silicon.copy(), silicon.make_kpts([2, 1, 1]), method="pbe")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("omega", 0.2), ("nlc", "vv10"), ("callback", print), ("level_shift", 0.1), ("damp", 0.5),
        ("diis", False), ("diis_space", 4), ("conv_tol_grad", 1e-3), ("exxdiv", None), ("disp", "d3bj"),
        ("max_memory", 1), ("get_hcore", print), ("get_occ", print), ("get_veff", print), ("eig", print),
    ],
)  # fmt: skip
def test_a_setting_that_cannot_act_is_refused(mean_field, name, value):
    setattr(mean_field, name, value)
    with pytest.raises(InputError, match=name):
        mean_field.kernel()


@pytest.mark.parametrize(("name", "value"), [("spin", 2), ("omega", 0.3), ("rcut", 9.0)])
def test_so_is_one_of_the_cell(mean_field, name, value):
    setattr(mean_field.cell, name, value)
    with pytest.raises(InputError, match=name):
        mean_field.kernel()


def test_other_integrals_are_refused(mean_field):
    for name, value in ("with_df", df.GDF(mean_field.cell)), ("grids", dft.BeckeGrids(mean_field.cell)):
        with pytest.raises(InputError, match=name):
            mean_field.copy().set(**{name: value}).kernel()


def test_an_override_in_a_subclass_is_refused(silicon):
    class Field(deltaks.KRKS):
        def get_hcore(self, *arguments):
            return super().get_hcore(*arguments) + 0.1

    with pytest.raises(InputError, match="get_hcore"):
        Field(silicon, method="pbe").kernel()


@pytest.mark.parametrize("name", ["to_uks", "to_rhf", "x2c", "newton", "density_fit", "stability", "TDDFT"])
def test_what_would_become_stock_pyscf_is_refused(mean_field, name):
    with pytest.raises(InputError, match=name):
        getattr(mean_field, name)()


def test_a_checkpoint_is_written_and_starts_the_next_scf(mean_field, tmp_path):
    mean_field.chkfile = str(tmp_path / "scf.chk")
    energy, cycles = mean_field.kernel(), mean_field.cycles
    assert scf.chkfile.load_scf(mean_field.chkfile)[1]["e_tot"] == energy
    mean_field.init_guess = "chk"
    assert mean_field.kernel() == pytest.approx(energy, abs=1e-6) and mean_field.cycles < cycles - 2


def test_the_parts_of_the_gradient_add_up(cubic):
    cubic.rattle(0.05, 1)
    cell = deltaks.build_cell(cubic)
    gradients = deltaks.KRKS(cell, cell.make_kpts([1, 1, 1])).run().Gradients()
    np.testing.assert_allclose(gradients.grad_elec() + gradients.grad_nuc(), gradients.grad(), atol=1e-10)
    with pytest.raises(InputError, match="hcore_generator"):
        gradients.hcore_generator()
    with pytest.raises(InputError, match="mo_occ"):
        gradients.kernel(mo_occ=gradients.base.mo_occ / 2)


def test_a_scanner_follows_the_cell(mean_field):
    moved = mean_field.cell.set_geom_(
        mean_field.cell.atom_coords() + [[0.1, 0, 0], [0] * 3], "Bohr", inplace=False
    )
    energy, _ = mean_field.Gradients().as_scanner()(moved)
    assert energy == pytest.approx(deltaks.KRKS(moved, mean_field.kpts, "pbe").kernel(), abs=1e-6)
