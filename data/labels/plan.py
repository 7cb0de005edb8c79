"""Training and test cells of organic and lead-free halides. `python data/labels/plan.py` labels them.

Each cell has a seed of its own and a stored label is skipped, so the run resumes, and workers can share it.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, product
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.build import make_supercell

from deltaks.crystals.assembly import assemble
from deltaks.crystals.prototypes import PEROVSKITES, SECOND_B, A, B, X, perovskite, prototype
from deltaks.errors import DeltaKSError
from deltaks.settings import Settings
from deltaks.training import sampling
from deltaks.training.compounds import compound
from deltaks.training.labelling import label_all
from deltaks.training.labels import LabelStore

HALIDES, ALKALIS, ORGANIC = ["Cl", "Br", "I"], ["Na", "K", "K", "Rb", "Rb", "Cs", "Cs"], ["MA", "FA"]
DIVALENT, MONOVALENT, TRIVALENT = (
    ["Ge", "Sn", "Pb"],
    ["Na", "Na", "Ag", "Ag", "Ag", "K", "In"],
    ["In", "Sb", "Bi"],
)
PAPER_TRAIN = "FA Pb I", "MA Pb I", "MA Pb Br", "MA Sn Cl", "Cs Pb I", "Cs Pb Cl", "Cs Sn Br"
PAPER_TEST = "MA Pb Cl", "MA Sn Br", "Cs Sn I"
# The phase, then the ions in the order A, B, X, B′. No training cell has the same set of elements.
UNSEEN = (
    "double Cs Ag Br Bi", "double Cs Ag Cl In", "double Cs Na I Bi", "double Rb Ag Cl Sb", "cubic Cs Ge Br",
    "tetragonal Rb Sn I", "vacancy K Sn Br", "sheet Cs Sb I", "sheet Rb Bi Br", "isolated Rb Ge Cl",
)  # fmt: skip
# Rattled cells without symmetry, again of sets of elements that no training label has.
NEW_COMPOUNDS = (
    *(f"cubic {ions}" for ions in (
        "Na Ge Cl", "Na Sn I", "Na Pb Br", "K Sn Br", "K Sn I", "K Pb I", "Rb Ge Cl", "Rb Sn I", "Rb Pb Br",
        "Cs Ge Br", "MA Ge Br", "FA Ge Br",
    )),
    *(f"antiphase {ions}" for ions in ("K Sn I", "K Pb I", "Rb Pb Br", "Rb Sn I")),
    *(f"double {ions}" for ions in (
        "K Na Br Bi", "K Ag Br Sb", "K In Cl Bi", "Rb Na Cl In", "Rb Na I Sb", "Rb Ag Cl Bi", "Rb Ag Br In",
        "Rb In Br Bi", "Rb K Br Sb", "Cs Na Cl Sb", "Cs Na Br Bi", "Cs Ag Cl In", "Cs Ag Br Bi", "Cs Ag I Sb",
        "Cs In Cl Sb", "Cs K I Bi", "MA Ag Br Bi", "MA K Cl Bi", "MA Na Br Sb",
    )),
    *(f"sheet {ions}" for ions in ("K Bi Br", "Rb Sb Br", "Cs In Br", "Cs Sb Cl", "Cs Bi I")),
)  # fmt: skip
PRODUCTS = (
    *(f"rocksalt {ions}" for ions in ("Cs Cl", "Cs Br", "Cs I", "Rb Cl", "Rb Br", "Rb I", "K Br", "Na I")),
    "rocksalt Ag Cl", "rocksalt Ag Br",
    "dihalide Ge Br", "dihalide Ge Cl", "dihalide Sn I", "tetrahalide Sn Br",
    *(f"trihalide {ions}" for ions in ("Bi Br", "Bi I", "In Cl", "Sb Cl", "Sb I")),
)  # fmt: skip
# How many cells; their phase; the A, B, X and B′ ions to draw from.
TRAINING = (
    (50, "cubic", ORGANIC, ["Sn", "Pb", "Sn", "Pb", "Ge"], HALIDES),
    (14, "layered", [*ORGANIC, "Cs"], DIVALENT, HALIDES),
    (14, "tetragonal", [*ORGANIC, "Cs", "Cs"], ["Sn", "Pb"], HALIDES),
    (6, "hexagonal", ORGANIC, DIVALENT, HALIDES),
    (22, "orthorhombic", ["Cs"], ["Sn", "Pb"], HALIDES),
    (16, "antiphase", ["Cs"], ["Sn", "Pb"], HALIDES),
    (14, "delta", ["Cs"], ["Sn", "Pb"], HALIDES),
    (8, "delta", ALKALIS, DIVALENT, HALIDES),
    (12, "hexagonal", ALKALIS[2:], DIVALENT, HALIDES),
    (60, "cubic", ALKALIS, ["Ge", *DIVALENT], HALIDES),
    (24, "antiphase", ALKALIS, ["Ge", *DIVALENT], HALIDES),
    (6, "orthorhombic", ALKALIS, DIVALENT, HALIDES),
    (140, "double", ALKALIS[2:], MONOVALENT, HALIDES, TRIVALENT),
    (10, "double", ORGANIC, MONOVALENT, HALIDES, TRIVALENT),
    (30, "vacancy", ALKALIS[2:], ["Sn", "Sn", *DIVALENT], HALIDES),
    (3, "vacancy", ORGANIC, ["Sn"], HALIDES),
    (34, "sheet", ALKALIS[2:], TRIVALENT, HALIDES),
    (3, "sheet", ORGANIC, TRIVALENT[1:], HALIDES),
    (8, "dimer", ALKALIS[3:], TRIVALENT, HALIDES),
    (12, "isolated", ALKALIS[2:], DIVALENT, HALIDES),
    (54, "rocksalt", ["Na", "K", "Rb", "Cs", "Ag", "In"], [], HALIDES),
    (10, "cesiumchloride", ["Rb", "Cs", "In"], [], HALIDES),
    (10, "zincblende", ["Ag"], [], HALIDES),
    (14, "cesiumchloride", ORGANIC, [], HALIDES),
    (4, "rocksalt", ORGANIC, [], HALIDES),
    (27, "dihalide", [], DIVALENT, HALIDES),
    (9, "cotunnite", [], DIVALENT[1:], HALIDES),
    (27, "trihalide", [], TRIVALENT, HALIDES),
    (8, "tetrahalide", [], ["Sn", "Sn", "Ge"], HALIDES),
)
# The same for cells that keep some symmetry.
SYMMETRIC = (
    (100, "double", ALKALIS[1:], MONOVALENT, HALIDES, TRIVALENT),
    (24, "vacancy", ALKALIS[1:], ["Sn", *DIVALENT], HALIDES),
    (24, "sheet", ALKALIS[1:], TRIVALENT, HALIDES),
    (4, "dimer", ALKALIS[3:], TRIVALENT, HALIDES),
    (12, "isolated", ALKALIS[1:], DIVALENT, HALIDES),
    (6, "delta", ["Cs"], ["Sn", "Pb"], HALIDES),
    (8, "delta", ALKALIS[1:], DIVALENT, HALIDES),
    (8, "hexagonal", ALKALIS[2:], DIVALENT, HALIDES),
    (8, "orthorhombic", ALKALIS[1:], DIVALENT, HALIDES),
    (24, "antiphase", ALKALIS, ["Ge", *DIVALENT], HALIDES),
    (36, "rocksalt", ["Na", "K", "Rb", "Cs", "Ag", "Ag", "In"], [], HALIDES),
    (8, "cesiumchloride", ["Rb", "Cs", "In"], [], HALIDES),
    (4, "zincblende", ["Ag"], [], HALIDES),
    (16, "dihalide", [], DIVALENT, HALIDES),
    (6, "cotunnite", [], DIVALENT[1:], HALIDES),
    (16, "trihalide", [], TRIVALENT, HALIDES),
    (6, "tetrahalide", [], ["Sn", "Sn", "Ge"], HALIDES),
)


def named(text: str, seed: Sequence[int], scale: float = 1.0) -> Atoms:
    (name, *ions), rng = text.split(), np.random.default_rng(seed)
    template = sampling.tilted(name, rng)
    roles = sorted(set(template.get_tags()))
    return sampling.warm(name, [ions[roles.index(tag)] for tag in template.get_tags()], template, rng, scale)


def symmetric(name: str, ions: Sequence[str], tilt: float, rng: np.random.Generator) -> Atoms:
    template = prototype(name, np.radians([tilt] * 3))
    roles = sorted(set(template.get_tags()))
    atoms = sampling.symmetric(
        assemble(template, [ions[roles.index(tag)] for tag in template.get_tags()]), rng
    )
    atoms.info["family"] = name
    return atoms


def alloy(supercell: np.ndarray, sites: Sequence[Sequence[str]], seed: Sequence[int], family: str) -> Atoms:
    """A tilted perovskite with each role's ions in the proportions listed."""
    rng = np.random.default_rng(seed)
    template = perovskite(supercell, "--+", np.radians(rng.uniform(3, 11) * rng.uniform(0.7, 1, 3)))
    ions = np.empty(len(template), object)
    for tag, names in enumerate(sites):
        ions[template.get_tags() == tag] = rng.permutation(
            np.resize(names, sum(template.get_tags() == tag))
        ).tolist()
    return sampling.warm(family, ions.tolist(), template, rng, 0.7)


