"""The cells that get a plane-wave reference. Each has a seed of its own, so the lists can grow."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product

import numpy as np
from ase import Atoms
from ase.build import make_supercell

from deltaks.crystals.prototypes import X
from deltaks.training import sampling
from deltaks.training.compounds import compound

HALIDES, ALKALIS, ORGANIC = ["Cl", "Br", "I"], ["Na", "K", "Rb", "Cs"], ["MA", "FA"]
DIVALENT, MONOVALENT, TRIVALENT = ["Ge", "Sn", "Pb"], ["Na", "K", "Ag", "Ag", "In"], ["In", "Sb", "Bi"]
# How many cells; their phase; the ions to draw from for each role, in the order A, B, X, B′.
TRAINING = (
    (48, "cubic", [*ALKALIS, "In"], DIVALENT, HALIDES),
    (15, "cubic", ORGANIC, DIVALENT, HALIDES),
    (42, "double", ALKALIS[1:], MONOVALENT, HALIDES, TRIVALENT),
    (9, "vacancy", ALKALIS[1:], ["Sn", "Sn", "Ge"], HALIDES),
    (36, "rocksalt", [*ALKALIS, "Ag", "In"], HALIDES),
    (9, "cesiumchloride", ["Rb", "Cs", "In"], HALIDES),
    (6, "cesiumchloride", ORGANIC, HALIDES),
    (6, "zincblende", ["Ag"], HALIDES),
    (18, "dihalide", DIVALENT, HALIDES),
    (9, "trihalide", TRIVALENT, HALIDES),
    (3, "tetrahalide", ["Sn"], HALIDES),
)
# Compounds whose sets of elements no training cell has, each with the halides that it decomposes into.
UNSEEN = {
    "double Cs Ag Br Bi": ("rocksalt Cs Br", "rocksalt Ag Br", "trihalide Bi Br"),
    "double Rb Ag Cl In": ("rocksalt Rb Cl", "rocksalt Ag Cl", "trihalide In Cl"),
    "double K Na I Sb": ("rocksalt K I", "rocksalt Na I", "trihalide Sb I"),
    "cubic Cs Sn I": ("rocksalt Cs I", "dihalide Sn I"),
    "cubic Cs Pb Br": ("rocksalt Cs Br", "dihalide Pb Br"),
    "cubic Rb Ge Br": ("rocksalt Rb Br", "dihalide Ge Br"),
    "cubic K Pb Cl": ("rocksalt K Cl", "dihalide Pb Cl"),
    "cubic Na Sn Cl": ("rocksalt Na Cl", "dihalide Sn Cl"),
    "cubic MA Pb I": (),
    "cubic FA Sn Br": (),
    "vacancy Cs Sn I": (),
}
MIXED_HALIDES = 0.35  # the share of training cells with more than one halide


def warm(
    name: str, ions: Sequence[str], rng: np.random.Generator, scale: float, mixed: bool = False
) -> Atoms:
    """A rattled, strained cell of a phase, with one of `ions` in each role."""
    template = sampling.tilted(name, rng)
    if mixed and len(template) == 2:
        template = make_supercell(template, np.diag([2, 1, 1]))
    tags = template.get_tags()
    sites = np.array([ions[sorted(set(tags)).index(tag)] for tag in tags], object)
    if mixed:
        other = str(rng.choice(HALIDES))
        sites[(tags == X) & (rng.uniform(size=len(tags)) < 0.5)] = other
    return sampling.warm(name, sites.tolist(), template, rng, scale)


def named(text: str, seed: int) -> Atoms:
    name, *ions = text.split()
    atoms = warm(name, ions, np.random.default_rng((21, seed, *text.encode())), 0.7)
    atoms.info["name"] = text
    return atoms


def test_cells() -> Iterator[list[Atoms]]:
    """Each unseen compound, followed by its products."""
    for text, products in UNSEEN.items():
        yield [named(own, 0) for own in (text, *products)]


def training_cells() -> list[Atoms]:
    """The rows are interleaved, so that a run cut short is still balanced."""
    unseen, cells, places = {compound(named(text, 0)) for text in UNSEEN}, [], []
    for row, (count, name, *pools) in enumerate(TRAINING):
        rng, combinations, own = np.random.default_rng((20, row)), list(product(*pools)), []
        for index in cycle(rng.permutation(len(combinations))):
            atoms = warm(name, combinations[index], rng, 1.0, rng.uniform() < MIXED_HALIDES)
            own += [] if compound(atoms) in unseen else [atoms]
            if len(own) == count:
                break
        cells += own
        places += [(n + 0.5) / count for n in range(count)]
    return [cells[i] for i in np.argsort(places, kind="stable")]
