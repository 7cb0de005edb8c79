"""Oxidation states and ionic radii, for whole arrays of compositions at once."""

from functools import cache

import numpy as np
from pymatgen.core import Element

from deltaks.screening.species import ELEMENTS, INDEX, ORGANICS, SYMBOLS

# In order of electronegativity: where two compete for the X site, the earlier one takes it.
ANIONS = {"F": -1, "O": -2, "Cl": -1, "N": -3, "Br": -1, "I": -1, "S": -2, "Se": -2, "H": -1, "Te": -2}

# "state (potential) state ...": a cation moves up to the next state once the compound's oxidising power
# passes that potential. The values are rough standard potentials in V, and only their order matters.
_LADDERS = {
    "Ti": "2 -1.6 3 -0.6 4", "V": "2 -0.9 3 0.2 4 0.7 5", "Cr": "2 -0.7 3 1.15 4 1.25 5 1.3 6",
    "Mn": "2 0.8 3 1.0 4 1.8 5 1.85 6 2.2 7", "Fe": "2 0.35 3 1.6 4 2.1 5 2.25 6", "Co": "2 1.1 3 1.55 4",
    "Ni": "2 1.5 3 1.9 4", "Cu": "1 0.5 2 1.7 3", "Zr": "3 -1.9 4", "Nb": "3 -1.1 4 -0.5 5",
    "Mo": "3 -0.55 4 0.1 5 0.3 6", "Tc": "3 -0.3 4 0.6 5 0.75 7", "Ru": "3 0.4 4 0.95 5 1.45 6 1.92 7",
    "Rh": "3 1.2 4 1.65 5", "Pd": "2 1.35 3 1.4 4", "Ag": "1 1.75 2 1.95 3", "Ta": "3 -1.5 4 -1.0 5",
    "W": "4 -0.35 5 -0.1 6", "Re": "4 0.05 5 0.25 6 0.55 7", "Os": "4 0.45 5 0.72 6 1.05 7",
    "Ir": "3 0.52 4 1.12 5 1.48 6", "Pt": "2 0.78 4 1.78 5", "Au": "1 1.22 3 2.6 5", "Hg": "1 0.42 2",
    "Ga": "1 -0.8 3", "In": "1 -0.4 3", "Tl": "1 1.18 3", "Ge": "2 -0.25 4", "Sn": "2 0.0 4",
    "Pb": "2 1.38 4", "N": "3 0.9 5", "P": "3 -0.65 5", "As": "3 0.56 5", "Sb": "3 0.58 5",
    "Bi": "3 1.42 5", "S": "4 0.15 6", "Se": "4 1.16 6", "Te": "4 0.92 6", "Cl": "5 2.0 7", "Br": "5 2.05 7",
    "I": "5 1.58 7", "Ce": "3 0.65 4", "Pr": "3 1.32 4", "Tb": "3 1.36 4", "Nd": "2 -2.6 3",
    "Sm": "2 -1.7 3", "Eu": "2 -0.05 3", "Dy": "2 -2.5 3", "Tm": "2 -2.2 3", "Yb": "2 -1.15 3",
    "Pa": "4 -0.95 5", "U": "3 -1.4 4 -0.15 5 0.22 6", "Np": "3 -0.45 4 0.48 5 0.85 6 1.62 7",
    "Pu": "3 0.28 4 1.02 5 1.28 6", "Am": "3 1.34 4", "Xe": "2 2.3 4 2.4 6 2.7 8",
    "H": "1", "C": "4", "Si": "4", "Po": "4", "At": "7",
}  # fmt: skip

# Lone-pair ions that Shannon left out. Sn(II) is Bartel's value; the others follow their halides' bonds.
_EXTRA_RADII = {"Sn": {2: 1.15}, "In": {1: 1.40}, "Ga": {1: 1.20}, "H": {-1: 1.40, 1: 0.10}}
_COORDINATION = {"I": 1, "II": 2, "III": 3, "IV": 4, "V": 5, "VI": 6, "VII": 7, "VIII": 8, "IX": 9, "X": 10}
_COORDINATION |= {"XI": 11, "XII": 12, "XIV": 14, "IIIPY": 3, "IVPY": 4, "IVSQ": 4}
_CHARGES = np.arange(-3, 10)


