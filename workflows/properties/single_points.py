"""Everything that one SCF gives, and the statistics of several orderings of an alloy."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from ase import Atoms

from deltaks.errors import InputError
from deltaks.results import ase_results, spin_orbit_gap, spin_summary, uncertainties, vacuum
from deltaks.uncertainty import reaches_other_codes
from deltaks.workflows.parameters import solved

LIGHTEST_COUPLED = 29  # copper; in lighter elements, spin-orbit coupling moves a gap by less than 0.1 eV


def single_point(atoms: Atoms, **parameters: Any) -> dict[str, Any]:
    """What `deltaks scf --json` prints. The parameters are the calculator's."""
    start, calculation = time.perf_counter(), solved(atoms, parameters).calculation
    options, results = calculation.options, ase_results(calculation) | uncertainties(calculation)
    results |= spin_summary(calculation) | (vacuum(calculation) if calculation.vacuum else {})
    if options.soc or atoms.numbers.max() >= LIGHTEST_COUPLED:
        with suppress(InputError):  # a potential of the user's choice may have no spin-orbit part
            results |= spin_orbit_gap(calculation)
    if "force_uncertainty" in results:
        results["uncertainty_against"] = "other codes" if reaches_other_codes(calculation) else "deltaks"
    return results | {
        "target": options.model.description.training.get("target", "HSE06")
        if options.model
        else options.method.title,
        "corrections": bool(calculation.corrections_edition),
        "converged": True,
        "method": options.method.name,
        "soc": options.soc,
        "dispersion": options.dispersion,
        "formula": atoms.get_chemical_formula("metal"),
        "symbols": atoms.get_chemical_symbols(),
        "kpoints": len(calculation.system.mesh_kpoints),
        "mesh": calculation.meshes.shape(),
        "steps": calculation.solution.steps,
        "seconds": time.perf_counter() - start,
    }


def gap_statistics(results: Sequence[dict[str, Any]]) -> dict[str, float]:
    """The mean and the sample standard deviation of the gaps; nothing unless the composition is one."""
    compositions = {Atoms(result["symbols"]).get_chemical_formula(empirical=True) for result in results}
    statistics: dict[str, float] = {}
    if len(results) > 1 and len(compositions) == 1:
        for name in [name for name in ("band_gap", "band_gap_soc") if all(name in r for r in results)]:
            gaps = np.array([result[name] for result in results])
            statistics |= {f"{name}_mean": float(gaps.mean()), f"{name}_std": float(gaps.std(ddof=1))}
    return statistics
