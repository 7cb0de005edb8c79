"""Descriptors of a ceramic: its sites, their geometry and disorder, processing and poling."""

import numpy as np
import pandas as pd
from scipy.special import entr

from deltaks.screening.piezo import landau
from deltaks.screening.piezo.columns import CONDITIONS
from deltaks.screening.piezo.composition import AMPHOTERIC, OXYGEN_RADIUS, charge, fractions, radius
from deltaks.screening.piezo.samples import Samples
from deltaks.screening.tolerance import factors

PRUNE = 0.95  # of two descriptors correlated beyond this, the later one is dropped
_TITANIUM = 0.605  # Å
_SMALL_ON_A, _LARGE_ON_B = 1.3, 0.66  # Å: between Li and Na, and between Nb and Sn
# What KNN holds besides K, Na and Nb. An ion of another charge counts by its size and charge, not its name.
KNN_DOPANTS = (
    "A small monovalent", "A divalent", "A trivalent", "A rare earths", "B Sb", "B Ta", "B large tetravalent",
    "B small tetravalent", "B acceptors below 4+", "aliovalent dose",
)  # fmt: skip
KNN_DESCRIPTORS = (*landau.KNN_TRANSITIONS, *KNN_DOPANTS, "A K/(K+Na)", "A Ag", "charge excess")


def _niobate(a: pd.DataFrame, b: pd.DataFrame) -> dict[str, np.ndarray]:
    (r_a, q_a), (r_b, q_b) = _radii_and_charges(a), _radii_and_charges(b)
    on_a, on_b = a.to_numpy(), b.to_numpy()
    potassium, sodium = a.reindex(columns=["A K", "A Na"], fill_value=0.0).to_numpy().T
    return {
        "A small monovalent": on_a @ ((q_a == 1) & (r_a < _SMALL_ON_A)),
        "A divalent": on_a @ (q_a == 2),
        "A trivalent": on_a @ (q_a >= 3),
        "B large tetravalent": on_b @ ((q_b == 4) & (r_b > _LARGE_ON_B)),
        "B small tetravalent": on_b @ ((q_b == 4) & (r_b <= _LARGE_ON_B)),
        "B acceptors below 4+": on_b @ (q_b < 4),
        "aliovalent dose": on_a @ np.minimum(q_a - 1, 2) + on_b @ np.minimum(np.abs(q_b - 5), 2),
        "A K/(K+Na)": potassium / np.maximum(potassium + sodium, 1e-12),
    }


def _radii_and_charges(site: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return np.array([radius(ion) for ion in site]), np.array([charge(ion) for ion in site])


def describe(samples: Samples, family: str = "") -> pd.DataFrame:
    """Lengths are in Å and entropies in units of R. Pruning keeps the earlier of two alike columns."""
    a, b = fractions(samples.sites, "A"), fractions(samples.sites, "B")
    (r_a, q_a), (r_b, q_b) = _radii_and_charges(a), _radii_and_charges(b)
    on_a, on_b = a.to_numpy(), b.to_numpy()
    ratio = samples.sites[a.columns].to_numpy().sum(axis=1)
    rare = np.array([ion[2:] in AMPHOTERIC or ion[2:] in ("La", "Ce") for ion in a], dtype=float)
    x = {
        # An ion too large for the oxygen layer stretches the cage, the more so the higher its charge.
        "A oversize": on_a @ (q_a * np.maximum(r_a - OXYGEN_RADIUS, 0)),
        "A rare earths": on_a @ rare,
        "B misfit": on_b @ np.abs(r_b - _TITANIUM),
        "B donors": on_b @ np.maximum(q_b - 4, 0),
        "B acceptors": on_b @ np.maximum(4 - q_b, 0),
        "charge excess": ratio * (on_a @ q_a) + on_b @ q_b - 6,
        "A/B ratio": ratio,
    }
    for site, share, r in (("A", on_a, r_a), ("B", on_b, r_b)):
        x[f"{site} radius"] = mean = share @ r
        x[f"{site} radius variance"] = np.maximum(share @ r**2 - mean**2, 0)
        x[f"{site} entropy"] = entr(share).sum(axis=1)
    geometry = factors(x["A radius"], x["B radius"], np.array(OXYGEN_RADIUS), on_a @ q_a)
    x |= {name.replace("_", " "): geometry[name] for name in ("tolerance_factor", "octahedral_factor")}
    table = pd.concat([pd.DataFrame(x).round(12), a, b, samples.values[list(CONDITIONS)]], axis=1)
    if family != "KNN":
        return table
    table = pd.concat([table, pd.DataFrame(_niobate(a, b)).round(12)], axis=1)
    table = table.assign(**landau.knn_transitions(table))
    others = [name for name in table if name not in KNN_DESCRIPTORS]
    return table.reindex(columns=[*KNN_DESCRIPTORS, *others], fill_value=0.0)


def group_of(descriptor: str) -> str:
    if descriptor in CONDITIONS:
        return "poling" if descriptor.startswith("poling") else "processing"
    return {"A ": "A site", "B ": "B site"}.get(descriptor[:2], "structure")
