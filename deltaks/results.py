"""A solved calculation's results in ASE's units and conventions."""

from typing import Any

import numpy as np
from ase.stress import full_3x3_to_voigt_6_stress
from ase.units import Bohr, Hartree

from deltaks import uncertainty
from deltaks.calculation import SUSPECT_GAP, Calculation
from deltaks.densities.moments import atomic_moments
from deltaks.densities.surfaces import vacuum_levels

VACUUM_NAMES = "vacuum_levels", "work_functions", "ionisation_energies", "electron_affinities"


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
    options = calculation.options
    if (
        options.convergence.needs_gap
        and not options.electrons.partly_filled
        and (edges is None or edges.gap < SUSPECT_GAP)
    ):
        calculation.edges  # noqa: B018 (this raises if there is no gap without spin-orbit coupling)
    if edges is None:
        return {"band_gap": 0.0, "direct_gap": 0.0, "vbm_kpoint": None, "cbm_kpoint": None}
    return {
        "band_gap": edges.gap * Hartree,
        "direct_gap": edges.direct.energy * Hartree,
        "vbm_kpoint": edges.valence.kpoint,
        "cbm_kpoint": edges.conduction.kpoint,
    }


def moments(calculation: Calculation) -> dict[str, Any]:
    """In μB. An atom's is that within its sphere, so theirs add up to a little less than the cell's."""
    if calculation.options.electrons.moments is None:
        return {"magmom": 0.0, "magmoms": np.zeros(len(calculation.crystal))}
    up, down = calculation.solution.filling.occupations.sum(2) @ calculation.system.weights
    return {"magmom": float(up - down), "magmoms": atomic_moments(calculation)}


def spin_summary(calculation: Calculation) -> dict[str, Any]:
    """The charge and the moments, where the moments started from, and the smearing that goes with them."""
    options = calculation.options
    return moments(calculation) | {
        "charge": options.electrons.charge,
        "spin_polarised": options.electrons.spins > 1,
        "spin_start": options.electrons.origin,
        "smearing": round(options.convergence.smearing * Hartree, 9),
    }


def vacuum(calculation: Calculation) -> dict[str, Any]:
    """Of a slab. Each entry has its lower face and then its upper one, along the cell's vector across it."""
    if calculation.vacuum is None:
        return dict.fromkeys(VACUUM_NAMES)
    levels, spectrum = vacuum_levels(calculation, calculation.vacuum) * Hartree, calculation.spectrum
    found = {"vacuum_levels": levels, "work_functions": levels - spectrum.fermi_level * Hartree}
    edges = spectrum.edges
    return found | {
        "ionisation_energies": levels - edges.valence.energy * Hartree if edges else None,
        "electron_affinities": levels - edges.conduction.energy * Hartree if edges else None,
    }


def spin_orbit_gap(calculation: Calculation) -> dict[str, Any]:
    edges = calculation.spinor.edges
    return {"band_gap_soc": edges.gap * Hartree if edges else 0.0}


def gap_uncertainty(calculation: Calculation) -> dict[str, Any]:
    return {"band_gap_uncertainty": uncertainty.gap_uncertainty(calculation) * Hartree}


def force_uncertainty(calculation: Calculation) -> dict[str, Any]:
    return {"force_uncertainty": uncertainty.force_uncertainty(calculation) * (Hartree / Bohr)}


def uncertainties(calculation: Calculation) -> dict[str, Any]:
    """Nothing, unless the model is calibrated. A doped cell has no gap to be uncertain of."""
    if not uncertainty.is_calibrated(calculation):
        return {}
    if calculation.scalar.edges is None:
        return force_uncertainty(calculation)
    return gap_uncertainty(calculation) | force_uncertainty(calculation)


def ase_results(calculation: Calculation) -> dict[str, Any]:
    return energies(calculation) | derivatives(calculation) | gaps(calculation)
