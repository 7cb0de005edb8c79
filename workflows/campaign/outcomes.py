"""From stored calculations to a row of properties for each candidate."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from ase.formula import Formula
from scipy.optimize import linprog

from deltaks.screening import shipped
from deltaks.screening.chemistry.sites import assign
from deltaks.screening.electronic import halides
from deltaks.workflows.campaign.config import Config
from deltaks.workflows.campaign.phases import Phase, competing_phases, forms
from deltaks.workflows.campaign.store import Entry, Store

COMPUTED = "hybrid_gap", "hybrid_gap_soc", "direct_gap", "gap_uncertainty", "bulk_modulus", "energy", "atoms"
COLUMNS = (
    "form", "experimental_gap", *COMPUTED[:5], "decomposition_energy", "decomposes_to", "formation_energy",
    *COMPUTED[5:], "hse06_gap", "hse06_gap_soc", "halide_decomposition_energy", "note",
)  # fmt: skip
TEXTS = "form", "decomposes_to", "note"


def atomic_shares(compositions: Sequence[str]) -> np.ndarray:
    """(element, composition): atomic fractions."""
    counts = pd.DataFrame([Formula(text).count() for text in compositions]).fillna(0).to_numpy().T
    return counts / counts.sum(0)


def decomposition(own: Entry, others: dict[Phase, Entry]) -> tuple[float, str]:
    """eV/atom above the lowest mixture of the `others` with the same composition, and what that holds."""
    shares = atomic_shares([entry.composition for entry in (own, *others.values())])
    energies = np.array([entry.values["energy"] for entry in (own, *others.values())])
    energies -= shares.T @ np.linalg.lstsq(shares.T, energies)[0]  # the solver's tolerances are absolute
    best = linprog(energies[1:], A_eq=shares[:, 1:], b_eq=shares[:, 0])
    if not best.success:
        return np.nan, ""
    return energies[0] - best.fun, " + ".join(str(p) for p, x in zip(others, best.x, strict=True) if x > 1e-6)


def formation_energies(table: pd.DataFrame, compositions: pd.Series) -> pd.Series:
    """Δ-KS as a source of its own, whose elements' zeros are fitted to the screening model's values."""
    if table.empty:
        return pd.Series(dtype=float)
    shares, reference = (
        atomic_shares(compositions.tolist()).T,
        shipped.energetics().predict(assign(table.index)).values,
    )
    known = np.isfinite(reference[:, 0])
    zeros = np.linalg.lstsq(shares[known], (table.energy - reference[:, 0])[known], rcond=1e-8)[0]
    return (table.energy - shares @ zeros).where(known)


def outcomes(formulas: Sequence[str], config: Config, store: Store) -> pd.DataFrame:
    """By formula, for its lowest form. A failure leaves what depends on it empty, and is named in `note`."""
    entry = cache(store.__getitem__)
    rows: dict[str, dict[str, Any]] = {}
    compositions = {}
    for formula in formulas:
        own = {phase: entry(phase) for phase in forms(formula, config.phases, config.quasi_random)}
        notes = [f"{phase.form}: {e.error}" for phase, e in own.items() if e.error]
        row = rows.setdefault(formula, {})
        if solved := [phase for phase, e in own.items() if not e.error]:
            best = min(solved, key=lambda phase: entry(phase).values["energy"])
            row |= {name: own[best].values.get(name) for name in COMPUTED} | {"form": best.form}
            compositions[formula] = own[best].composition
            others = {phase: entry(phase) for phase in competing_phases(formula, config.phases)}
            if failed := [
                f"no decomposition energy without {p}: {e.error}" for p, e in others.items() if e.error
            ]:
                notes += failed[:1]
            else:
                row["decomposition_energy"], row["decomposes_to"] = decomposition(own[best], others)
            if (check := Phase(formula, best.form, "hse06", (), best.quasi_random)) in store:
                values = entry(check).values
                row |= {"hse06_gap": values.get("hybrid_gap"), "hse06_gap_soc": values.get("hybrid_gap_soc")}
                notes += [f"HSE06: {entry(check).error}"] if entry(check).error else []
        row["note"] = "; ".join(notes)
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), object, name="formula"), COLUMNS)
    table = table.astype({name: object if name in TEXTS else float for name in COLUMNS})
    done = table.dropna(subset="energy")
    table["formation_energy"] = formation_energies(done, pd.Series(compositions))
    if len(done):
        table["experimental_gap"] = pd.Series(halides.calibrated_gap(assign(done.index), done), done.index)
    return _checked_against_the_hull(table.fillna(dict.fromkeys(TEXTS, "")))


def _checked_against_the_hull(table: pd.DataFrame) -> pd.DataFrame:
    table["halide_decomposition_energy"] = table.decomposition_energy
    if len(table):
        hull = halides.hull_distance(assign(table.index))
        rows = halides.contradicted(table.decomposition_energy.to_numpy(), hull)
        table.loc[rows, "decomposition_energy"] = hull[rows]
        table.loc[rows, "note"] = [
            "; ".join(filter(None, [halides.BEYOND_HALIDES, note])) for note in table.note[rows]
        ]
    return table
