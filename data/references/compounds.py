"""The cells that get a plane-wave reference. Each has a seed of its own, so the lists can grow."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product

import numpy as np
from ase import Atoms
from ase.build import bulk, make_supercell
from ase.data import covalent_radii
from ase.symbols import symbols2numbers
from ase.units import GPa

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
# Perovskites as "A B X side", with about the side of their cubic cell in Å.
# fmt: off
PEROVSKITES = (
    "Ca Ti O 3.87", "K Zn F 4.12", "Sr Zr S 5.0", "K Ta O 4.02", "Ba Zr O 4.23", "Rb Ca F 4.5",
    "La Ga O 3.92",
    "Na Nb O 3.98", "Ba Hf Se 5.28", "Sr Hf O 4.14", "Na Mg F 3.96", "Pb Zr O 4.18", "Y Al O 3.72",
    "Ba Li F 4.05", "La Sc S 4.95", "Bi Sc O 4.0", "Cs Cd F 4.55", "Ba Ti S 4.85", "Ag Nb O 4.0",
    "Cs Pb F 4.88", "Li Ta O 3.95", "Ca Zr Se 5.2", "Ca Sn O 4.05", "Rb Mn F 4.2", "La Co O 3.8",
    "Cs Sr Cl 5.75", "Mg Si O 3.53", "Tl Mg F 4.1", "La In O 4.17", "K Ni F 4.0", "Sr Sn S 5.0",
    "Cs Hg Cl 5.45", "Na W O 3.88", "Cs Ca Br 5.75", "Bi Al O 3.78", "K Cu F 4.05", "La Cr O 3.85",
    "Cs Au Cl 5.2", "Sr V O 3.86", "K Fe F 4.0", "Cs Ba I 6.6", "Y Mn O 3.78", "Rb Sr F 4.8", "Pb Hf S 5.0",
    "Rb Mg F 4.15", "Cs Mg F 4.28", "Na Zn F 4.02",
)
# Their sets of elements are in no training cell.
UNSEEN_PEROVSKITES = (
    "Sr Ti O 3.94", "Ba Ti O 4.03", "K Nb O 4.06", "La Al O 3.81", "K Mg F 4.05", "Ba Zr S 5.06",
    "Pb Ti O 3.97", "Na Ta O 3.98", "Ba Sn O 4.19", "Cs Ca F 4.59", "Sr Hf Se 5.22", "Ca Zr O 4.14",
    "Rb Zn F 4.2", "Ca Hf S 4.96", "La Sc O 4.07", "Rb Cd Cl 5.22",
)
# Zinc blende, as "cation anion side". They only shape the basis, and get no reference.
SEMICONDUCTORS = (
    "Si Ge 5.6", "Si C 4.38", "Ga As 5.75", "In As 6.2", "Zn Te 6.18", "Zn S 5.45", "Cd S 5.93", "Mg Te 6.5",
    "Hg Se 6.25", "Cu Br 5.7", "Al N 4.4", "Al Bi 6.45", "Ga Sb 6.2", "Tl P 6.1", "Si Sn 6.05", "Zn O 4.62",
    "Mg S 5.7", "Hg Te 6.6", "Si P 5.3", "Al Se 5.8",
)
# fmt: on
SMEARING = 0.1  # eV, Fermi-Dirac
HIGHEST_PRESSURE, EASED_PRESSURE = 70.0, 15.0  # GPa; a reference above the first is not fitted to
MODULUS, STIFFENING = 100.0, 4.2  # of a typical salt, in Murnaghan's equation of state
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


def _salt(symbols: Sequence[str], bond: float, rng: np.random.Generator, widest: float = 1.05) -> Atoms:
    """Rock salt for two `symbols` and a perovskite for five, stretched by a factor of up to `widest`."""
    cubic = len(symbols) == 5
    lattice = np.eye(3) if cubic else (1 - np.eye(3)) / 2
    sites = [[0.5] * 3, [0] * 3, *np.eye(3) / 2] if cubic else [[0, 0, 0], [0.5, 0, 0]]
    atoms = Atoms(symbols, np.multiply(sites, 2 * bond), cell=2 * bond * lattice, pbc=True)
    shear = rng.normal(0, 0.015, (3, 3))
    atoms.set_cell(
        atoms.cell @ (np.eye(3) * rng.uniform(0.97, widest) + (shear + shear.T) / 2), scale_atoms=True
    )
    atoms.positions += rng.normal(0, 0.03 * bond, (len(atoms), 3))
    atoms.info |= {"family": "cubic" if cubic else "rocksalt", "smearing": SMEARING}
    return atoms


def perovskite(text: str) -> Atoms:
    a, b, x, side = text.split()
    return _salt([a, b, x, x, x], float(side) / 2, np.random.default_rng((23, *text.encode())), 1.03)


def _from_radii(form: str, cation: str, anion: str) -> Atoms:
    rng = np.random.default_rng((22, *f"{form} {cation} {anion}".encode()))
    bond = 0.97 * covalent_radii[symbols2numbers([cation, anion])].sum()
    if form == "rocksalt":
        return _salt([cation, anion], bond * (1.05 if anion in HALIDES else 1), rng)
    return _salt([str(rng.choice(LARGE_CATIONS)), cation, *[anion] * 3], bond, rng)


def wider_cells() -> Iterator[Atoms]:
    """For the 44 further elements: each cation with each anion, and perovskites.

    Most are metals without spin, which serve as well as real compounds to compare two codes.
    """
    cations, unseen = FURTHER_CATIONS + OLD_CATIONS, {compound(perovskite(t)) for t in UNSEEN_PEROVSKITES}
    cells = [_from_radii("rocksalt", cation, anion) for anion in FURTHER_ANIONS for cation in cations]
    cells += [_from_radii("cubic", cation, "O") for cation in cations if cation not in LARGE_CATIONS]
    cells += map(perovskite, PEROVSKITES)
    cells += [_from_radii("rocksalt", *pair) for pair in zip(FURTHER_CATIONS, cycle(HALIDES))]
    return (atoms for atoms in cells if compound(atoms) not in unseen)


def pressure(reference: Atoms) -> float:
    return -reference.get_stress()[:3].mean() / GPa


def eased(references: Sequence[Atoms]) -> Iterator[Atoms]:
    """Covalent radii crush many a salt. Each such oxide, fluoride and sulfide again, near EASED_PRESSURE."""
    for reference in references:
        if pressure(reference) > HIGHEST_PRESSURE and reference.symbols[-1] in ("O", "F", "S"):
            first, second = (1 + STIFFENING * p / MODULUS for p in (pressure(reference), EASED_PRESSURE))
            atoms = Atoms(reference.numbers, reference.positions, cell=reference.cell, pbc=True)
            atoms.set_cell(atoms.cell * (first / second) ** (1 / STIFFENING / 3), scale_atoms=True)
            atoms.info = {"family": reference.info["family"], "smearing": SMEARING, "eased": True}
            yield atoms


def semiconductors() -> Iterator[Atoms]:
    for seed, (cation, anion, side) in enumerate(map(str.split, SEMICONDUCTORS)):
        atoms = bulk(cation + anion, "zincblende", float(side))
        atoms.rattle(0.05, seed)
        yield atoms


def magnets() -> Iterator[Atoms]:
    """NiO, LaFeO3 and KMnF3 at their measured volumes: parallel, then with alternate (111) planes opposed."""
    for symbols, side, moment in ("Ni O", 4.17, 2), ("K Mn F F F", 4.19, 5), ("La Fe O O O", 3.93, 4):
        for sign in 1, -1:
            if len(names := symbols.split()) == 2:
                atoms = make_supercell(bulk("NiO", "rocksalt", side), 1 - np.eye(3))
            else:
                sites = side * np.array([[0.5] * 3, [0] * 3, *np.eye(3) / 2])
                atoms = make_supercell(Atoms(names, sites, cell=[side] * 3, pbc=True), 1 - np.eye(3))
            moments = np.zeros(len(atoms))
            moments[np.isin(atoms.symbols, ["Ni", "Mn", "Fe"])] = moment, sign * moment
            atoms.set_initial_magnetic_moments(moments)
            atoms.info = {"family": "parallel" if sign > 0 else "opposed", "smearing": SMEARING}
            yield atoms
