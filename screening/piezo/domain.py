"""What a set of training rows can speak for."""

import numpy as np
import pandas as pd

from deltaks.screening.learning.domain import first_flagged, nearest
from deltaks.screening.piezo.columns import CONDITIONS
from deltaks.screening.piezo.samples import Samples

_STOICHIOMETRY = 0.1  # how far the ratio of A to B ions may pass the data's
_SHARE, _REACH = 0.05, 0.1  # of a site: past the largest amount of one ion, and from the nearest sample
_MARGIN = 0.1  # of a condition's range in the data


def unseen(samples: Samples, data: Samples, whose: str) -> np.ndarray:
    known = {ion[2:] for ion in data.sites.columns[data.sites.to_numpy().any(axis=0)]}
    new = [ion for ion in samples.sites if ion[2:] not in known]
    return first_flagged(samples.sites[new].to_numpy() > 0, [f"{whose} never saw {ion[2:]}" for ion in new])


def _ratio(samples: Samples) -> np.ndarray:
    return samples.sites.to_numpy().sum(axis=1) - 1


def refusals(samples: Samples, data: Samples, whose: str) -> np.ndarray:
    """Why a row gets no number, or ""."""
    ratio, seen, causes = _ratio(samples), _ratio(data), unseen(samples, data, whose)
    off = (ratio < seen.min() - _STOICHIOMETRY) | (ratio > seen.max() + _STOICHIOMETRY)
    causes[off & (causes == "")] = "its ratio of A to B ions is unlike any in the data: not one perovskite?"
    return causes


def doubts(samples: Samples, data: Samples) -> np.ndarray:
    """Why a row's number is an extrapolation, or ""."""
    ions = list(samples.sites.columns.union(data.sites.columns))
    x, seen = (s.sites.reindex(columns=ions, fill_value=0.0).to_numpy() for s in (samples, data))
    most = seen.max(axis=0)
    given, ranges = samples.values[list(CONDITIONS)].to_numpy(), data.values[list(CONDITIONS)]
    low, high = ranges.min().to_numpy(), ranges.max().to_numpy()
    slack = _MARGIN * (high - low) + 1e-6
    flags = [
        x > most + np.minimum(_SHARE, most / 2) + 1e-9,
        nearest(x, seen) > _REACH,
        (given < low - slack) | (given > high + slack),
    ]
    names = [f"more {ion[2:]} on the {ion[0]} site than" for ion in ions]
    names += ["a composition far from all", *(f"{name} beyond the range" for name in CONDITIONS)]
    return first_flagged(np.column_stack(flags), [f"{name} in the data" for name in names])


def with_target(samples: Samples, *targets: str) -> Samples:
    return samples[np.flatnonzero(pd.notna(samples.values[list(targets)]).any(axis=1))]