def tests() -> Iterator[tuple[str, Atoms]]:
    """Each fixed test cell, with the name of its set."""
    four = np.array(PEROVSKITES["orthorhombic"][0])
    for i in range(4):
        yield (
            "mixed",
            alloy(four, [["FA", "Cs", "FA", "Cs" if i % 2 else "FA"], ["Pb"], ["I"]], (1, i), "alloy"),
        )
    for i, sites in enumerate(
        [(["Pb"], ["I", "Br"]), (["Pb"], ["I", "I", "Br"]), (["Sn"], ["I", "Br"])]
        + [(["Sn", "Pb"], x) for x in (["I"], ["Br"], ["I", "Br"])]
    ):
        yield "alloy", alloy(2 * np.eye(3, dtype=int), [["Cs"], *sites], (2, i), "alloy")
    for i, ions in enumerate(PAPER_TEST * 5):
        yield "paper", named(f"cubic {ions}", (3, i))
    for i, ions in enumerate(f"{a} {b} {x}" for a in ("Cs", *ORGANIC) for b in ("Sn", "Pb") for x in HALIDES):
        yield "eighteen", named(f"cubic {ions}", (4, i), 0.5)
    for i, phase in enumerate(["tetragonal", "orthorhombic", "delta"]):
        yield "phases", named(f"{phase} Cs Pb I", (5, i), 0.5)
    for i, text in enumerate(NEW_COMPOUNDS):
        yield "new-compounds", named(text, (7, i))
    for group, texts in ("lead-free", UNSEEN), ("products", PRODUCTS):
        for i, (name, *ions) in enumerate(map(str.split, texts)):
            yield group, symmetric(name, ions, 8.0 * (name == "tetragonal"), np.random.default_rng((6, i)))


