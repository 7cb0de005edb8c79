"""The self-consistent field, and the forces and stress of its solution. It knows no term by name."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.eigensolver import Eigensolver
from deltaks.engine.filling import Filling, fill
from deltaks.engine.kpoints import sparse
from deltaks.engine.mixing import Mixer
from deltaks.engine.system import System
from deltaks.engine.tangent import Tangent
from deltaks.engine.term import Linear, Term
from deltaks.errors import ConvergenceError, NoGapError

SMALLEST_GAP = 2e-4  # 5 meV
SINGLE_PRECISION_ABOVE = 4  # times the tolerance: until then, steps are too rough to need double precision
SINGLE_PRECISION_NOISE = 1e-4
# Expensive terms are not rebuilt again once the last rebuild changed the residual by less than this many
# tolerances. The second figure holds if their curvature is known.
SETTLED = 5, 30
SPARSE_ABOVE = 6e-3  # steps that leave a larger residual than this need few k-points
SPARSE_STEPS = 12
DENSE_REPEAT = 38.0  # bohr; a coarser k-mesh has an error of its own, which other points would not share
REFRESH = 0.05  # expensive terms are rebuilt once the residual has fallen to this share of their last change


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
        """(irreducible k, band), without the terms' `occupied_shift`."""
        return self.filling.bands

    @property
    def density(self) -> Tensor:
        return self.filling.density


def gap_of(bands: Tensor | np.ndarray, occupied: int) -> float:
    return (bands[:, occupied].min() - bands[:, occupied - 1].max()).item()


def converge(
    system: System, terms: Sequence[Term], density: Tensor | None, convergence: Convergence, mixer: Mixer
) -> Solution:
    """Iterates from a guess at the density matrix, or from free atoms."""
    whole = mesh = Eigensolver(system, system.kpoints), system.weights
    if density is None:
        density, few = system.normalised(system.free_atoms), sparse(system.geometry.numpy()[0])
        dense = not (convergence.smearing or system.repeats_within(DENSE_REPEAT))
        if dense and 2 * len(few) < len(system.kpoints):
            mesh = Eigensolver(system, few), np.full(len(few), 1 / len(few))
    density = system.symmetrise.tiles(density)
    cheap, expensive = ([term for term in terms if term.expensive == kind] for kind in (False, True))
    tangent, held = Tangent(expensive, density) if expensive else None, Linear(system.zeros())
    fields = [term.field(density) for term in cheap]
    tolerance, residual, gap = convergence.tolerance, mixer.first_residual, math.inf
    drift = None  # the residual that the last new tangent caused
    mixer.move_on()
    for number in range(1, convergence.steps + 1):
        held = tangent.near(density) if tangent else held
        operators = (term.operator(field) for term, field in zip(cheap, fields, strict=True))
        hamiltonian = system.symmetrise.tiles(sum(operators, held.tiles))
        precise = mesh is whole and residual < max(SINGLE_PRECISION_ABOVE * tolerance, SINGLE_PRECISION_NOISE)
        filling = fill(*mesh, hamiltonian if precise else hamiltonian.float(), convergence.smearing, precise)
        density = filling.density
        outputs = [term.field(density) for term in cheap]
        steps = [term.step(out - field) for term, field, out in zip(cheap, fields, outputs, strict=True)]
        error = torch.cat([error for _, error in steps]) / math.sqrt(len(system.crystal))
        residual, gap = error.norm().item(), gap_of(filling.bands, system.crystal.occupied)
        if convergence.report:
            convergence.report(Step(number, residual, gap))
        if not math.isfinite(residual):
            break
        mixer.first_residual = residual if number == 1 else mixer.first_residual
        drift = residual if drift is None else drift
        settled = tangent is None or drift < SETTLED[tangent.curved] * tolerance
        if precise and settled and residual < tolerance:
            if gap < SMALLEST_GAP and convergence.needs_gap:
                raise NoGapError
            energies = (term.energy(out) for term, out in zip(cheap, outputs, strict=True))
            energy = sum(energies, held.energy(held.field(density))).item() - filling.heat
            return Solution(energy, hamiltonian, filling, dict(zip(cheap, outputs, strict=True)), number)
        proposal = torch.cat([(f + step).view(-1) for f, (step, _) in zip(fields, steps, strict=True)])
        mixed = mixer(proposal, error).split([field.numel() for field in fields])
        fields = [new.view(field.shape).clone() for new, field in zip(mixed, fields, strict=True)]
        if mesh is not whole and (residual < SPARSE_ABOVE or number == SPARSE_STEPS):
            mesh = whole
            mixer.move_on()
        if not settled and residual < drift * REFRESH:
            tangent, drift = Tangent(expensive, density, tangent), None
            mixer.move_on()
    if gap < SMALLEST_GAP and not convergence.smearing:
        raise NoGapError
    raise ConvergenceError(
        f"the SCF did not converge in {convergence.steps} steps "
        f"(residual {residual:.1e}, tolerance {tolerance:.1e})"
    )


def forces_and_stress(
    system: System, terms: Sequence[Term], solution: Solution
) -> tuple[np.ndarray, np.ndarray]:
    """Derivatives of the Lagrangian at a fixed density matrix: (atom, 3) and (3, 3)."""
    density, weighted, known = solution.density, solution.filling.weighted_density, solution.fields
    assert weighted is not None
    with torch.enable_grad():
        geometry = system.geometry.differentiable()
        pulay = -(weighted * system.integrals(geometry)).sum()
        parts = (t.variations(geometry, density, known[t] if t in known else t.field(density)) for t in terms)
        for part in chain([pulay], *parts):
            part.backward()
    assert geometry.lattice.grad is not None and geometry.fractional.grad is not None
    lattice = system.geometry.lattice
    forces = -geometry.fractional.grad @ lattice.inverse().T
    forces -= forces.mean(0)  # a net force is the meshes' pull, of a few tenths of a meV/Å
    stress = lattice.T @ geometry.lattice.grad / system.geometry.volume
    return system.symmetrise.forces(forces.cpu().numpy()), system.symmetrise.stress(stress.cpu().numpy())
