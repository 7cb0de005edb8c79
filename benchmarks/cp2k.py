"""Writes a cell as a PBE job for CP2K, and reads the results."""

import re
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import Bohr, GPa, Hartree

CUTOFF = 480  # Ry: that of our density for oxygen and titanium, and low for an oxide in CP2K


def _section(name: str, *lines: str) -> str:
    return "\n".join([f"&{name}", *lines, "&END"])


def job(atoms: Atoms, mesh: tuple[int, int, int]) -> str:
    """With its DZVP basis of short range, on a Monkhorst-Pack mesh."""
    quiet = _section("PRINT", _section("RESTART OFF"))
    dft = _section(
        "DFT",
        "BASIS_SET_FILE_NAME BASIS_MOLOPT",
        "POTENTIAL_FILE_NAME GTH_POTENTIALS",
        _section("MGRID", f"CUTOFF {CUTOFF}", "REL_CUTOFF 40"),
        _section("SCF", "EPS_SCF 1e-5", _section("MIXING", "METHOD BROYDEN_MIXING", "ALPHA 0.6"), quiet),
        _section("KPOINTS", "SCHEME MONKHORST-PACK {} {} {}".format(*mesh)),
        _section("XC", _section("XC_FUNCTIONAL PBE")),
    )
    kinds = (
        _section(f"KIND {s}", "BASIS_SET DZVP-MOLOPT-SR-GTH", "POTENTIAL GTH-PBE") for s in set(atoms.symbols)
    )
    cell = _section(
        "CELL", *("{} {} {} {}".format(name, *row) for name, row in zip("ABC", atoms.cell, strict=True))
    )
    places = _section("COORD", *("{} {} {} {}".format(atom.symbol, *atom.position) for atom in atoms))
    printed = _section("PRINT", _section("FORCES"), _section("STRESS_TENSOR"))
    forces = _section(
        "FORCE_EVAL", "STRESS_TENSOR ANALYTICAL", dft, _section("SUBSYS", cell, places, *kinds), printed
    )
    return f"{_section('GLOBAL', 'RUN_TYPE ENERGY_FORCE')}\n{forces}\n"


def read_results(output: str) -> dict[str, Any]:
    """In ASE's units."""
    assert "SCF run converged" in output
    rows = re.findall(
        r"^ +\d+ +\d+ +[A-Z][a-z]?((?: +\S+){3})$", output.rpartition("ATOMIC FORCES in")[2], re.MULTILINE
    )
    return {
        "forces": np.array([row.split() for row in rows], float) * Hartree / Bohr,
        "pressure": float(re.findall(r"1/3 Trace +(\S+)", output)[-1]) * GPa,
    }
