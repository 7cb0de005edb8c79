"""How the SCF saves time, and finds its way. None of this changes the equations that it solves."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from deltaks.engine.lattice.kpoints import sparse
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.engine.scf.mixing import Mixer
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


class Annealing:
    """A flat level at the Fermi level is full in one step and empty in the next, and no mixing settles it.

    An SCF that sticks far from a solution is therefore warmed once, and then cooled in stages.
    """

    FAR, COOLING, COLD = 1e-2, 0.7, 1e-3  # a residual; each stage's width over the last; the least width
    WARM, WARM_WITH_SPIN = 0.03, 0.012  # a magnet is kept cool enough to hold its order
    SETTLED = 0.6  # a stage ends at this residual over its width

    def __init__(self, smearing: float, spins: int) -> None:
        self.final = self.smearing = smearing
        self._warm: float | None = self.WARM if spins == 1 else self.WARM_WITH_SPIN

    @property
    def is_cold(self) -> bool:
        return self.smearing == self.final

    def advance(self, mixer: Mixer, residual: float) -> bool:
        """Returns whether the smearing has changed."""
        if self._warm and mixer.stuck and residual > self.FAR:
            self.smearing, self._warm = max(self._warm, self.final), None
            mixer.changes.clear()
            return True
        if self.is_cold or residual > self.SETTLED * self.smearing:
            return False
        self.smearing *= self.COOLING
        if self.smearing < max(self.final, self.COLD):
            self.smearing = self.final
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
