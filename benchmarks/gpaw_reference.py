"""PBE in GPAW for the cells of `cells.py`, added to `results/gpaw.json`. Run it with GPAW's Python."""

import json
from pathlib import Path

from ase.dft.bandgap import bandgap
from cells import LATTICE, MAIN, kmesh, rattled
from gpaw import GPAW, PW, FermiDirac

RESULTS = Path(__file__).parent / "results" / "gpaw.json"

if __name__ == "__main__":
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    # The defaults were chosen on seed 0. Seed 1 checks them.
    for name, seed in [(name, 0) for name in LATTICE] + [(name, 1) for name in MAIN]:
        if f"{name}/{seed}" in results:
            continue
        atoms = rattled(name, seed)
        atoms.calc = GPAW(
            mode=PW(800 if "N" in atoms.symbols else 600),
            xc="PBE",
            kpts={"size": kmesh(name), "gamma": True},
            occupations=FermiDirac(0.001),
            convergence={"density": 1e-5, "bands": "CBM+0.5"},
            txt=None,
        )
        results[f"{name}/{seed}"] = {
            "forces": atoms.get_forces().round(5).tolist(),
            "stress": atoms.get_stress().round(7).tolist(),
            "gap": round(float(bandgap(atoms.calc)[0]), 5),
        }
        RESULTS.write_text(json.dumps(results) + "\n")
