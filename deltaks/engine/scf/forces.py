"""Forces and stress of a converged SCF, by automatic differentiation."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch

from deltaks.engine.scf.loop import Solution
from deltaks.engine.system import System
from deltaks.engine.term import Term


def forces_and_stress(
    system: System, terms: Sequence[Term], solution: Solution
) -> tuple[np.ndarray, np.ndarray]:
    """(atom, 3) and (3, 3), as derivatives of E[P] − Tr(W S) at fixed density matrices P and W.

    W is weighted by the band energies, and its term is that of Pulay, Mol. Phys. 17, 197 (1969).
    """
    density, weighted = solution.density, solution.filling.weighted_density
    assert weighted is not None

    def field(term: Term) -> torch.Tensor:
        return solution.fields[term] if term in solution.fields else term.field(density)

    with torch.enable_grad():
        geometry = system.geometry.differentiable()
        pulay = -(weighted.mean(0) * system.integrals(geometry)).sum()
        parts = (term.variations(geometry, density, field(term)) for term in terms)
        for part in chain([pulay], *parts):
            part.backward()
    assert geometry.lattice.grad is not None and geometry.fractional.grad is not None
    lattice = system.geometry.lattice
    forces = -geometry.fractional.grad @ lattice.inverse().T
    forces -= forces.mean(0)  # a net force is the meshes' pull, of a few tenths of a meV/Å
    stress = lattice.T @ geometry.lattice.grad / system.geometry.volume
    return system.symmetrise.forces(forces.cpu().numpy()), system.symmetrise.stress(stress.cpu().numpy())
