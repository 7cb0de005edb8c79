"""Δ-KS in a PySCF script, in PySCF's units."""

import numpy as np
from pyscf.data.nist import HARTREE2EV

import deltaks
from deltaks.workflows import build


def main(mesh: int = 6) -> tuple[float, float]:
    """The gap at R in eV, without and with spin-orbit coupling."""
    cell = deltaks.build_cell(build("CsPbBr3"))  # a PySCF Cell in the model's basis
    mf = deltaks.KRKS(cell, cell.make_kpts([mesh] * 3), dispersion="d3")
    print("Energy", mf.kernel(), "hartree")
    print("Stress", np.diag(mf.nuc_grad_method().get_stress()), "hartree/bohr³")
    levels, filled = mf.get_bands(cell.get_abs_kpts([0.5, 0.5, 0.5]))[0], cell.nelectron // 2
    spinors = mf.solved().spinor.energies(np.array([[0.5, 0.5, 0.5]]))[0]
    gaps = np.diff(levels)[filled - 1] * HARTREE2EV, np.diff(spinors)[2 * filled - 1] * HARTREE2EV
    print("Gap at R: {:.3f} eV, and {:.3f} eV with spin-orbit coupling".format(*gaps))
    return gaps


if __name__ == "__main__":
    main()
