"""Which atoms have unpaired electrons, from the oxidation states that best balance a cell's charge."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from ase.data import atomic_numbers

ANIONS = {"O", "S", "Se", "Te", "F", "Cl", "Br", "I", "N"}
# Each element's oxidation states, the commonest first.
# fmt: off
STATES = {
    **dict.fromkeys(["Li", "Na", "K", "Rb", "Cs"], (1,)),
    **dict.fromkeys(["Be", "Mg", "Ca", "Sr", "Ba", "Zn", "Cd"], (2,)),
    **dict.fromkeys(["Al", "Sc", "Y", "La", "B"], (3,)),
    **dict.fromkeys(["Cl", "Br", "I"], (-1, 5, 7)),
    **dict.fromkeys(["S", "Se"], (-2, 4, 6, -1)),
    **dict.fromkeys(["P", "As", "Sb"], (5, 3, -3)),
    "H": (1, -1), "C": (4, 2, -4), "N": (-3, 5, 3), "O": (-2,), "F": (-1,), "Si": (4, -4),
    "Ga": (3, 1), "In": (3, 1), "Tl": (1, 3), "Ge": (4, 2), "Sn": (4, 2), "Pb": (2, 4), "Bi": (3, 5),
    "Te": (6, 4, -2), "Hg": (2, 1),
    "Ti": (4, 3, 2), "V": (5, 3, 4, 2), "Cr": (3, 6, 4, 2, 5), "Mn": (2, 3, 4, 5, 7), "Fe": (3, 2, 4),
    "Co": (2, 3, 4), "Ni": (2, 3, 4), "Cu": (2, 1, 3),
    "Zr": (4, 3), "Nb": (5, 4, 3), "Mo": (6, 5, 4, 3), "Ru": (4, 5, 3, 6), "Rh": (3, 4), "Pd": (2, 4, 3),
    "Ag": (1, 3, 2), "Hf": (4, 3), "Ta": (5, 4, 3), "W": (6, 5, 4), "Re": (7, 6, 5, 4), "Os": (5, 6, 4, 7),
    "Ir": (4, 5, 3, 6), "Pt": (4, 2), "Au": (1, 3, 2),
}
GROUPS = {
    symbol: group
    for row in ("Ti V Cr Mn Fe Co Ni Cu", "Zr Nb Mo Tc Ru Rh Pd Ag", "Hf Ta W Re Os Ir Pt Au")
    for group, symbol in enumerate(row.split(), 4)
}
# fmt: on
METALLIC_MOMENTS = {"Cr": 3.0, "Mn": 3.0, "Fe": 2.5, "Co": 1.8, "Ni": 0.7}  # in a cell without anions
# Unpaired electrons by the number of d electrons. 4d and 5d ions are low-spin, and square planar as d⁸.
HIGH_SPIN, LOW_SPIN = (0, 1, 2, 3, 4, 5, 4, 3, 2, 1, 0), (0, 1, 2, 3, 2, 1, 0, 1, 0, 1, 0)


def _choices(symbol: str, count: int, organic: bool) -> list[tuple[int, float]]:
    """An element's mean states, with their ranks. Organic carbon takes whatever its bonds leave."""
    if symbol == "C" and organic:
        return [(0, total / count) for total in range(-4 * count, 4 * count + 1, 2)]
    return list(enumerate(STATES.get(symbol, (0, 1, 2, 3, 4))))


def oxidation_states(symbols: Sequence[str], charge: float = 0.0) -> tuple[dict[str, float], float]:
    """One state for each element, and the electrons that are left over if they cannot balance."""
    best: dict[int, tuple[int, dict[str, float]]] = {
        0: (0, {})
    }  # by the total charge: a rank, and the states
    for symbol, count in sorted(Counter(symbols).items(), key=lambda item: item[0] == "C"):
        options = [
            (rank + place, total + round(count * state), states | {symbol: state})
            for total, (rank, states) in best.items()
            for place, state in _choices(symbol, count, organic="H" in symbols)
        ]
        best = {total: (rank, states) for rank, total, states in sorted(options, key=lambda o: -o[0])}
    total = min(best, key=lambda own: (abs(own - charge), best[own][0]))
    return best[total][1], total - charge


def starting_moments(symbols: Sequence[str], charge: float = 0.0) -> np.ndarray:
    """Parallel moments in μB for open d shells or an odd electron. All are zero for closed shells."""
    names = np.array(symbols)
    moments, metals = np.zeros(len(names)), np.isin(names, list(GROUPS))
    spare = 1.0
    if ANIONS.isdisjoint(symbols):
        moments += [METALLIC_MOMENTS.get(symbol, 0.0) for symbol in symbols]
    else:
        states, spare = oxidation_states(symbols, charge)
        for symbol in GROUPS.keys() & states.keys():
            shell = GROUPS[symbol] - states[symbol] + spare / metals.sum()
            unpaired = HIGH_SPIN if atomic_numbers[symbol] < atomic_numbers["Zn"] else LOW_SPIN
            moments[names == symbol] = np.interp(shell, range(len(unpaired)), unpaired)
    if not moments.any() and (sum(atomic_numbers[symbol] for symbol in symbols) - charge) % 2:
        hosts = np.isin(names, list(ANIONS)) == (spare < 0)  # a hole goes to the anions
        hosts |= not hosts.any()
        moments[hosts] = 1 / hosts.sum()
    return moments
