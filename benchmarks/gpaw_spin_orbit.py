"""GPAW's spin-orbit shifts of the PBE gap at R, added to `results/gpaw_spin_orbit.json`. Use GPAW's Python.

GPAW's operator is Pauli's, which overstates the coupling near a heavy nucleus and does not converge with
the number of bands. So the shift is also taken with the relativistic mass in it, as VASP has it.
"""

import json
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from ase.units import alpha
from cells import UNINVERTED, cubic
from gpaw import GPAW, PW, FermiDirac, spinorbit

RESULTS = Path(__file__).parent / "results" / "gpaw_spin_orbit.json"
BANDS = 80
pauli = spinorbit.get_radial_potential_derivative


def with_mass(setup: Any, *arguments: Any) -> np.ndarray:
    """dV/dr over M², with M = 1 − V/2c² in the nucleus's potential."""
    r = setup.xc_correction.rgd.r_g.clip(min=1e-12)
    return pauli(setup, *arguments) / (1 + setup.Z * alpha**2 / (2 * r)) ** 2


def shift(corner: Any, bands: int) -> float:
    filled = round(corner.get_number_of_electrons()) // 2
    spinors = spinorbit.soc_eigenstates(corner, n2=bands)[0]
    # The gap counts as negative if the scalar valence band ends up on top.
    weights = (np.abs(spinors.v_mn[:, 2 * filled - 2 : 2 * filled]) ** 2).sum(1)
    gap = np.diff(spinors.eig_m)[2 * filled - 1] * np.sign(weights[2 * filled - 1] - weights[2 * filled])
    return round(float(gap - np.diff(corner.get_eigenvalues(0))[filled - 1]), 4)


if __name__ == "__main__":
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in sorted(set(UNINVERTED) - set(results)):
        atoms, mesh = cubic(name, UNINVERTED[name]), {"size": (4, 4, 4), "gamma": True}
        atoms.calc = GPAW(mode=PW(500), xc="PBE", kpts=mesh, occupations=FermiDirac(0.001), txt=None)
        atoms.get_potential_energy()
        corner = atoms.calc.fixed_density(
            kpts=[(0.5, 0.5, 0.5)], symmetry="off", nbands=BANDS + 20, convergence={"bands": BANDS}, txt=None
        )
        counts = {"default bands": atoms.calc.get_number_of_bands(), f"{BANDS} bands": BANDS}
        results[name] = {f"GPAW, {label}": shift(corner, count) for label, count in counts.items()}
        with patch.object(spinorbit, "get_radial_potential_derivative", with_mass):
            results[name] |= {f"with mass, {label}": shift(corner, count) for label, count in counts.items()}
        RESULTS.write_text(json.dumps(results) + "\n")
