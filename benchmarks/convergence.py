"""Whether the SCF converges by default: `python benchmarks/convergence.py DATA [PART…]`.

DATA holds the Materials Project's perovskites. Each row goes to results/convergence.json as it ends.
"""

import argparse
import gzip
import time
from collections.abc import Callable, Iterator
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.io import read
from ase.units import Hartree
from cells import cubic
from rows import measure

from deltaks import defaults
from deltaks.calculators import DeltaKS
from deltaks.crystals.oxidation import ANIONS, starting_moments
from deltaks.errors import DeltaKSError

RESULTS = Path(__file__).parent / "results" / "convergence.json"
CELLS, MOST_ATOMS = 200, 10
Rows = Iterator[tuple[str, Callable[[], dict[str, Any]]]]


def outcome(atoms: Atoms, properties: tuple[str, ...] = (), **parameters: Any) -> dict[str, Any]:
    steps, start = [], time.process_time()
    calculator = DeltaKS(progress=steps.append, **parameters)
    try:
        found = {name: calculator.get_property(name, atoms) for name in ("energy", "magmom", *properties)}
        found["spin"] = calculator.get_spin_polarized()
    except DeltaKSError as error:
        found = {"error": str(error)}
    return found | {"steps": len(steps), "seconds": time.process_time() - start}


def _drawn(data: Path) -> Iterator[tuple[str, Atoms]]:
    """Every third cell has an open shell."""
    text = gzip.decompress((data / "screening" / "mp_structures.extxyz.gz").read_bytes()).decode()
    cells = [atoms for atoms in read(StringIO(text), ":", "extxyz") if len(atoms) <= MOST_ATOMS]
    closed, open_shell = [], []
    for index in np.random.default_rng(2027).permutation(len(cells)):
        symbols = cells[index].get_chemical_symbols()
        if set(symbols) <= defaults.CUTOFFS.keys() and not ANIONS.isdisjoint(symbols):
            (open_shell if starting_moments(symbols).any() else closed).append(cells[index])
    for number in range(CELLS):
        atoms = (open_shell if number % 3 == 0 else closed).pop()
        yield f"{number} {atoms.info['formula']}", atoms


def database(data: Path) -> Rows:
    """On the coarsest density mesh that is accepted, and fewer k-points, to save time."""
    for name, atoms in _drawn(data):
        cutoff = defaults.LEAST_CUTOFF_SHARE * max(defaults.CUTOFFS[symbol] for symbol in atoms.symbols)
        settings = {"cutoff": max(cutoff, defaults.LEAST_CUTOFF) * Hartree + 1, "kspacing": 0.4}
        yield name, partial(outcome, atoms, method="pbe", **settings)


def vacancies(_: Path) -> Rows:
    atoms = cubic("CsPbBr3") * 2
    del atoms[2]
    for method in "delta", "pbe":
        yield from (
            (f"{method}, charge {q}", partial(outcome, atoms, method=method, charge=q)) for q in (0, 1)
        )


def slabs(_: Path) -> Rows:
    """Two cells thick and stoichiometric, so the faces differ. LaAlO3's layers are charged."""
    for formula, side, method in ("CsPbBr3", 5.95, "delta"), ("LaAlO3", 3.81, "pbe"):
        for vacuum in 10, 15, 20:
            atoms = cubic(formula, side) * (1, 1, 2)
            atoms.center(vacuum / 2, axis=2)
            yield f"{formula}, {vacuum} Å", partial(outcome, atoms, ("work_functions",), method=method)


PARTS = {part.__name__: part for part in (vacancies, slabs, database)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar=" ".join(PARTS))
    parser.add_argument("--backwards", action="store_true", help="for a second process, to share the work")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        for name, compute in list(PARTS[part](arguments.data))[:: -1 if arguments.backwards else 1]:
            measure(RESULTS, (part, name), compute)
