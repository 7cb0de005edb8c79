"""A solved calculation's results in ASE's units and conventions."""

from typing import Any

from ase.stress import full_3x3_to_voigt_6_stress
from ase.units import Bohr, Hartree

from deltaks.calculation import Calculation


def energies(calculation: Calculation) -> dict[str, Any]:
    return dict.fromkeys(["energy", "free_energy"], calculation.solution.energy * Hartree)


def derivatives(calculation: Calculation) -> dict[str, Any]:
    forces, stress = calculation.forces_and_stress
    return {
        "forces": forces * (Hartree / Bohr),
        "stress": full_3x3_to_voigt_6_stress(stress) * (Hartree / Bohr**3),
    }


def gaps(calculation: Calculation) -> dict[str, Any]:
    edges = calculation.edges
    return {
        "band_gap": edges.gap * Hartree,
        "direct_gap": edges.direct.energy * Hartree,
        "vbm_kpoint": edges.valence.kpoint,
        "cbm_kpoint": edges.conduction.kpoint,
    }


def ase_results(calculation: Calculation) -> dict[str, Any]:
    return energies(calculation) | derivatives(calculation) | gaps(calculation)