def training() -> list[Atoms]:
    """Shuffled, so that a run cut short is still balanced."""
    cells = [
        named(f"cubic {ions}", (8, i)) for i, ions in enumerate(PAPER_TRAIN[:4] * 16 + PAPER_TRAIN[4:] * 5)
    ]
    phases = [
        f"{phase} {ions}" for phase in ("tetragonal", "antiphase", "orthorhombic") for ions in PAPER_TRAIN[4:]
    ]
    cells += [named(text, (9, i)) for i, text in enumerate(phases)]
    unseen = {compound(named(text, (0,))) for text in UNSEEN}
    for row, (count, name, *pools) in enumerate(TRAINING):
        rng, wanted = np.random.default_rng((10, row)), len(cells) + count
        while len(cells) < wanted:
            template = sampling.tilted(name, rng)
            if len(template) < 4 and rng.uniform() < 0.4 and pools[0] != ORGANIC:
                template = make_supercell(template, np.diag([2, 1, 1]))
            options = {tag: pools[tag] for tag in (A, B, X, SECOND_B) if tag in template.get_tags()}
            atoms = sampling.warm(name, sampling.drawn(template, options, rng, 0.3), template, rng)
            cells += [] if compound(atoms) in unseen else [atoms]
    return [cells[i] for i in np.random.default_rng(11).permutation(len(cells))]


def symmetric_cells() -> list[Atoms]:
    """Every combination of a row's ions comes once before any comes again."""
    cells, unseen = [], {compound(named(text, (0,))) for text in (*UNSEEN, "double Cs Ag I Bi")}
    for row, (count, name, *pools) in enumerate(SYMMETRIC):
        rng, wanted = np.random.default_rng((12, row)), len(cells) + count
        roles = sorted(set(prototype(name).get_tags()))
        choices = sorted(set(product(*(pools[tag] for tag in roles))))
        for index in cycle(rng.permutation(len(choices))):
            tilt = rng.uniform(3, 11) * (name != "double" or rng.uniform() < 0.3)
            atoms = symmetric(name, choices[index], tilt, rng)
            cells += [] if compound(atoms) in unseen else [atoms]
            if len(cells) == wanted:
                break
    return cells


def kspacing(atoms: Atoms) -> float:
    """Sharp band edges need a dense mesh; flat bands do not."""
    if atoms.info["family"] in (*PEROVSKITES, "alloy"):
        return 0.17 if {"Sn", "Ge"} & set(atoms.symbols) else 0.2
    return 0.22 if atoms.info["family"] in ("double", "vacancy", "rocksalt", "zincblende") else 0.28


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--share", type=int, nargs=2, default=(0, 1), help="take cell i of every n")
    arguments = parser.parse_args()
    jobs = [(f"test-{name}.db", atoms) for name, atoms in tests()]
    kept_out = {compound(atoms) for file, atoms in jobs if file == "test-new-compounds.db"}
    jobs += [
        ("train.db", atoms) for atoms in symmetric_cells() + training() if compound(atoms) not in kept_out
    ]
    for file, atoms in jobs[arguments.share[0] :: arguments.share[1]]:
        settings, start = Settings("pbe", kspacing=kspacing(atoms), device=arguments.device), time.time()
        for _, outcome in label_all([atoms], settings, LabelStore(arguments.folder / file)):
            result = outcome if isinstance(outcome, DeltaKSError) else f"{outcome.hse06.gap:.3f} eV"
            print(
                file, atoms.info["family"], atoms.symbols, result, f"{time.time() - start:.1f} s", flush=True
            )
