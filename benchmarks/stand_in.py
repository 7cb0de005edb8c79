"""A campaign whose calculations are made up, to test and time all that surrounds them.

`python benchmarks/stand_in.py CONFIG FOLDER LOG WORKERS SECONDS` runs one. Each job takes SECONDS, and adds
its name to the file LOG as it starts.
"""

import sys
import time
import zlib
from functools import partial
from pathlib import Path
from typing import Any

from ase import Atoms

from deltaks.errors import NoGapError

WIDENING = {"Cl": 0.4, "Br": 0.2, "Ge": 0.9, "Pb": 1.2}  # eV of gap for each of these in five atoms


def compute(log: Path | None, seconds: float, *arguments: Any) -> tuple[Atoms, dict[str, float]]:
    """Competing phases and CsSnI3 have zero energy, and chlorides less. Rubidium tin iodide is a metal."""
    phase, given = arguments[-1]
    if log:
        with log.open("a") as file:
            file.write(f"{phase} {phase.kind}\n")
    time.sleep(seconds)
    if (phase.formula, phase.kind) == ("RbSnI3", "candidate"):
        raise NoGapError
    atoms = phase.atoms() if given is None else given
    atoms = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)
    if phase.competes:
        return atoms, {"energy": 0.0}
    gap = 0.9 + 5 * sum(WIDENING.get(symbol, 0) for symbol in atoms.symbols) / len(atoms)
    energy = 0.01 * atoms.symbols.count("Rb") - 0.02 * atoms.symbols.count("Cl")
    bulk = 0.1 + zlib.crc32(phase.formula.encode()) % 100 / 1e4
    return atoms, {"energy": energy, "hybrid_gap": gap, "hybrid_gap_soc": gap - 0.4, "bulk_modulus": bulk}


def main(config: str, folder: str, log: str, workers: str, seconds: str) -> None:
    from deltaks.workflows.campaign.config import read_config
    from deltaks.workflows.campaign.loop import Campaign
    from deltaks.workflows.executor import Executor

    job = partial(compute, Path(log), float(seconds))
    with Executor(int(workers), 1).open() as runner:
        Campaign(read_config(Path(config)), Path(folder), runner=runner, compute=job).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
