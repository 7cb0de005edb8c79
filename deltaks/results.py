"""A solved calculation's results in ASE's units and conventions."""

from typing import Any

from ase.stress import full_3x3_to_voigt_6_stress
from ase.units import Bohr, Hartree

from deltaks import uncertainty
from deltaks.calculation import SUSPECT_GAP, Calculation


def energies(calculation: Calculation) -> dict[str, Any]:
    """With smearing, `energy` is extrapolated to zero width, and the forces are those of `free_energy`."""
    free, entropy_term = calculation.solution.energy, calculation.solution.filling.entropy_term
    return {"energy": (free + entropy_term / 2) * Hartree, "free_energy": free * Hartree}


def derivatives(calculation: Calculation) -> dict[str, Any]:
    forces, stress = calculation.forces_and_stress
    return {
        "forces": forces * (Hartree / Bohr),
        "stress": full_3x3_to_voigt_6_stress(stress) * (Hartree / Bohr**3),
    }


def gaps(calculation: Calculation) -> dict[str, Any]:
    edges = calculation.spectrum.edges
    if calculation.options.convergence.needs_gap and (edges is None or edges.gap < SUSPECT_GAP):
        calculation.edges  # noqa: B018 (this raises if there is no gap without spin-orbit coupling)
    if edges is None:
        return {"band_gap": 0.0, "direct_gap": 0.0, "vbm_kpoint": None, "cbm_kpoint": None}
    return {
        "band_gap": edges.gap * Hartree,
        "direct_gap": edges.direct.energy * Hartree,
        "vbm_kpoint": edges.valence.kpoint,
        "cbm_kpoint": edges.conduction.kpoint,
    }


def spin_orbit_gap(calculation: Calculation) -> dict[str, Any]:
    edges = calculation.spinor.edges
    return {"band_gap_soc": edges.gap * Hartree if edges else 0.0}


def gap_uncertainty(calculation: Calculation) -> dict[str, Any]:
    return {"band_gap_uncertainty": uncertainty.gap_uncertainty(calculation) * Hartree}


def force_uncertainty(calculation: Calculation) -> dict[str, Any]:
    return {"force_uncertainty": uncertainty.force_uncertainty(calculation) * (Hartree / Bohr)}


def uncertainties(calculation: Calculation) -> dict[str, Any]:
    """Nothing, unless the model is calibrated."""
    if not uncertainty.is_calibrated(calculation):
        return {}
    return gap_uncertainty(calculation) | force_uncertainty(calculation)


def ase_results(calculation: Calculation) -> dict[str, Any]:
    return energies(calculation) | derivatives(calculation) | gaps(calculation)
