"""One contract for every term: its operator and its variations are the derivatives of its energy."""

import numpy as np
import pytest
import torch
from pyscf.pbc import gto

from deltaks import build_cell
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.engine.scf.filling import fill
from deltaks.engine.term import trace
from deltaks.problem import set_up
from deltaks.settings import Settings
from deltaks.terms.ewald import Ewald


@pytest.mark.parametrize("method", ["delta", "hse06"])
def test_operators_are_derivatives_of_energies(triclinic, method):
    kpoints = Settings(kpts={"size": (3, 2, 1), "gamma": False}).kpoints(triclinic)
    calculation = set_up(build_cell(triclinic), kpoints, Settings(method).options())
    system, generator = calculation.system, torch.Generator().manual_seed(0)

    def random_density():
        noise = torch.randn(system.overlap.shape, generator=generator) * system.overlap.abs().amax(
            (1, 2), True
        )
        return fill(
            Eigensolver(system, system.kpoints), system.weights, system.pairs.hermitian(noise)[None]
        ).density

    density = 0.9 * system.free_atoms + 0.02 * random_density()
    change = 0.002 * (random_density() - density)
    for term in calculation.terms:
        slope = trace(change, term.operator(term.field(density)).expand_as(change))
        above, below = (term.energy(term.field(density + sign * change)) for sign in (1, -1))
        assert (above - below) / 2 == pytest.approx(slope.item(), rel=2e-3, abs=2e-6), type(term).__name__


def test_ewald_gives_the_madelung_energy_of_a_lattice_of_protons():
    """−0.895929 hartree per ion over the Wigner-Seitz radius, for the body-centred cubic lattice."""
    cell = gto.M(
        a=np.eye(3) * 5, atom="H 0 0 0; H 2.5 2.5 2.5", unit="Bohr", basis="gth-dzv", pseudo="gth-pbe"
    )
    ewald = set_up(cell, np.zeros((1, 3)), Settings("pbe").options()).term(Ewald)
    radius = (3 * 5**3 / 2 / (4 * np.pi)) ** (1 / 3)
    assert ewald.of(ewald.geometry).item() / 2 * radius == pytest.approx(-0.895929, abs=1e-6)
