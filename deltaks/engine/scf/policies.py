"""The ways in which the SCF saves time. None of them changes the solution that it converges to."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from deltaks.engine.lattice.kpoints import sparse
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.engine.scf.tangent import Tangent
from deltaks.engine.system import System
from deltaks.engine.term import Linear, Term

SINGLE_PRECISION_ABOVE = 4  # times the tolerance
SINGLE_PRECISION_NOISE = 1e-4


def needs_double_precision(residual: float, tolerance: float) -> bool:
    """Until the residual is this small, steps are too rough to gain from it."""
    return residual < max(SINGLE_PRECISION_ABOVE * tolerance, SINGLE_PRECISION_NOISE)


class KpointSchedule:
    """From free atoms, the first steps take a few k-points in place of a dense mesh."""

    SPARSE_ABOVE, SPARSE_STEPS = 6e-3, 12  # while the residual is larger, for at most this many steps
    DENSE_REPEAT = 38.0  # bohr; a coarser mesh has an error of its own, which other points would not share

    def __init__(self, system: System, may_start_sparse: bool) -> None:
        self._whole = Eigensolver(system, system.kpoints), system.weights
        self.solver, self.weights = self._whole
        if may_start_sparse and not system.repeats_within(self.DENSE_REPEAT):
            few = sparse(system.geometry.numpy()[0])
            if 2 * len(few) < len(system.kpoints):
                self.solver, self.weights = Eigensolver(system, few), np.full(len(few), 1 / len(few))

    @property
    def is_whole(self) -> bool:
        return self.solver is self._whole[0]

    def advance(self, step: int, residual: float) -> bool:
        """Returns whether the k-points have changed."""
        if self.is_whole or (residual >= self.SPARSE_ABOVE and step < self.SPARSE_STEPS):
            return False
        self.solver, self.weights = self._whole
        return True


class HeldTerms:
    """The expensive terms, such as exact exchange, as a tangent that is rebuilt only a few times."""

    # They are settled once a rebuild changes the residual by less than this many tolerances.
    SETTLED, SETTLED_WITH_CURVATURE = 5, 30
    REFRESH = 0.05  # they are rebuilt once the residual has fallen to this share of the last change

    def __init__(self, system: System, terms: Sequence[Term], density: Tensor, tolerance: float) -> None:
        self.terms, self.tolerance = terms, tolerance
        self._nothing = Linear(system.zeros())
        self._tangent = Tangent(terms, density) if terms else None
        self._change: float | None = None  # the residual that the last rebuild caused

    def near(self, density: Tensor) -> Linear:
        return self._tangent.near(density) if self._tangent else self._nothing

    def settled(self, residual: float) -> bool:
        """To be asked once in each step."""
        if self._change is None:
            self._change = residual
        if self._tangent is None:
            return True
        limit = self.SETTLED_WITH_CURVATURE if self._tangent.curved else self.SETTLED
        return self._change < limit * self.tolerance

    def advance(self, density: Tensor, residual: float) -> bool:
        """Returns whether the terms were rebuilt."""
        if self.settled(residual) or residual >= self.REFRESH * (self._change or 0):
            return False
        self._tangent, self._change = Tangent(self.terms, density, self._tangent), None
        return True
