"""The cells that get a plane-wave reference. Each has a seed of its own, so the lists can grow."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from ase import Atoms
from ase.build import make_supercell
from ase.data import covalent_radii
from ase.symbols import symbols2numbers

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
FURTHER_ANIONS, LARGE_CATIONS = ["O", "F", "S", "Se"], ["Ca", "Sr", "Ba", "La", "K", "Rb", "Cs"]
FURTHER_CATIONS = [
    "Ti", "Sr", "Ba", "Ca", "Zr", "Nb", "Ta", "Mg", "La", "Li", "Sc", "Y", "Hf", "V", "Mo", "W", "Cu", "Zn",
    "Cd", "Hg", "Au", "Al", "Ga", "Tl", "Si", "P", "As", "Te", "Cr", "Mn", "Fe", "Co", "Ni", "Ru", "Rh", "Pd",
    "Re", "Os", "Ir", "Pt",
]  # fmt: skip
OLD_CATIONS = [*ALKALIS, *DIVALENT, "Ag", *TRIVALENT]
SMEARING = 0.1  # eV, Fermi-Dirac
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


def _salt(symbols: Sequence[str], sites: Any, bond: float, rng: np.random.Generator, family: str) -> Atoms:
    """`sites` are in a cubic cell of side 2 `bond`, which is face-centred unless it is a perovskite's."""
    lattice = np.eye(3) if family == "cubic" else (1 - np.eye(3)) / 2
    atoms = Atoms(symbols, np.multiply(sites, 2 * bond), cell=2 * bond * lattice, pbc=True)
    shear = rng.normal(0, 0.015, (3, 3))
    atoms.set_cell(
        atoms.cell @ (np.eye(3) * rng.uniform(0.97, 1.05) + (shear + shear.T) / 2), scale_atoms=True
    )
    atoms.positions += rng.normal(0, 0.03 * bond, (len(atoms), 3))
    atoms.info |= {"family": family, "smearing": SMEARING}
    return atoms


def wider_cells() -> Iterator[Atoms]:
    """For the 44 further elements: each cation with each anion, in rock salt, fluorite and a perovskite.

    Most are metals without spin, which serve as well as real compounds to compare two codes.
    """

    def bond(cation: str, anion: str) -> float:
        return 0.97 * covalent_radii[symbols2numbers([cation, anion])].sum()

    for form, anion, cation in product(
        ("rocksalt", "cubic", "fluorite"), FURTHER_ANIONS, FURTHER_CATIONS + OLD_CATIONS
    ):
        rng, length = np.random.default_rng((22, *f"{form} {cation} {anion}".encode())), bond(cation, anion)
        if form == "rocksalt":
            yield _salt([cation, anion], [[0, 0, 0], [0.5, 0, 0]], length, rng, form)
        elif form == "fluorite":
            yield _salt(
                [cation, anion, anion], [[0] * 3, [0.25] * 3, [0.75] * 3], length * 2 / 3**0.5, rng, form
            )
        elif cation not in LARGE_CATIONS:
            sites = [[0.5] * 3, [0] * 3, *np.eye(3) / 2]
            yield _salt([str(rng.choice(LARGE_CATIONS)), cation, *[anion] * 3], sites, length, rng, form)
