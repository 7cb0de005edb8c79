"""The jobs that training and testing run on each label: a self-consistent Δ-KS calculation, and its use."""

from dataclasses import replace

import numpy as np
from ase import Atoms
from ase.units import Bohr, Hartree

from deltaks.calculation import Calculation, calculate
from deltaks.corrections import load_corrections
from deltaks.engine.lattice.kpoints import sparse
from deltaks.engine.scf.filling import gap_of
from deltaks.model.functional import DeltaModel
from deltaks.settings import LOWEST_CUTOFF, Settings
from deltaks.training.equations import Equations, equations
from deltaks.training.geometric_fit import Remainder
from deltaks.training.labels import Label

FIT_TOLERANCE, FORCE_TOLERANCE = 4e-4, 1.5e-4  # bands are then good to a meV, and forces to 1 meV/Å
# The first fit takes only orbitals from its SCF, and they need little precision.
ROUGH_TOLERANCE, ROUGH_CUTOFF = 4e-3, 0.6


def solve_anyway(atoms: Atoms, kpoints: np.ndarray, settings: Settings) -> Calculation:
    """Without asking for a gap, or for bonding that the model knows."""
    options = replace(settings, extrapolate=True).options()
    options = replace(options, any_cutoff=True, convergence=replace(options.convergence, needs_gap=False))
    return calculate(settings.cell(atoms, options), kpoints, options)


def solve_like(
    label: Label, model: DeltaModel, device: str, tolerance: float = Settings.tolerance
) -> Calculation:
    """Δ-KS at the label's own settings, so that errors of mesh and cutoff cancel."""
    model.check(label.provenance.fingerprints)
    origin = label.provenance
    # Another code's result holds what the fixed corrections stand for. One of ours has those that it records.
    corrections = load_corrections(model.description.corrections if origin.imported else origin.corrections)
    settings = Settings(
        model=model,
        cutoff=origin.cutoff,
        device=device,
        tolerance=tolerance,
        corrections=corrections or False,
    )
    return solve_anyway(label.atoms, label.kpoints, settings)


def first_equations(model: DeltaModel, device: str, label: Label) -> Equations:
    """For a model that is still zero."""
    provenance = replace(label.provenance, cutoff=max(ROUGH_CUTOFF * label.provenance.cutoff, LOWEST_CUTOFF))
    few = sparse(label.atoms.cell[:] / Bohr)
    rough = replace(label, provenance=provenance, kpoints=min(few, label.kpoints, key=len))
    return equations(solve_like(rough, model, device, ROUGH_TOLERANCE), label)


def later_equations(model: DeltaModel, device: str, label: Label) -> Equations:
    return equations(solve_like(label, model, device, FIT_TOLERANCE), label)


def remainder(model: DeltaModel, device: str, label: Label) -> tuple[Remainder, float]:
    """With the error of the gap on the label's k-points, which is NaN if the label has none."""
    calculation, target = solve_like(label, model, device, FORCE_TOLERANCE), label.hse06.bands / Hartree
    error = np.nan
    if (known := label.has_edges).any():
        bands = calculation.bands(label.band_kpoints[known])
        error = gap_of(bands, label.occupied) - gap_of(target[known], label.occupied)
    return Remainder.of(calculation, label), error
