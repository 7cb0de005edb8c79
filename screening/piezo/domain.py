"""What a set of training rows can speak for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deltaks.screening.learning.domain import first_flagged, nearest
from deltaks.screening.learning.storage import part
from deltaks.screening.piezo.columns import CONDITIONS
from deltaks.screening.piezo.composition import charge, radius
from deltaks.screening.piezo.samples import Samples

_STOICHIOMETRY = 0.1  # how far the ratio of A to B ions may pass the data's
_SHARE, _REACH = 0.05, 0.1  # of a site: past the largest amount of one ion, and from the nearest sample
_MARGIN = 0.1  # of a condition's range in the data
_ALIKE_RADIUS, _ALIKE_CHARGE = 0.1, 1  # how far a new ion may be from a tested one on its site, in Å and e


@part("DopantTest")
@dataclass(frozen=True)
class DopantTest:
    """How one target's model did on each dopant when it was fitted to no sample that holds that element."""

    passed: bool
    ions: list[str]  # that were held out
    most: float  # the largest amount of one, per B site
    rows: int
    mae: float
    median_mae: float
    coverage: float
    stretch: float  # the conformal factor on the band, for a new element

    def resembles(self, ion: str) -> bool:
        return any(
            ion[0] == tested[0]
            and abs(radius(ion) - radius(tested)) <= _ALIKE_RADIUS
            and abs(charge(ion) - charge(tested)) <= _ALIKE_CHARGE
            for tested in self.ions
        )


def new_ions(samples: Samples, data: Samples) -> pd.DataFrame:
    """The amounts of the elements that `data` lacks."""
    known = {ion[2:] for ion in data.sites.columns[data.sites.to_numpy().any(axis=0)]}
    return samples.sites[[ion for ion in samples.sites if ion[2:] not in known]]


def unseen(samples: Samples, data: Samples, whose: str) -> np.ndarray:
    new = new_ions(samples, data)
    return first_flagged(new.to_numpy(float) > 0, [f"{whose} never saw {ion[2:]}" for ion in new])


def _untested(samples: Samples, data: Samples, whose: str, test: DopantTest | None) -> np.ndarray:
    """Why a row's new elements cannot be taken by their size and charge, or ""."""
    new = new_ions(samples, data)
    amounts, never = new.to_numpy(float), [f"{whose} never saw {ion[2:]}" for ion in new]
    present = amounts > 0
    if test is None:
        return first_flagged(present, never)
    if not test.passed:
        return first_flagged(present, [f"{text} and failed its test on held-out elements" for text in never])
    unlike = np.array([not test.resembles(ion) for ion in new], dtype=bool)
    too_much = amounts.sum(axis=1, keepdims=True) > test.most + 1e-9
    sentences = [f"{text} and was tested on no ion of such size and charge" for text in never]
    sentences += [f"{text} and takes at most {100 * test.most:.2g} mol% of new elements" for text in never]
    return first_flagged(np.hstack([present & unlike, present & too_much]), sentences)


def _ratio(samples: Samples) -> np.ndarray:
    return samples.sites.to_numpy().sum(axis=1) - 1


def refusals(samples: Samples, data: Samples, whose: str, test: DopantTest | None = None) -> np.ndarray:
    """Why a row gets no number, or ""."""
    ratio, seen, causes = _ratio(samples), _ratio(data), _untested(samples, data, whose, test)
    off = (ratio < seen.min() - _STOICHIOMETRY) | (ratio > seen.max() + _STOICHIOMETRY)
    causes[off & (causes == "")] = "its ratio of A to B ions is unlike any in the data: not one perovskite?"
    return causes


def _is_far(x: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Whether each row is out of reach of all `seen`. Only those near the rows' bounding box can count."""
    outside = seen - seen.clip(x.min(axis=0, initial=np.inf), x.max(axis=0, initial=0))
    candidates = np.unique(seen[np.linalg.norm(outside, axis=1) <= _REACH + 1e-9], axis=0)
    return nearest(x, candidates) > _REACH if len(candidates) else np.ones(len(x), dtype=bool)


def doubts(samples: Samples, data: Samples) -> np.ndarray:
    """Why a row's number is an extrapolation, or ""."""
    ions = list(samples.sites.columns.union(data.sites.columns))
    x, seen = (s.sites.reindex(columns=ions, fill_value=0.0).to_numpy() for s in (samples, data))
    most = seen.max(axis=0)
    given, ranges = samples.values[list(CONDITIONS)].to_numpy(), data.values[list(CONDITIONS)]
    low, high = ranges.min().to_numpy(), ranges.max().to_numpy()
    slack = _MARGIN * (high - low) + 1e-6
    new = new_ions(samples, data)
    flags = [
        new.to_numpy(float) > 0,
        x > most + np.minimum(_SHARE, most / 2) + 1e-9,
        _is_far(x, seen),
        (given < low - slack) | (given > high + slack),
    ]
    sentences = [
        *(f"{ion[2:]} is not in the data and is taken by its size and charge" for ion in new),
        *(f"more {ion[2:]} on the {ion[0]} site than in the data" for ion in ions),
        "a composition far from all in the data",
        *(f"{name} beyond the range in the data" for name in CONDITIONS),
    ]
    return first_flagged(np.column_stack(flags), sentences)


def with_target(samples: Samples, *names: str) -> Samples:
    """The rows that have any of these targets or labels."""
    return samples[np.flatnonzero(samples.known[list(names)].any(axis=1))]
