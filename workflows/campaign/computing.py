"""What a worker does with one structure: relaxes it on a coarse k-mesh, then solves it at the defaults."""

import time
from dataclasses import dataclass, replace

import numpy as np
from ase import Atoms
from ase.constraints import FixSymmetry

from deltaks import results, uncertainty
from deltaks.calculation import Calculation, Restart, strain_between
from deltaks.calculators import DeltaKS
from deltaks.corrections import load_corrections
from deltaks.errors import ConvergenceError
from deltaks.model.functional import DeltaModel
from deltaks.settings import Settings
from deltaks.workflows.campaign.phases import Phase
from deltaks.workflows.optimiser import next_structure
from deltaks.workflows.relaxation import FAR_STRAIN, SYMMETRY_TOLERANCE, evaluated, residual

EXPANSION, BULK_SLOPE = 1.04, 5.0  # the volume at which the pressure is taken; dB/dP, as halides have it


@dataclass(frozen=True)
class Protocol:
    """All that a result depends on besides its structure and model."""

    fmax: float = 0.03
    steps: int = 120
    kspacing: float = 0.26  # of a candidate's relaxation
    rival_kspacing: float = 0.36  # of a competing phase's, whose bands are flat
    rival_final_kspacing: float = 0.27
    tolerance: float = 6e-4
    final_tolerance: float = 2e-4
    dispersion: str = "d3"


def _descend(frames: list[Atoms], calculator: DeltaKS, freedom: str, protocol: Protocol) -> Atoms:
    """Adds to `frames` until the last is converged, and returns the step after it."""
    comparable = 1
    for _ in range(protocol.steps):
        ahead = next_structure(frames, comparable, freedom)
        if residual(frames[-1], freedom) < protocol.fmax:
            return ahead
        comparable += 1
        if strain_between(np.array(calculator.parameters["reference_cell"]), ahead.cell[:]) > FAR_STRAIN:
            comparable = 1
            calculator.set(reference_cell=ahead.cell[:])
        frames.append(evaluated(ahead, calculator))
    raise ConvergenceError(f"the relaxation did not reach {protocol.fmax:g} eV/Å in {protocol.steps} steps")


def _pressure(frame: Atoms) -> float:
    return -frame.get_stress()[:3].mean()


def _bulk_modulus(frames: list[Atoms], calculator: DeltaKS, protocol: Protocol) -> float:
    """From the pressure at one larger volume, where shape and atoms relax again, by Murnaghan's equation."""
    start, expanded = frames[-1], frames[-1].copy()
    expanded.set_cell(expanded.cell * EXPANSION ** (1 / 3), scale_atoms=True)
    frames = [*frames, evaluated(expanded, calculator)]
    _descend(frames, calculator, "shape", protocol)
    drop = _pressure(start) - _pressure(frames[-1])
    return BULK_SLOPE * (drop / (1 - EXPANSION**-BULK_SLOPE) - _pressure(start))


def _gaps(calculation: Calculation) -> dict[str, float]:
    gaps = results.gaps(calculation)
    found = {"hybrid_gap": gaps["band_gap"], "direct_gap": gaps["direct_gap"]}
    found["hybrid_gap_soc"] = results.spin_orbit_gap(calculation)["band_gap_soc"]
    if uncertainty.is_calibrated(calculation):
        found["gap_uncertainty"] = results.gap_uncertainty(calculation)["band_gap_uncertainty"]
    return found


def properties(atoms: Atoms, phase: Phase, settings: Settings, restart: Restart | None) -> dict[str, float]:
    """From the last SCF: the energy, and for a candidate its gaps."""
    options = settings.options()
    calculation = Calculation(settings.cell(atoms, options), settings.kpoints(atoms), options, restart)
    calculation.solve()
    calculation.require_gap()
    found = {"energy": results.energies(calculation)["energy"]}
    found |= {} if phase.kind == "rival" else _gaps(calculation)
    return {name: float(value) for name, value in found.items()}


def relaxing_calculator(atoms: Atoms, phase: Phase, protocol: Protocol, settings: Settings) -> DeltaKS:
    """It also constrains `atoms` to keep their symmetry."""
    atoms.constraints = [FixSymmetry(atoms, SYMMETRY_TOLERANCE)]
    return DeltaKS(
        model=settings.model,
        device=settings.device,
        dispersion=protocol.dispersion,
        reference_cell=atoms.cell[:],
        kspacing=protocol.rival_kspacing if phase.kind == "rival" else protocol.kspacing,
        tolerance=protocol.tolerance,
        extrapolate=True,  # only the last structure must lie in the model's domain
    )


def _relaxed(phase: Phase, protocol: Protocol, settings: Settings) -> tuple[Atoms, Restart, dict[str, float]]:
    atoms = phase.atoms()
    calculator = relaxing_calculator(atoms, phase, protocol, settings)
    frames = [evaluated(atoms, calculator)]
    atoms, restart = _descend(frames, calculator, "free", protocol), calculator.calculation.restart
    found = (
        {} if phase.kind == "rival" else {"bulk_modulus": float(_bulk_modulus(frames, calculator, protocol))}
    )
    atoms = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)
    return atoms, restart, found | {"relaxation_steps": float(len(frames))}


def compute(
    protocol: Protocol, model: DeltaModel, device: str, job: tuple[Phase, Atoms | None]
) -> tuple[Atoms, dict[str, float]]:
    """The relaxed structure and its properties, in ASE's units. A given structure gets HSE06 as it is."""
    began, (phase, atoms) = time.process_time(), job
    settings = Settings(
        model=model, device=device, dispersion=protocol.dispersion, tolerance=protocol.final_tolerance
    )
    if atoms is None:
        atoms, restart, found = _relaxed(phase, protocol, settings)
        settings = replace(
            settings, kspacing=protocol.rival_final_kspacing if phase.kind == "rival" else None
        )
    else:
        trained, restart, found = model.description, None, {}
        settings = replace(
            settings, method="hse06", model=None, basis=trained.basis, pseudo=trained.pseudo,
            corrections=load_corrections(trained.corrections) or False,
        )  # fmt: skip
    found |= properties(atoms, phase, settings, restart)
    return atoms, found | {"seconds": time.process_time() - began}
