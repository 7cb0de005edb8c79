"""The things that can sit on a site (elements, organic cations, the vacancy) and their properties."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from pymatgen.core import Element


@dataclass(frozen=True)
class Organic:
    name: str
    atoms: dict[str, int]
    radius: float  # effective radius in Å, after Kieslich, Sun and Cheetham
    spellings: tuple[str, ...]


# Stored models refer to species by index: only ever append to this table.
ORGANICS = {
    "MA": Organic("methylammonium", {"C": 1, "H": 6, "N": 1}, 2.17, ("CH3NH3", "NH3CH3", "H3CNH3")),
    "FA": Organic(
        "formamidinium", {"C": 1, "H": 5, "N": 2}, 2.53, ("HC(NH2)2", "CH(NH2)2", "NH2CHNH2", "(NH2)2CH")
    ),
    "NH4": Organic("ammonium", {"H": 4, "N": 1}, 1.46, ()),
    "GA": Organic("guanidinium", {"C": 1, "H": 6, "N": 3}, 2.78, ("C(NH2)3", "GUA", "Gua")),
    "EA": Organic("ethylammonium", {"C": 2, "H": 8, "N": 1}, 2.74, ("CH3CH2NH3", "C2H5NH3")),
    "DMA": Organic("dimethylammonium", {"C": 2, "H": 8, "N": 1}, 2.72, ("(CH3)2NH2",)),
    "TMA": Organic("tetramethylammonium", {"C": 4, "H": 12, "N": 1}, 2.92, ("(CH3)4N", "N(CH3)4")),
    "ACA": Organic("acetamidinium", {"C": 2, "H": 7, "N": 2}, 2.77, ("CH3C(NH2)2",)),
    "AZ": Organic("azetidinium", {"C": 3, "H": 8, "N": 1}, 2.50, ("(CH2)3NH2",)),
    "IM": Organic("imidazolium", {"C": 3, "H": 5, "N": 2}, 2.58, ("C3N2H5",)),
    "HZ": Organic("hydrazinium", {"H": 5, "N": 2}, 2.17, ("NH3NH2", "NH2NH3")),
    "HYA": Organic("hydroxylammonium", {"H": 4, "N": 1, "O": 1}, 2.16, ("NH3OH",)),
}

VACANCY = 0
ELEMENTS = tuple(Element.from_Z(z) for z in range(1, 97))  # to Cm, the last with tabulated properties
SYMBOLS = ("vacancy", *(element.symbol for element in ELEMENTS), *ORGANICS)
INDEX = {symbol: index for index, symbol in enumerate(SYMBOLS)}
FIRST_ORGANIC = len(ELEMENTS) + 1
MASS = {element.symbol: float(element.atomic_mass) for element in ELEMENTS}
MASS |= {key: sum(MASS[atom] * n for atom, n in ion.atoms.items()) for key, ion in ORGANICS.items()}

_TABULATED = {
    "van der Waals radius": "Van der waals radius",
    "electronegativity": "X",
    "electron affinity": "Electron affinity",
    "melting point": "Melting point",
    "boiling point": "Boiling point",
    "thermal conductivity": "Thermal conductivity",
    "Mendeleev number": "Mendeleev no",
    "atomic radius": "Atomic radius",
    "molar volume": "Molar volume",
    "electrical resistivity": "Electrical resistivity",
}
_CAPACITY = {"s": 2, "p": 6, "d": 10, "f": 14}


def _valence_shells(element: Element) -> dict[str, int]:
    """Electrons outside the noble-gas core, by angular momentum."""
    shells = (shell for shell in element.electronic_structure.split(".") if not shell.startswith("["))
    return dict.fromkeys(_CAPACITY, 0) | {shell[1]: int(shell[2:]) for shell in shells}


def _describe(element: Element) -> dict[str, object]:
    filled = _valence_shells(element)
    unfilled = {l: (_CAPACITY[l] - n) * (n > 0) for l, n in filled.items()}
    ionization = element.data["Ionization energies"]
    return {
        **{name: element.data.get(key) for name, key in _TABULATED.items()},
        **{
            f"{nth} ionization energy": e
            for nth, e in zip(("first", "second", "third"), ionization, strict=False)
        },
        "atomic number": element.Z,
        "row": element.row,
        "group": element.group,
        **{f"{l} electrons": n for l, n in filled.items()},
        "valence electrons": sum(filled.values()),
        **{f"{l} holes": n for l, n in unfilled.items()},
        "valence holes": sum(unfilled.values()),
    }


@cache
def properties() -> pd.DataFrame:
    """One row per species, in `SYMBOLS` order, in eV, Å, K and SI. Molecules have a mass only."""
    table = pd.DataFrame([_describe(element) for element in ELEMENTS]).apply(pd.to_numeric, errors="coerce")
    # The few gaps, such as a third ionization energy for H, take the value of the neighbours in Z.
    table = table.astype(float).interpolate(limit_direction="both").set_axis(SYMBOLS[1:FIRST_ORGANIC])
    table = table.reindex(SYMBOLS).assign(**{"atomic mass": pd.Series(MASS)})
    table.iloc[VACANCY] = 0.0
    return table


def indices(symbols: str) -> np.ndarray:
    """Indices of the species in a space-separated list."""
    return np.array([INDEX[symbol] for symbol in symbols.split()])
