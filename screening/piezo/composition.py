"""Oxide formulas as amounts of cations on the A and B sites, and the family that each belongs to."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.chemistry import ions
from deltaks.screening.chemistry.notation import ABBREVIATIONS, Amounts, parse
from deltaks.screening.learning.domain import first_flagged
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

# In a halide these are organic cations or parts of one, so the general notation lacks them.
_IN_CERAMICS = {"AN": "AgNbO3", "AT": "AgTaO3", "BA": "BiAlO3", "BG": "BiGaO3", "CH": "CaHfO3"}
# A number after these is the mol% of the second member, as in BNBT6 and BNKT20.
_NUMBERED = {"BNBT": "BT", "NBBT": "BT", "BNKT": "BKT", "NKBT": "BKT"}
_AMBIGUOUS = {
    "BS": "BiScO3 or BaSnO3",
    "BC": "BiCoO3 or BaCeO3",
    "BLT": "Bi0.5Li0.5TiO3 or (Bi,La)4Ti3O12",
    "BMT": "BiMg0.5Ti0.5O3 or BaMg1/3Ta2/3O3",
    "BMN": "BiMg2/3Nb1/3O3 or BaMg1/3Nb2/3O3",
    "BZN": "BiZn2/3Nb1/3O3 or BaZn1/3Nb2/3O3",
    "BNN": "BiNi2/3Nb1/3O3, BaNi0.5Nb0.5O3 or Ba2NaNb5O15",
    "BST": "(Ba,Sr)TiO3 or Ba(Sn,Ti)O3",
    "SBT": "Sr0.7Bi0.2TiO3 or SrBi2Ta2O9",
    **{
        name: f"{formula} in any proportions"
        for names, formula in {
            "BNKT NKBT KNBT": "Bi0.5(Na,K)0.5TiO3",
            "BNBT NBBT": "(Bi,Na,Ba)TiO3",
            "BNST NBST": "(Bi,Na,Sr)TiO3",
            "BTS": "Ba(Ti,Sn)O3",
            "BHT": "Ba(Hf,Ti)O3",
            "BCTS BCST": "(Ba,Ca)(Ti,Sn)O3",
            "KNNS NKNS": "(K,Na)(Nb,Sb)O3",
            "KNNT NKNT": "(K,Na)(Nb,Ta)O3",
            "KNLN KNNL LKNN NKLN": "(K,Na,Li)NbO3",
            "KNLNS KNNLS": "(K,Na,Li)(Nb,Sb)O3",
            "KNLNT KNNLT NKLNT": "(K,Na,Li)(Nb,Ta)O3",
            "KNLNTS KNLNST": "(K,Na,Li)(Nb,Ta,Sb)O3",
        }.items()
        for name in names.split()
    },
}
_SHORT_NAME = re.compile(r"[A-Z][A-Z]++(?![a-z\d])")  # capitals that are no symbols with an amount
_NUMBERED_NAME = re.compile(rf"({'|'.join(_NUMBERED)})(\d\d?(?:\.\d+)?)(?![\w.])")
_CAPITALS = re.compile("[A-Z][A-Z](?![a-z])")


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


def _meaning(match: re.Match[str]) -> str:
    name = match[0]
    if name in _AMBIGUOUS:
        raise InputError(f"'{name}' has several meanings ({_AMBIGUOUS[name]}): write its formula out")
    return _IN_CERAMICS.get(name, name)


@lru_cache(maxsize=256)  # a series repeats its formula
def _spelled_out(formula: str) -> str:
    formula = _NUMBERED_NAME.sub(lambda name: f"(BNT-{name[2]}%{_NUMBERED[name[1]]})", formula)
    return _SHORT_NAME.sub(_meaning, formula)


def parse_ceramic(formula: str, variables: Mapping[str, float] | None = None) -> Amounts:
    """As `parse`, which would take an abbreviation such as BS for boron and sulphur."""
    if _CAPITALS.search(formula):
        formula = _spelled_out(formula)
    try:
        return parse(formula, variables)
    except InputError as error:
        if word := re.search(r"(?<=[\s(+])(?!delta)[a-z]{4,}(?=[\s)]|$)", formula):
            raise InputError(f"the formula holds words ('{word[0]}'): give them a column") from None
        unknown = [name for name in _SHORT_NAME.findall(formula) if name not in ABBREVIATIONS]
        if unknown and str(error).startswith("cannot read"):
            raise InputError(f"'{unknown[0]}' is no known abbreviation: write its formula out") from None
        raise


def _cations(formula: str, variables: Mapping[str, float] | None) -> Amounts:
    amounts = parse_ceramic(formula, variables)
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
    return first_flagged(np.column_stack([*rules.values(), np.ones(len(sites), bool)]), [*rules, "other"])
