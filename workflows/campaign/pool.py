"""The candidates of a campaign, and why some cannot be computed."""

from collections.abc import Collection, Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.crystals.ions import RADII
from deltaks.errors import InputError
from deltaks.screening.chemistry.sites import EMPTY, Sites, assign
from deltaks.screening.enumeration import enumerate_candidates
from deltaks.screening.species import INDEX, ORGANICS, SYMBOLS
from deltaks.screening.tables.candidates import as_table, read_sites
from deltaks.screening.tables.reading import read_table
from deltaks.workflows.campaign.config import Config

MOST_CANDIDATES = 200_000


def formula_of(sites: dict[str, dict[str, tuple[float, float]]]) -> str:
    """One spelling of a composition: ABX3, or with two formula units if that makes the amounts whole."""
    ions = [
        (ion, amount)
        for site in sites.values()
        for ion, (amount, _) in sorted(site.items(), key=lambda item: (round(item[1][1]), item[0]))
        if ion != "vacancy"
    ]
    amounts = np.array([amount for _, amount in ions])
    times = next((n for n in (1, 2) if np.allclose(n * amounts, np.rint(n * amounts), atol=1e-3)), 1)
    return "".join(
        (ion if ion.isalpha() else f"({ion})")
        + f"{round(times * amount, 4):g}" * (abs(times * amount - 1) > 1e-4)
        for ion, amount in ions
    )


def _alloys(ends: pd.DataFrame, site: str) -> Iterator[str]:
    """Equal parts of each two compounds that differ in one ion of `site`."""
    for column in ["B", "B2"] if site == "B" else [site]:
        for _, group in ends.groupby([name for name in ("A", "B", "B2", "X") if name != column]):
            for first, second in combinations(group.to_dict("records"), 2):
                if first["B2"] == second["B2"] or not {first["B2"], second["B2"]} & {"", "vacancy"}:
                    pair = (f"({row['formula']}){0.25 if row['B2'] else 0.5}" for row in (first, second))
                    yield "".join(pair)


def _listed(config: Config) -> Iterator[tuple[list[str], Sites]]:
    if config.candidates:
        listed = config.candidates
        yield read_sites(read_table(Path(listed)) if isinstance(listed, str) else as_table(listed))
    if config.b_site:
        ends = enumerate_candidates(config.a_site, config.b_site, config.x_site, families=config.families)
        formulas = ends.formula.tolist()
        for site in config.mix:
            for formula in _alloys(ends, site.upper()):
                formulas.append(formula)
                _check_size(formulas)
        _check_size(formulas)
        yield formulas, assign(formulas)


def _check_size(formulas: Collection[str]) -> None:
    if len(formulas) > MOST_CANDIDATES:
        raise InputError(f"a campaign takes at most {MOST_CANDIDATES:,} candidates: screen the list first")


def _reasons(sites: Sites, elements: Collection[str], lead_free: bool) -> np.ndarray:
    reasons, present = sites.error.copy(), sites.site != EMPTY

    def refuse(ions: np.ndarray, sentence: str) -> None:
        for row in np.flatnonzero((ions & present).any(1) & (reasons == "")):
            reasons[row] = sentence.format(SYMBOLS[sites.species[row, (ions & present)[row].argmax()]])

    known = np.array(
        [s == "vacancy" or set(ORGANICS[s].atoms if s in ORGANICS else [s]) <= set(elements) for s in SYMBOLS]
    )
    built = np.array([s == "vacancy" or any(s in ions for ions in RADII.values()) for s in SYMBOLS])
    refuse((sites.species == INDEX["Pb"]) & lead_free, "it holds lead")
    refuse(~known[sites.species], "the Δ-model never saw {}")
    refuse(~built[sites.species], "no structure can be built with {}")
    refuse(~sites.neutral[:, None], "no oxidation states make it neutral")
    return reasons


def candidates(config: Config, elements: Collection[str]) -> pd.Series:
    """By formula, each composition once: why it is left out, or "" if it can be computed."""
    found: dict[str, str] = {}
    for formulas, sites in _listed(config):
        _check_size(formulas)
        for row, reason in enumerate(_reasons(sites, elements, config.lead_free)):
            found.setdefault(formula_of(sites.describe(row)) if sites.valid[row] else formulas[row], reason)
    if "" not in found.values():
        first = "".join(f": the first is {name}, and {reason}" for name, reason in list(found.items())[:1])
        raise InputError(f"none of the {len(found)} candidates can be computed{first}")
    return pd.Series(found, dtype=object)
