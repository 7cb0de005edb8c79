"""SCFs that `relax` needs beside ASE's optimisers, from the same cells: `python benchmarks/optimisers.py`.

Each row goes to results/optimisers.json as it ends, and a stored one is not run again.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from ase.optimize.precon import Exp, PreconLBFGS

from deltaks.calculators import DeltaKS
from deltaks.io.files import write_json
from deltaks.workflows import build, relax
from deltaks.workflows.properties.relaxation import residual

RESULTS = Path(__file__).with_name("results") / "optimisers.json"
FMAX, MOST = 0.02, 60  # eV/Å, as `relax` measures it; SCFs
SETTINGS: dict[str, Any] = {"kspacing": 0.35, "dispersion": "d3", "tolerance": 2e-4, "extrapolate": True}
THEIRS: dict[str, Callable[[Atoms], Any]] = {
    "BFGS": lambda atoms: BFGS(FrechetCellFilter(atoms), logfile=None),
    "PreconLBFGS": lambda atoms: PreconLBFGS(atoms, precon=Exp(A=3), variable_cell=True, logfile=None),
}


class Finished(Exception):
    pass


class Counted(DeltaKS):
    """Stops any optimiser at the first structure that `relax` would accept."""

    count = 0

    def calculate(self, atoms: Any = None, properties: Any = None, system_changes: Any = ()) -> None:
        super().calculate(atoms, ("energy", "forces", "stress"), system_changes)
        self.count += bool(system_changes)
        frame = self.atoms.copy()
        frame.calc = SinglePointCalculator(
            frame, forces=self.results["forces"], stress=self.results["stress"]
        )
        if residual(frame, "free") < FMAX or self.count == MOST:
            raise Finished


def theirs(name: str, atoms: Atoms) -> dict[str, float]:
    atoms.calc = Counted(reference_cell=atoms.cell[:], **SETTINGS)
    with suppress(Finished):
        THEIRS[name](atoms).run(1e-5)
    return {"SCFs": atoms.calc.count, "energy": atoms.calc.results["energy"]}


def ours(atoms: Atoms) -> dict[str, float]:
    found = relax(atoms, cell=True, fmax=FMAX, reference_cell=atoms.cell[:], **SETTINGS)
    return {"SCFs": len(found.frames), "energy": found.summary["energy"]}


if __name__ == "__main__":
    results = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    for formula, phase in ("CsGeBr3", "cubic"), ("RbPbI3", "tetragonal"), ("MASnI3", "cubic"):
        for name in "relax", *THEIRS:
            if name not in results.setdefault(formula, {}):
                (start := build(formula, phase)).rattle(0.03, seed=1)
                results[formula][name] = ours(start) if name == "relax" else theirs(name, start)
                write_json(RESULTS, results, indent=1)
                print(formula, name, results[formula][name], flush=True)
