"""Our PBE beside a plane-wave reference, at the same k-points."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from ase import Atoms
from ase.io import read
from ase.units import Hartree

from deltaks import results
from deltaks.calculation import Calculation
from deltaks.corrections import COUPLINGS, Corrections
from deltaks.defaults import CUTOFFS
from deltaks.engine.basis.species import projector_shells
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.settings import Settings
from deltaks.terms.density import DensityFunctionals
from deltaks.terms.local_potential import local_potential
from deltaks.terms.nonlocal_potential import NonlocalPotential
from deltaks.training.passes import solve_anyway

HERE = Path(__file__).parent
ROUGH_CUTOFF = 0.7  # of the default; bands need less than forces
ENOUGH_FOR_BANDS = 130.0
FILLED, EMPTY = 3, 3  # the bands on each side of the gap that are compared


def references(name: str) -> list[Atoms]:
    return list(read(HERE / f"{name}.extxyz", ":"))


@dataclass(frozen=True, eq=False)
class Difference:
    """The reference less our result, in ASE's units."""

    energy: float
    forces: np.ndarray
    stress: np.ndarray
    gaps: np.ndarray  # at the first and the last k-point


def level_slopes(calculation: Calculation, kpoints: np.ndarray, bands: slice) -> np.ndarray:
    """(k, band, element, parameter): how the levels follow each potential, at a fixed density."""
    system, crystal, mesh = calculation.system, calculation.crystal, calculation.term(DensityFunctionals)
    projection, shells = calculation.term(NonlocalPotential).projection, projector_shells(crystal.species)
    slopes = np.zeros((len(kpoints), bands.stop - bands.start, len(crystal.species), 1 + len(COUPLINGS)))
    states = [
        next(Eigensolver(system, crystal.to_engine(k)).states(calculation.solution.hamiltonian[0]))
        for k in kpoints
    ]
    for kind, species in enumerate(crystal.species):
        gaussian = replace(species, electrons=(), local_coefficients=(1.0,))
        alone = partial(local_potential, [gaussian], np.where(crystal.kinds == kind, 0, -1))
        operators = {
            0: DensityFunctionals(mesh.collocation, [alone]).operator(calculation.solution.fields[mesh])[0]
        }
        for parameter, (l, n) in enumerate(COUPLINGS, 1):
            if l < len(species.couplings) and n < len(species.couplings[l]):
                unit = torch.zeros(len(crystal), shells.size)
                unit[crystal.kinds == kind, shells.slot(l, n) : shells.slot(l, n) + 2 * l + 1] = 1
                operators[parameter] = projection.operator(unit.diag_embed())
        for parameter, tiles in operators.items():
            grouped = system.bloch.group(tiles.double())
            for k, (_, phases, _, orbitals) in enumerate(states):
                own = orbitals[0, :, bands]
                applied = system.bloch.matrices(grouped, phases)[0] @ own
                slopes[k, :, kind, parameter] = (own.conj() * applied).sum(0).real
    return slopes


def _solved(reference: Atoms, settings: Settings) -> Calculation:
    points, settings = reference.info["kpoints"], replace(settings, smearing=reference.info.get("smearing"))
    return solve_anyway(reference, points[points[:, 3] > 0, :3], settings)


def ends_of(reference: Atoms) -> list[int]:
    return sorted({0, len(reference.info["kpoints"]) - 1})


def _band_differences(reference: Atoms, calculation: Calculation) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last k-point, and the differences (k, band) there. The two codes' zeros differ."""
    ends, ours, theirs = ends_of(reference), calculation.crystal.occupied, reference.info["occupied"]
    points = reference.info["kpoints"][ends, :3]
    own = calculation.bands(points)[:, ours - FILLED : ours + EMPTY] * Hartree
    return points, reference.info["bands"][ends, theirs - FILLED : theirs + EMPTY] - own


def band_equations(reference: Atoms, corrections: Corrections) -> tuple[np.ndarray, np.ndarray]:
    """What the levels still lack (k, band), and their `level_slopes`."""
    cutoff = (
        min(ROUGH_CUTOFF * max(CUTOFFS[symbol] for symbol in reference.symbols), ENOUGH_FOR_BANDS) * Hartree
    )
    calculation = _solved(reference, Settings("pbe", cutoff=cutoff, tolerance=2e-3, corrections=corrections))
    (points, missing), filled = _band_differences(reference, calculation), calculation.crystal.occupied
    return missing / Hartree, level_slopes(calculation, points, slice(filled - FILLED, filled + EMPTY))


def difference(reference: Atoms, corrections: Corrections | bool) -> Difference:
    calculation = _solved(reference, Settings("pbe", tolerance=3e-4, corrections=corrections))
    found, bands = results.derivatives(calculation), _band_differences(reference, calculation)[1]
    return Difference(  # pw.x's energy is the free energy
        reference.get_potential_energy() - results.energies(calculation)["free_energy"],
        reference.get_forces() - found["forces"],
        reference.get_stress() - found["stress"],
        bands[:, FILLED] - bands[:, FILLED - 1],
    )
