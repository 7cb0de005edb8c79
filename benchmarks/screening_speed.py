"""Screening speed beside matminer's Magpie features with a random forest, in CPU seconds on one thread.

Usage: python benchmarks/screening_speed.py PYTHON_WITH_MATMINER [LARGEST]
matminer needs an older pandas, so it runs in an environment of its own.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from deltaks.screening import enumerate_candidates
from deltaks.screening.species import ELEMENTS

# Each side prints the time from a list of formulas to predictions, once its libraries are imported.
OURS = """
import sys, time
from deltaks.screening import screen
formulas = open(sys.argv[1]).read().split()
start = time.process_time()
screen(formulas)
print(time.process_time() - start)
"""
PEER = """
import sys, time
import numpy as np
from matminer.featurizers.composition import ElementProperty
from pymatgen.core import Composition
from sklearn.ensemble import RandomForestRegressor
formulas = open(sys.argv[1]).read().split()
start = time.process_time()
magpie = ElementProperty.from_preset("magpie")
magpie.set_n_jobs(1)
x = np.nan_to_num(magpie.featurize_many([Composition(f) for f in formulas], pbar=False))
training = time.process_time()
forest = RandomForestRegressor(100, max_features=0.1).fit(x[:3000], x[:3000, 45])
start += time.process_time() - training  # training is not part of screening
forest.predict(x)
print(time.process_time() - start)
"""


def run(*command: object) -> tuple[str, float]:
    """What a command prints, and the CPU time of its whole process."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(
        list(map(str, command)), env=os.environ | threads, check=True, capture_output=True, text=True
    )
    return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main(peer: str, largest: int = 1_000_000) -> None:
    metals = [e.symbol for e in ELEMENTS if (e.is_metal or e.is_metalloid) and e.Z < 84]
    formulas = enumerate_candidates(metals, metals, "O S Se F Cl Br I", families=["double"]).formula
    with tempfile.TemporaryDirectory() as folder:
        listed, out = Path(folder, "list.txt"), Path(folder, "out.csv")
        for n in sorted({10, 20_000, largest // 10, largest}):
            listed.write_text("\n".join(formulas.sample(n, random_state=0, replace=n > len(formulas))))
            _, seconds = run(Path(sys.executable).with_name("deltaks"), "screen", listed, "-o", out)
            memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            print(
                f"deltaks screen, {n} of {len(formulas)} formulas: {seconds:.2f} s, at most {memory:.2f} GB"
            )
        listed.write_text("\n".join(formulas.sample(20_000, random_state=0)))
        ours, theirs = (
            float(run(sys.executable, "-c", OURS, listed)[0]),
            float(run(peer, "-c", PEER, listed)[0]),
        )
        print(f"20,000 formulas in Python: {ours:.2f} s, matminer {theirs:.1f} s, ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
