"""What a worker does with one structure: relaxes it on a coarse k-mesh, then solves it at the defaults."""

import time
from dataclasses import dataclass, replace

from ase import Atoms
from ase.constraints import FixSymmetry

from deltaks import results, uncertainty
from deltaks.calculation import Calculation, Restart
from deltaks.calculators import DeltaKS
from deltaks.corrections import load_corrections
from deltaks.errors import ConvergenceError
from deltaks.model.functional import DeltaModel
from deltaks.settings import Settings
from deltaks.workflows.campaign.phases import Phase
from deltaks.workflows.properties.relaxation import (
    FAR_STRAIN,
    SYMMETRY_TOLERANCE,
    descend,
    evaluated,
    step_from,
)

EXPANSION, BULK_SLOPE = 1.04, 5.0  # the volume at which the pressure is taken; dB/dP, as halides have it


@dataclass(frozen=True)
class Protocol:
    """All that a result depends on besides its structure and model. Databases store these names."""

    fmax: float = 0.03
    steps: int = 120
    kspacing: float = 0.26  # of a candidate's relaxation
    rival_kspacing: float = 0.36  # of a competing phase's, whose bands are flat
    rival_final_kspacing: float = 0.27
    tolerance: float = 6e-4
    final_tolerance: float = 2e-4
    dispersion: str = "d3"


def _relax(frames: list[Atoms], calculator: DeltaKS, freedom: str, protocol: Protocol) -> None:
    """Goes on from the last of `frames`, and adds to them until it has converged."""
    start = len(frames) - 1
    for atoms in descend(frames, calculator, freedom, protocol.fmax, (FAR_STRAIN, FAR_STRAIN), start):
        if len(frames) - start >= protocol.steps:
            raise ConvergenceError(
                f"the relaxation did not reach {protocol.fmax:g} eV/Å in {protocol.steps} steps"
            )
        frames.append(evaluated(atoms, calculator))


def _pressure(frame: Atoms) -> float:
    return -frame.get_stress()[:3].mean()


def _bulk_modulus(frames: list[Atoms], calculator: DeltaKS, protocol: Protocol) -> float:
    """From the pressure at one larger volume, where shape and atoms relax again, by Murnaghan's equation."""
    start, expanded = frames[-1], frames[-1].copy()
    expanded.set_cell(expanded.cell * EXPANSION ** (1 / 3), scale_atoms=True)
    frames = [*frames, evaluated(expanded, calculator)]
    _relax(frames, calculator, "shape", protocol)
    drop = _pressure(start) - _pressure(frames[-1])
    return BULK_SLOPE * (drop / (1 - EXPANSION**-BULK_SLOPE) - _pressure(start))


def _gaps(calculation: Calculation) -> dict[str, float]:
    gaps = results.gaps(calculation)
    found = {"hybrid_gap": gaps["band_gap"], "direct_gap": gaps["direct_gap"]}
    found["hybrid_gap_soc"] = results.spin_orbit_gap(calculation)["band_gap_soc"]
    if uncertainty.is_calibrated(calculation):
        found["gap_uncertainty"] = results.gap_uncertainty(calculation)["band_gap_uncertainty"]
    return found


def _properties(atoms: Atoms, phase: Phase, settings: Settings, restart: Restart | None) -> dict[str, float]:
    """From the last SCF: the energy, and for a candidate its gaps."""
    calculation = settings.solve(atoms, restart=restart)
    found = {"energy": results.energies(calculation)["energy"]}
    found |= {} if phase.competes else _gaps(calculation)
    return {name: float(value) for name, value in found.items()}


def _relaxing_calculator(atoms: Atoms, phase: Phase, protocol: Protocol, settings: Settings) -> DeltaKS:
    """It also constrains `atoms` to keep their symmetry."""
    atoms.constraints = [FixSymmetry(atoms, SYMMETRY_TOLERANCE)]
    return DeltaKS(
        model=settings.model,
        device=settings.device,
        dispersion=protocol.dispersion,
        reference_cell=atoms.cell[:],
        kspacing=protocol.rival_kspacing if phase.competes else protocol.kspacing,
        tolerance=protocol.tolerance,
        extrapolate=True,  # only the last structure must lie in the model's domain
    )


def _relaxed(phase: Phase, protocol: Protocol, settings: Settings) -> tuple[Atoms, Restart, dict[str, float]]:
    atoms = phase.atoms()
    calculator = _relaxing_calculator(atoms, phase, protocol, settings)
    frames = [evaluated(atoms, calculator)]
    _relax(frames, calculator, "free", protocol)
    atoms, restart = step_from(frames, "free"), calculator.calculation.restart
    found = {} if phase.competes else {"bulk_modulus": float(_bulk_modulus(frames, calculator, protocol))}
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
        settings = replace(settings, kspacing=protocol.rival_final_kspacing if phase.competes else None)
    else:
        trained, restart, found = model.description, None, {}
        settings = replace(
            settings, method="hse06", model=None, basis=trained.basis, pseudo=trained.pseudo,
            corrections=load_corrections(trained.corrections) or False,
        )  # fmt: skip
    found |= _properties(atoms, phase, settings, restart)
    return atoms, found | {"seconds": time.process_time() - began}
