"""Oxide formulas as amounts of cations on the A and B sites, and the family that each belongs to."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.chemistry import ions
from deltaks.screening.chemistry.notation import ABBREVIATIONS, Amounts, parse
from deltaks.screening.species import INDEX, ORGANICS

# These fill a B site that the formula leaves short, and otherwise sit on A.
AMPHOTERIC = frozenset("Pr Nd Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Y".split())  # noqa: SIM905
LARGE = frozenset("Li Na K Rb Cs Ag Tl Ca Sr Ba Cd Pb Bi La Ce".split())  # noqa: SIM905
OXYGEN_RADIUS = 1.40
_FOREIGN = frozenset([*ions.ANIONS, *ORGANICS]) - {"O", "Te"}
_AIR = 0.9  # V on the ladders of `ions`, which makes Mn and Fe 3+, Cu 2+ and Sb 5+
_MIXED_VALENCE = {"Mn": (2, 4), "Co": (2, 3), "Sb": (3, 5), "Ce": (3, 4), "Pr": (3, 4), "Tb": (3, 4)}
# Shannon stops short of twelve neighbours for these. The values continue his trends, in Å.
_TWELVE_FOLD = {
    "Bi": 1.38, "Li": 1.24, "Ag": 1.48, "Pr": 1.30, "Eu": 1.23, "Gd": 1.22, "Tb": 1.20, "Dy": 1.19,
    "Ho": 1.18, "Er": 1.17, "Tm": 1.16, "Yb": 1.15, "Lu": 1.14, "Y": 1.18,
}  # fmt: skip


@cache
def charge(ion: str) -> int:
    """Of an ion named by site and element, as in "A Bi", in a ceramic fired in air."""
    return ions.oxidation_states(ion[2:], _AIR)[-1]


@cache
def radius(ion: str) -> float:
    if ion[0] == "A" and ion[2:] in _TWELVE_FOLD:
        return _TWELVE_FOLD[ion[2:]]
    species, state = np.array([INDEX[ion[2:]]]), np.array([float(charge(ion))])
    return float(ions.radius(species, state, 12 if ion[0] == "A" else 6)[0])


def is_balanced(amounts: Amounts) -> bool:
    """Whether the cations can match the charge of the oxygen as it is written."""
    low = high = -2 * amounts.get("O", 0.0)
    for symbol, amount in amounts.items():
        if symbol != "O":
            states = _MIXED_VALENCE.get(symbol) or (charge(f"A {symbol}"),)
            low, high = low + amount * states[0], high + amount * states[-1]
    slack = 1e-3 * amounts.get("O", 0.0)  # for amounts rounded to three decimals
    return low <= slack and high >= -slack


def _cations(formula: str, variables: Mapping[str, float] | None) -> Amounts:
    try:
        amounts = parse(formula, variables)
    except InputError as error:
        if word := re.search(r"(?<=[\s(+])(?!delta)[a-z]{4,}(?=[\s)]|$)", formula):
            raise InputError(f"the formula holds words ('{word[0]}'): give them a column") from None
        short = re.search(
            rf"(?<![A-Z])(?!(?:{'|'.join(ABBREVIATIONS)})(?![A-Z]))[A-Z]{{3,}}(?![a-z])", formula
        )
        if short and str(error).startswith("cannot read"):
            raise InputError(f"'{short[0]}' is no known abbreviation: write its formula out") from None
        raise
    if not amounts.pop("O", 0) or not _FOREIGN.isdisjoint(amounts):
        raise InputError("not an oxide ceramic")
    if LARGE.isdisjoint(amounts) and AMPHOTERIC.isdisjoint(amounts):
        raise InputError("not a perovskite: no cation fits the A site")
    return amounts


def occupy(
    formulas: Sequence[str], variables: Iterable[Mapping[str, float] | None]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Amount of each ion ("A Bi", "B Ti") per B site, and the cause for each row that has none."""
    errors = np.full(len(formulas), "", dtype=object)
    symbols: list[str] = []
    amounts: list[float] = []
    counts = np.zeros(len(formulas), dtype=int)
    for i, (formula, values) in enumerate(zip(formulas, variables, strict=False)):
        try:
            cations = _cations(formula, values)
        except InputError as error:
            errors[i] = str(error)
            continue
        symbols += cations
        amounts += cations.values()
        counts[i] = len(cations)
    codes, elements = pd.factorize(np.array(symbols, dtype=object), sort=True)
    total = np.zeros((len(formulas), len(elements)))
    total[np.repeat(np.arange(len(formulas)), counts), codes] = amounts
    large, either = (np.array([e in group for e in elements], dtype=bool) for group in (LARGE, AMPHOTERIC))
    short = total @ large - total @ ~(large | either)
    moved = np.round(short / np.maximum(total @ either, 1e-12), 6).clip(0, 1)[:, None]
    on_b = total * np.where(either, moved, ~large)
    size = on_b.sum(axis=1)
    errors[(size == 0) & (errors == "")] = "not a perovskite: no cation fits the B site"
    # Rounding makes every spelling of a composition the same row.
    sites = np.round(np.hstack([total - on_b, on_b]) / np.where(size > 0, size, np.inf)[:, None], 10)
    names = np.array([f"{site} {element}" for site in "AB" for element in elements], dtype=object)
    present = sites.any(axis=0)
    return pd.DataFrame(sites[:, present], columns=names[present]), errors


def fractions(sites: pd.DataFrame, site: str) -> pd.DataFrame:
    """The ions of one site, as shares of its cations."""
    part = sites[[ion for ion in sites if ion[0] == site]]
    values = part.to_numpy(float)
    return pd.DataFrame(values / np.maximum(values.sum(axis=1), 1e-12)[:, None], columns=part.columns)


def families(sites: pd.DataFrame) -> np.ndarray:
    """NBT, KBT, BT, KNN, BF or other, by the leading ions."""
    a, b = fractions(sites, "A"), fractions(sites, "B")

    def share(site: pd.DataFrame, symbols: str) -> np.ndarray:
        return site.to_numpy() @ np.array([ion[2:] in symbols.split() for ion in site], dtype=float)

    titanate, alkaline_earth = share(b, "Ti") > 0.5, share(a, "Ba Sr Ca") > 0.5
    bismuth = titanate & (share(a, "Bi") > 0.2) & (share(a, "Na K") > 0.1)
    rules = {
        "BT": alkaline_earth & (share(b, "Ti") > 0),
        "NBT": bismuth & (share(a, "Na") >= share(a, "K")),
        "KBT": bismuth,
        "KNN": (share(b, "Nb Ta Sb") > 0.5) & (share(a, "K Na") > 0.5),
        "BF": (share(b, "Fe Mn") >= 0.45) & (share(a, "Bi") > 0.4),
    }
    return np.array([*rules, "other"], dtype=object)[np.select(list(rules.values()), range(5), 5)]
