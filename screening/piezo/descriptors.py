"""Descriptors of a ceramic: its sites, their geometry and disorder, processing and poling."""

import numpy as np
import pandas as pd
from scipy.special import entr

from deltaks.screening.piezo.columns import CONDITIONS
from deltaks.screening.piezo.composition import AMPHOTERIC, OXYGEN_RADIUS, charge, fractions, radius
from deltaks.screening.piezo.samples import Samples
from deltaks.screening.tolerance import factors

PRUNE = 0.95  # of two descriptors correlated beyond this, the later one is dropped
_TITANIUM = 0.605  # Å


def describe(samples: Samples) -> pd.DataFrame:
    """Lengths are in Å and entropies in units of R. Pruning keeps the earlier of two alike columns."""
    a, b = fractions(samples.sites, "A"), fractions(samples.sites, "B")
    (r_a, q_a), (r_b, q_b) = (np.array([[f(ion) for ion in s] for f in (radius, charge)]) for s in (a, b))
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
    return pd.concat([pd.DataFrame(x).round(12), a, b, samples.values[list(CONDITIONS)]], axis=1)


def group_of(descriptor: str) -> str:
    if descriptor in CONDITIONS:
        return "poling" if descriptor.startswith("poling") else "processing"
    return {"A ": "A site", "B ": "B site"}.get(descriptor[:2], "structure")
