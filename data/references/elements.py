"""What the recipes take as given for each element: its potential, its usual charge, and its primitives."""

import math
from functools import cache

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from pyscf.data.elements import CONFIGURATION

from deltaks.defaults import default_pseudo
from deltaks.engine.basis.species import Species
from deltaks.settings import build_cell

# The elements of the halide perovskites, with about the charge that each has there. Stored labels and models
# rest on their bases and corrections, so the recipes keep those.
FIRST = {
    "H": 0.3, "C": 0.0, "N": -0.4, "Na": 0.75, "K": 0.8, "Rb": 0.8, "Cs": 0.8, "Ge": 1.0, "Sn": 1.0,
    "Pb": 1.1, "Ag": 0.5, "In": 0.9, "Sb": 1.2, "Bi": 1.4, "Cl": -0.65, "Br": -0.6, "I": -0.5,
}  # fmt: skip
# The others, by how many s, p, d and f functions they get.
SHAPES = {
    (2, 2, 1): "O F S Se Te P As Si Al Mg",
    (3, 2, 1): "Li",
    (2, 2, 2): "Cu Zn Ga Cd Au Hg Tl",
    (3, 2, 2): "Ca Sr",
    (3, 2, 2, 1): "Ba La Sc Y Ti Zr Hf V Nb Ta Cr Mo W Mn Re Fe Ru Os Co Rh Ir Ni Pd Pt",
}
FURTHER = {symbol: shape for shape, symbols in SHAPES.items() for symbol in symbols.split()}
ANION_CHARGES = {"O": -0.7, "F": -0.7, "S": -0.6, "Se": -0.5, "Te": 0.0, "P": 0.0, "As": 0.0, "Si": 0.3}
# The smallest exponent sets a function's range, and so its cost.
SMALLEST = {"O": 0.15, "F": 0.16, "S": 0.105, "P": 0.105, "Te": 0.09, "Ba": 0.09, "Ca": 0.11, "Y": 0.11}
SMALLEST |= dict.fromkeys(["Zr", "Hf", "Nb", "Ta", "Mo", "W", "Re", "Ru", "Os", "Rh", "Ir", "Pd", "Pt"], 0.12)
SMALLEST |= dict.fromkeys(["Sc", "Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni"], 0.13)
USUAL_SMALLEST, SMALLEST_D, SMALLEST_F = 0.1, 1.4, 2.5  # the last two are multiples
LEAST_LARGEST = 2.2
TIGHTNESS, RATIO = (
    0.45,
    1.95,
)  # the largest exponent times the potential's radius²; one exponent over the next


def ionic_charge(symbol: str) -> float:
    if symbol in FIRST | ANION_CHARGES:
        return (FIRST | ANION_CHARGES)[symbol]
    if symbol == "Pd":  # the atom has no 5s electron to lose
        return 0.0
    s, p, *_ = CONFIGURATION[atomic_numbers[symbol]]
    return 0.8 if s % 2 or p % 6 else 1.2


@cache
def potential_of(symbol: str) -> Species:
    """The default potential, with a basis that is not to be used."""
    atom = Atoms(symbol, cell=[9] * 3, pbc=True)
    return Species.from_cell(build_cell(atom, {symbol: [[0, [1.0, 1.0]]]}, default_pseudo([symbol])), 0)


def is_polarisation(symbol: str, l: int) -> bool:
    """Whether this l has no orbital of the atom's own to describe."""
    species = potential_of(symbol)
    return FURTHER[symbol][l] == 1 and not (l == 3 and len(species.couplings) > 3)


def exponents(symbol: str, l: int) -> np.ndarray:
    """Even-tempered, from the hardness of the potential down."""
    species, low = potential_of(symbol), SMALLEST.get(symbol, USUAL_SMALLEST)
    own = [p.exponents[0] for p in species.projectors if max(p.l, 1) == max(l, 1)]
    high = 2 * TIGHTNESS * max([0.5 / species.local_radius**2, *own])
    low *= SMALLEST_F if l == 3 or (l == 2 and symbol in ("O", "F")) else SMALLEST_D if l == 2 else 1
    if is_polarisation(symbol, l):
        return np.geomspace(min(0.6 * high, 3.0), low, 4).round(4)
    high = max(high, LEAST_LARGEST)
    return np.geomspace(high, low, 1 + math.ceil(math.log(high / low, RATIO))).round(4)
