"""Charge-neutral candidate lists from the ions allowed on each site."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import combinations_with_replacement, product

import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.chemistry.ions import ANIONS, oxidation_states
from deltaks.screening.species import INDEX
from deltaks.screening.tables.candidates import formula_of, species_named

FAMILIES = ("single", "double", "vacancy")
MOST_CANDIDATES = 5_000_000
_USUAL = 1.8  # V: states that need a stronger oxidant or reductant must be asked for by their charge
Ions = dict[str, list[int]]


def _ions(listed: str | Iterable[str], anions: bool = False) -> Ions:
    """Charges by species, from text such as "Ag+, Bi3+, Sn"."""
    result: Ions = {}
    text = unicodedata.normalize("NFKC", listed if isinstance(listed, str) else " ".join(listed)).replace(
        "−", "-"
    )
    for word in re.findall(r"[^\s,;]+", text):
        match = re.fullmatch(r"(NH4|[A-Za-z]+)\^?(?:(\d?)([+-])|([+-])(\d))?", word)
        symbol = species_named(match[1]) if match else ""
        if not match or symbol not in INDEX or symbol == "vacancy":
            raise InputError(f"'{word}' is not an ion: write it as Cs, Bi3+ or MA")
        sign = match[3] or match[4]
        charge = int(sign + (match[2] or match[5] or "1")) if sign else None
        if anions and (symbol not in ANIONS or charge not in (None, ANIONS[symbol])):
            raise InputError(f"'{word}' is not one of the anions {', '.join(ANIONS)}")
        if not anions and charge is not None and charge <= 0:
            raise InputError(f"'{word}' is not a cation")
        charges = [ANIONS[symbol]] if anions else [charge] if charge else oxidation_states(symbol, _USUAL)
        result[symbol] = sorted({*result.get(symbol, ()), *charges})
    if not result:
        raise InputError("each of the A, B and X sites needs at least one ion")
    return result


def enumerate_candidates(
    a: str | Iterable[str],
    b: str | Iterable[str],
    x: str | Iterable[str],
    b2: str | Iterable[str] | None = None,
    families: Iterable[str] = ("single", "double"),
) -> pd.DataFrame:
    """Every neutral ABX3 ("single"), A2BB'X6 ("double") and A2BX6 ("vacancy"), each composition once.

    B′ comes from `b2`, or from `b` if that is not given.
    """
    families = list(families)
    if unknown := set(families) - set(FAMILIES):
        raise InputError(f"no family is called '{unknown.pop()}': choose from {', '.join(FAMILIES)}")
    a_ions, b_ions, x_ions = _ions(a), _ions(b), _ions(x, anions=True)
    b2_ions = _ions(b2) if b2 else b_ions
    # The charges that the two B sites of a double cell can add up to
    totals: dict[tuple[str, str], set[int]] = {}
    for (first, ps), (second, qs) in product(b_ions.items(), b2_ions.items()):
        if "double" in families and first != second:
            sums = totals.get((second, first)) or totals.setdefault((first, second), set())
            sums |= {p + q for p in ps for q in qs}
    for symbol in b_ions | b2_ions:
        states = {*b_ions.get(symbol, ()), *b2_ions.get(symbol, ())}
        if "single" in families:  # p + q with p ≠ q is mixed valence, as in CsAuCl3
            totals[symbol, ""] = {
                p + q
                for p, q in combinations_with_replacement(states, 2)
                if p == q or symbol in ("Au", "Bi", "Tl")
            }
        if "vacancy" in families:
            totals[symbol, "vacancy"] = states
    if len(a_ions) * len(totals) * len(x_ions) > MOST_CANDIDATES:
        raise InputError(f"these ions make more than {MOST_CANDIDATES} combinations: list fewer")
    rows, singles = [], set()
    for (ion, charges), (anion, (charge,)) in product(a_ions.items(), x_ions.items()):
        needed = {-6 * charge - 2 * q for q in charges}
        for (first, second), possible in totals.items():
            if needed.isdisjoint(possible) or {ion, anion} & {first, second} or ion == anion:
                continue
            if not second:  # TiBaO3 is BaTiO3 again
                if (first, ion, anion) in singles:
                    continue
                singles.add((ion, first, anion))
            rows.append((formula_of(ion, first, second, anion), ion, first, second, anion))
    return pd.DataFrame(rows, columns=["formula", "A", "B", "B2", "X"], dtype=object)
