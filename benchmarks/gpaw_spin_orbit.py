"""GPAW's PBE gaps at R, without and with spin-orbit coupling, added to `results/gpaw_spin_orbit.json`.

Run it with GPAW's Python.
"""

import json
from pathlib import Path

import numpy as np
from cells import UNINVERTED, cubic
from gpaw import GPAW, PW, FermiDirac
from gpaw.spinorbit import soc_eigenstates

RESULTS = Path(__file__).parent / "results" / "gpaw_spin_orbit.json"

if __name__ == "__main__":
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in sorted(set(UNINVERTED) - set(results)):
        atoms, mesh = cubic(name, UNINVERTED[name]), {"size": (4, 4, 4), "gamma": True}
        atoms.calc = GPAW(mode=PW(500), xc="PBE", kpts=mesh, occupations=FermiDirac(0.001), txt=None)
        atoms.get_potential_energy()
        corner = atoms.calc.fixed_density(
            kpts=[(0.5, 0.5, 0.5)], symmetry="off", nbands=100, convergence={"bands": 80}, txt=None
        )
        electrons = round(atoms.calc.get_number_of_electrons())
        scalar, spinors = corner.get_eigenvalues(0), soc_eigenstates(corner, n2=80).eigenvalues()[0]
        gaps = np.diff(scalar)[electrons // 2 - 1], np.diff(spinors)[electrons - 1]
        results[name] = np.round(gaps, 4).tolist()
        RESULTS.write_text(json.dumps(results) + "\n")
