"""Against stock PySCF, in the same basis, with complex k-points."""

import numpy as np
import pytest
from ase.units import Bohr, Hartree
from pyscf.pbc import dft

import deltaks
from deltaks.calculators import DeltaKS
from deltaks.errors import ConvergenceError, InputError

MEV = 1e-3 / Hartree


def gap(mean_field):
    energies, filled = np.array(mean_field.mo_energy), np.array(mean_field.mo_occ) > 0
    return energies[~filled].min() - energies[filled].max()


def both(cell, method):
    kpts = cell.make_kpts([3, 1, 1])
    ours, stock = deltaks.KRKS(cell, kpts, method=method), dft.KRKS(cell, kpts, xc=method)
    ours.kernel()
    stock.kernel(ours.make_rdm1())
    assert stock.converged
    return ours, stock


@pytest.fixture(scope="module")
def pbe(silicon):
    return both(silicon, "pbe")


def test_pbe_energy_gap_and_density(pbe):
    ours, stock = pbe
    assert isinstance(ours, dft.krks.KRKS) and ours.converged
    assert ours.e_tot == pytest.approx(stock.e_tot, abs=1e-4)
    assert gap(ours) == pytest.approx(gap(stock), abs=MEV)
    np.testing.assert_allclose(ours.make_rdm1(), stock.make_rdm1(), atol=1e-3)


def test_pbe_forces_and_stress(pbe):
    ours, stock = (method.nuc_grad_method() for method in pbe)
    np.testing.assert_allclose(ours.kernel(), stock.kernel(), atol=MEV * Bohr)
    np.testing.assert_allclose(ours.get_stress(), stock.get_stress(), atol=0.15 / 294210)


def test_matrices_and_bands_off_the_mesh(pbe):
    ours, stock = pbe
    for name in "get_ovlp", "get_hcore", "get_veff":
        np.testing.assert_allclose(getattr(ours, name)(), getattr(stock, name)(), atol=2e-3)
    assert ours.energy_tot() == pytest.approx(ours.e_tot, abs=1e-6)
    k = ours.cell.get_abs_kpts([0.13, -0.31, 0.4])
    np.testing.assert_allclose(ours.get_bands(k)[0][:6], stock.get_bands(k)[0][:6], atol=MEV)


def test_hse06(silicon):

    ours, stock = both(silicon, "hse06")
    assert ours.e_tot == pytest.approx(stock.e_tot, abs=1e-3)
    assert gap(ours) == pytest.approx(gap(stock), abs=2 * MEV)


def test_delta_agrees_with_the_calculator(triclinic):
    cell = deltaks.build_cell(triclinic)
    mean_field = deltaks.KRKS(cell, cell.make_kpts([3, 2, 2]))
    triclinic.calc = DeltaKS(kpts=(3, 2, 2))
    assert mean_field.kernel() * Hartree == pytest.approx(triclinic.get_potential_energy(), abs=1e-4)
    np.testing.assert_allclose(
        -mean_field.Gradients().kernel() * Hartree / Bohr, triclinic.get_forces(), atol=5e-4
    )
    assert mean_field.energy_tot() == pytest.approx(mean_field.e_tot, abs=1e-5)


def test_a_failed_scf_leaves_no_number(silicon):
    mean_field = deltaks.KRKS(silicon, silicon.make_kpts([2, 1, 1]), method="pbe")
    mean_field.max_cycle = 1
    with pytest.raises(ConvergenceError):
        mean_field.kernel()
    assert not mean_field.converged and np.isnan(mean_field.e_tot)
    with pytest.raises(ConvergenceError):
        mean_field.Gradients().kernel()


def test_settings_that_would_be_ignored_are_refused(silicon):
    mean_field = deltaks.KRKS(silicon, method="pbe")
    mean_field.xc = "b3lyp"
    with pytest.raises(InputError, match="method"):
        mean_field.kernel()
    with pytest.raises(InputError, match="−k"):
        deltaks.KRKS(silicon, [[0.1, 0.0, 0.05]], method="hse06").kernel()
