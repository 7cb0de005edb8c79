"""The self-consistent field, and the forces and stress of its solution. It knows no term by name."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.eigensolver import Eigensolver
from deltaks.engine.mixing import Mixer
from deltaks.engine.system import System
from deltaks.engine.term import Linear, Term
from deltaks.errors import ConvergenceError, NoGapError

SMALLEST_GAP = 2e-4  # 5 meV
SINGLE_PRECISION_ABOVE = 4  # times the tolerance: until then, steps are too rough to need double precision
SINGLE_PRECISION_NOISE = 1e-4
CONTRACTION = 0.2  # a bound on how much each rebuild changes, as a share of what the last one did
OVERSHOOT = 0.13  # rebuilds of exact exchange would otherwise creep up on their limit by this share each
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
    report: Callable[[Step], None] | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    energy: float
    bands: Tensor  # (irreducible k, band), without the terms' `occupied_shift`
    hamiltonian: Tensor
    density: Tensor
    weighted_density: Tensor
    fields: dict[Term, Tensor]
    steps: int


def gap_of(bands: Tensor, occupied: int) -> float:
    return (bands[:, occupied].min() - bands[:, occupied - 1].max()).item()


def linearised(terms: Sequence[Term], density: Tensor, last: Linear | None = None) -> Linear:
    """The tangent to the sum of `terms` at `density`, tilted a little further from the `last` one."""
    parts = [term.energy_and_operator(term.field(density)) for term in terms]
    energy, tiles = (torch.stack(part).sum(0) for part in zip(*parts, strict=True))
    if last is not None:
        tiles += OVERSHOOT * (tiles - last.tiles)
    return Linear(tiles, energy - (tiles * density).sum())


def converge(
    system: System, terms: Sequence[Term], density: Tensor, convergence: Convergence, mixer: Mixer
) -> Solution:
    """Iterates from a guess at the density matrix, with the lowest bands of each k-point filled."""
    solver, occupied = Eigensolver(system, system.kpoints), system.crystal.occupied
    cheap, expensive = ([term for term in terms if term.expensive == kind] for kind in (False, True))
    tangent = linearised(expensive, density) if expensive else Linear(system.zeros())
    fields = [term.field(density) for term in cheap]
    tolerance, residual, gap = convergence.tolerance, math.inf, math.inf
    drift = None if expensive else 0.0  # the residual that the last new tangent caused
    mixer.move_on()
    for number in range(1, convergence.steps + 1):
        operators = (term.operator(field) for term, field in zip(cheap, fields, strict=True))
        hamiltonian = system.symmetrise.tiles(sum(operators, tangent.tiles))
        precise = residual < max(SINGLE_PRECISION_ABOVE * tolerance, SINGLE_PRECISION_NOISE)
        bands, (density, *weighted) = solver.occupy(hamiltonian if precise else hamiltonian.float(), precise)
        outputs = [term.field(density) for term in cheap]
        steps = [term.step(out - field) for term, field, out in zip(cheap, fields, outputs, strict=True)]
        error = torch.cat([error for _, error in steps]) / math.sqrt(len(system.crystal))
        residual, gap = error.norm().item(), gap_of(bands, occupied)
        if convergence.report:
            convergence.report(Step(number, residual, gap))
        if not math.isfinite(residual):
            break
        drift = residual if drift is None else drift
        settled = drift * CONTRACTION < tolerance
        if precise and settled and residual < tolerance:
            if gap < SMALLEST_GAP and convergence.needs_gap:
                raise NoGapError
            energies = (term.energy(out) for term, out in zip(cheap, outputs, strict=True))
            energy = sum(energies, tangent.energy(tangent.field(density))).item()
            known = dict(zip(cheap, outputs, strict=True))
            return Solution(energy, bands, hamiltonian, density, weighted[0], known, number)
        proposal = torch.cat([(f + step).view(-1) for f, (step, _) in zip(fields, steps, strict=True)])
        mixed = mixer(proposal, error).split([field.numel() for field in fields])
        fields = [new.view(field.shape) for new, field in zip(mixed, fields, strict=True)]
        if not settled and residual < drift * REFRESH:
            tangent, drift = linearised(expensive, density, tangent), None
            mixer.move_on()
    if gap < SMALLEST_GAP:
        raise NoGapError
    raise ConvergenceError(
        f"the SCF did not converge in {convergence.steps} steps "
        f"(residual {residual:.1e}, tolerance {tolerance:.1e})"
    )


def forces_and_stress(
    system: System, terms: Sequence[Term], solution: Solution
) -> tuple[np.ndarray, np.ndarray]:
    """Derivatives of the Lagrangian at a fixed density matrix: (atom, 3) and (3, 3)."""
    density, known = solution.density, solution.fields
    with torch.enable_grad():
        geometry = system.geometry.differentiable()
        pulay = -(solution.weighted_density * system.integrals(geometry)).sum()
        parts = (t.variations(geometry, density, known[t] if t in known else t.field(density)) for t in terms)
        for part in chain([pulay], *parts):
            part.backward()
    assert geometry.lattice.grad is not None and geometry.fractional.grad is not None
    lattice = system.geometry.lattice
    forces = -geometry.fractional.grad @ lattice.inverse().T
    stress = lattice.T @ geometry.lattice.grad / system.geometry.volume
    return system.symmetrise.forces(forces.cpu().numpy()), system.symmetrise.stress(stress.cpu().numpy())