def _ladder(symbol: str) -> tuple[list[int], list[float]]:
    if symbol in _LADDERS:
        words = _LADDERS[symbol].split()
        return [int(word) for word in words[::2]], [float(word) for word in words[1::2]]
    if symbol in ORGANICS:
        return [1], []
    return [0 if symbol == "vacancy" else max((0, *Element(symbol).common_oxidation_states))], []


def oxidation_states(symbol: str, within: float = np.inf) -> list[int]:
    """The states of a cation that some potential between -`within` and `within` volts makes stable."""
    states, steps = _ladder(symbol)
    edges = [-np.inf, *steps, np.inf]
    return [state for i, state in enumerate(states) if edges[i] <= within and edges[i + 1] >= -within]


@cache
def _charge_by_level() -> np.ndarray:
    """(species, level): the charge of each cation as the oxidising power rises, one step a level."""
    ladders = [_ladder(symbol) for symbol in SYMBOLS]
    levels = [-np.inf, *sorted({step for _, steps in ladders for step in steps})]
    rows = [np.take(states, np.searchsorted(steps, levels, side="right")) for states, steps in ladders]
    return np.array(rows, dtype=float)


def balance(species: np.ndarray, amount: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Charges (row, ion) of cations that add up to `total`, or come as near to it as their states allow.

    Ions oxidise in the order of their potentials. The last to move may stop between two states, which is
    mixed valence: Au in CsAuCl3 comes out as 2.
    """
    table = _charge_by_level()
    low, high = np.zeros(len(total), dtype=int), np.full(len(total), table.shape[1] - 1)
    for _ in range(table.shape[1].bit_length()):
        middle = (low + high) // 2
        short = np.einsum("ij,ij->i", table[species, middle[:, None]], amount) < total
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    below, above = table[species, low[:, None]], table[species, high[:, None]]
    missing = total - np.einsum("ij,ij->i", below, amount)
    step = np.einsum("ij,ij->i", above - below, amount)
    return below + (above - below) * np.clip(missing / np.maximum(step, 1e-12), 0, 1)[:, None]


def _shannon(element: Element, coordination: int) -> dict[int, float]:
    """Radius by charge at the nearest tabulated coordination, high spin where there is a choice."""
    radii = dict(_EXTRA_RADII.get(element.symbol, {}))
    for charge, entries in element.data.get("Shannon radii", {}).items():
        known = [name for name in entries if name in _COORDINATION]
        if charge and known:
            nearest = min(known, key=lambda name: abs(_COORDINATION[name] - coordination - 0.1))
            radii.setdefault(int(charge), max(spin["ionic_radius"] for spin in entries[nearest].values()))
    return radii


@cache
def _radius_by_charge(coordination: int) -> np.ndarray:
    table = np.zeros((len(SYMBOLS), len(_CHARGES)))
    for element in ELEMENTS:
        radii = _shannon(element, coordination)
        charges = sorted(charge for charge in radii if charge > 0)
        if charges:  # below its lowest tabulated state, a cation grows by about 0.1 Å per electron
            table[element.Z] = np.interp(_CHARGES, charges, [radii[charge] for charge in charges])
            table[element.Z] += 0.1 * np.maximum(charges[0] - _CHARGES, 0)
        if element.symbol in ANIONS:
            table[element.Z, _CHARGES < 0] = radii[ANIONS[element.symbol]]
    for symbol, ion in ORGANICS.items():
        table[INDEX[symbol]] = ion.radius
    return table


def radius(species: np.ndarray, charge: np.ndarray, coordination: int) -> np.ndarray:
    """Shannon radii in Å, interpolated for mixed valence."""
    table = _radius_by_charge(coordination)
    place = charge - _CHARGES[0]
    lower = place.astype(int)
    start = table[species, lower]
    return start + (table[species, lower + 1] - start) * (place - lower)
