"""The self-consistent field of Kohn and Sham, Phys. Rev. 140, A1133 (1965). It knows no term by name."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from deltaks.engine.scf.filling import Filling, fill, filled_bands, gap_above
from deltaks.engine.scf.mixing import Mixer
from deltaks.engine.scf.policies import Annealing, HeldTerms, KpointSchedule, needs_double_precision
from deltaks.engine.system import System
from deltaks.engine.term import Term
from deltaks.errors import ConvergenceError, NoGapError

SMALLEST_GAP = 2e-4  # 5 meV
PLAIN_OVERLAP, LEAST_TRIES = 0.01, 30  # bands that overlap this much after so many steps will not part


@dataclass(frozen=True)
class Step:
    number: int
    residual: float
    gap: float  # on the SCF's k-points


@dataclass(frozen=True)
class Convergence:
    tolerance: float = 5e-5  # root of the residual density's Hartree-like energy per atom
    steps: int = 100
    needs_gap: bool = True
    smearing: float = 0.0  # kT of the Fermi-Dirac occupations
    report: Callable[[Step], None] | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    energy: float  # the free energy, if there is smearing
    hamiltonian: Tensor
    filling: Filling
    fields: dict[Term, Tensor]
    steps: int

    @property
    def bands(self) -> Tensor:
        """(spin, irreducible k, band), without the terms' `occupied_shift`."""
        return self.filling.bands

    @property
    def density(self) -> Tensor:
        return self.filling.density


def converge(
    system: System, terms: Sequence[Term], density: Tensor | None, convergence: Convergence, mixer: Mixer
) -> Solution:
    """Iterates from a guess at the density matrix, or from free atoms."""
    crystal, tolerance, smearing = system.crystal, convergence.tolerance, convergence.smearing
    needs_gap = convergence.needs_gap and not crystal.state.partly_filled
    kpoints = KpointSchedule(
        system, may_start_sparse=density is None and not (smearing and system.crystal.state.spins > 1)
    )
    density = system.symmetrise.tiles(system.first_density() if density is None else density)
    mixed = [term for term in terms if not term.expensive]
    held = HeldTerms(system, [term for term in terms if term.expensive], density, tolerance)
    inputs = {term: term.field(density) for term in mixed}
    residual, gap = mixer.first_residual, math.inf
    annealing = Annealing(smearing, crystal.state.spins)
    mixer.move_on()
    for number in range(1, convergence.steps + 1):
        tangent = held.near(density)
        operators = (term.operator(field) for term, field in inputs.items())
        hamiltonian = system.symmetrise.tiles(sum(operators, tangent.tiles))
        precise = kpoints.is_whole and annealing.is_cold and needs_double_precision(residual, tolerance)
        filling = fill(
            kpoints.solver,
            kpoints.weights,
            hamiltonian if precise else hamiltonian.float(),
            annealing.smearing,
            precise,
        )
        density = filling.density
        outputs = {term: term.field(density) for term in mixed}
        residuals = {term: outputs[term] - field for term, field in inputs.items()}
        error = _measured(residuals, len(crystal))
        filled = filled_bands(filling.bands, crystal.electrons, crystal.state.fixed_moment)
        residual, gap = error.norm().item(), gap_above(filling.bands, filled)
        if convergence.report:
            convergence.report(Step(number, residual, gap))
        if not math.isfinite(residual):
            break
        if (
            mixer.stuck
            and needs_gap
            and not annealing.smearing
            and gap < -PLAIN_OVERLAP
            and number > LEAST_TRIES
        ):
            break
        if number == 1:
            mixer.first_residual = residual
        if held.settled(residual) and precise and residual < tolerance:
            if gap < SMALLEST_GAP and needs_gap:
                raise NoGapError
            energies = (term.energy(field) for term, field in outputs.items())
            energy = sum(energies, tangent.energy(tangent.field(density))).item()
            return Solution(energy - filling.entropy_term, hamiltonian, filling, outputs, number)
        proposal = torch.cat(
            [
                (field + term.step(residuals[term], filling.susceptibility)).view(-1)
                for term, field in inputs.items()
            ]
        )
        inputs = _as_fields(mixer(proposal, error, _measured(inputs, len(crystal))), inputs)
        if (
            kpoints.advance(number, residual)
            | held.advance(density, residual)
            | annealing.advance(mixer, residual)
        ):
            mixer.move_on()
    if gap < SMALLEST_GAP and needs_gap and not smearing:
        raise NoGapError
    raise ConvergenceError(
        f"the SCF did not converge in {convergence.steps} steps "
        f"(residual {residual:.1e}, tolerance {tolerance:.1e})"
    )


def _measured(fields: dict[Term, Tensor], atoms: int) -> Tensor:
    return torch.cat([term.measure(field) for term, field in fields.items()]) / math.sqrt(atoms)


def _as_fields(vector: Tensor, like: dict[Term, Tensor]) -> dict[Term, Tensor]:
    parts = vector.split([field.numel() for field in like.values()])
    return {term: part.view(like[term].shape).clone() for term, part in zip(like, parts, strict=True)}
