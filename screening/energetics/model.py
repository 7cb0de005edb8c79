"""Formation energy, hull distance and gap of any composition, with intervals and the limits of the data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from deltaks.screening.chemistry.sites import A, B, Sites, X
from deltaks.screening.energetics import network
from deltaks.screening.energetics.hull import Hull
from deltaks.screening.energetics.members import Members, decompose
from deltaks.screening.energetics.network import OVERALL, TARGETS, Ensemble
from deltaks.screening.learning import intervals, storage
from deltaks.screening.species import SYMBOLS, VACANCY, indices

HALOGENS = indices("F Cl Br I")
SITE_OF_SLOT = np.array([A, A, B, B, X])
_ALIKE = indices("Cl Br I"), indices("S Se Te")  # anions that vouch for each other
FLOOR = np.array([-np.inf, 0, 0])


def difficulty(species: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """(member, sign): what the width of an interval may depend on."""
    halide, has_gap = np.isin(species[:, 4], HALOGENS), mean[:, 2] > 0.02
    simple = (species[:, 0] == species[:, 1]) & (species[:, 2] == species[:, 3])
    signs = [*np.log(spread[:, :3] + [0.003, 0.003, 0.03]).T, np.log(mean[:, 1] + 0.03), np.sqrt(mean[:, 2])]
    signs += [halide, has_gap, halide & has_gap, simple, np.sqrt(mean[:, 4] * (1 - mean[:, 4]))]
    return np.column_stack(signs)


@dataclass(frozen=True)
class Prediction:
    """Arrays over compositions; NaN where the model has no basis."""

    values: np.ndarray  # (row, TARGETS)
    half_width: np.ndarray
    other_polymorph: np.ndarray
    competing: np.ndarray
    in_domain: np.ndarray
    alloy: np.ndarray
    withheld: np.ndarray  # why a row has no values, or ""


@dataclass(frozen=True)
class Energetics:
    hull: Hull
    ensemble: Ensemble
    widths: np.ndarray  # (target, weight) for `intervals.half_width`
    seen: np.ndarray  # (site, species, anion): training compounds, up to 255
    reference: np.ndarray  # (member, slot): training compounds for SHAP to compare with

    def predict(self, sites: Sites) -> Prediction:
        withheld = self.withheld(sites)
        rows = np.flatnonzero(sites.valid & (withheld == ""))
        members = decompose(sites[rows])
        table = np.full((len(sites), 9), np.nan)
        if len(rows):
            table[rows] = members.mix(self._of_members(members), len(rows))
        table[sites.vacancy_ordered, 2] = np.nan  # the data holds no gap of an A2BX6 compound
        alloy = np.bincount(rows[members.row], minlength=len(sites)) > 1
        in_domain = (table[:, 8] < 0.1) & sites.neutral
        return Prediction(table[:, :3], table[:, 3:6], table[:, 6], table[:, 7], in_domain, alloy, withheld)

    def _of_members(self, members: Members) -> np.ndarray:
        species = members.species
        descriptors = network.describe(species, self.hull)
        mean, spread = self.ensemble.predict(descriptors)
        signs = difficulty(species, mean, spread)
        widths = np.column_stack([intervals.half_width(weights, signs) for weights in self.widths])
        vacant = species[:, 2] == VACANCY
        widths[vacant, 1], mean[vacant, 3] = widths[vacant, 0], np.nan
        seen = self.seen.astype(int)
        for alike in _ALIKE:
            seen[:, :, alike] = seen[:, :, alike].sum(axis=2, keepdims=True)
        rare = (seen[SITE_OF_SLOT, species, species[:, 4:]] < 2).any(axis=1)
        doubtful = rare | (spread[:, 0] > 0.1)
        return np.column_stack([mean[:, :3], widths, mean[:, 3], descriptors[:, -len(OVERALL)], doubtful])

    def withheld(self, sites: Sites) -> np.ndarray:
        """Why a composition gets no prediction, or ""."""
        by_site = self.seen.max(axis=2) > 0
        known = np.stack([by_site[A] | by_site[B]] * 2 + [by_site[X], np.ones(len(SYMBOLS), bool)])
        reason = sites.naming(
            ~known[sites.site, sites.species], "the energy and band_gap models never saw {}"
        )
        anion = sites.site == X
        mixed = np.where(anion, sites.charge, -9).max(axis=1) > np.where(anion, sites.charge, 9).min(axis=1)
        reason[mixed] = "the energy and band_gap models know no mix of anions of different charge"
        not_halide = (anion & ~np.isin(sites.species, HALOGENS)).any(axis=1)
        reason[sites.vacancy_ordered & not_halide] = "the models know vacancy-ordered A2BX6 only for halides"
        return reason

    def save(self, path: Path, header: dict[str, Any]) -> None:
        arrays = storage.nest("hull", {n: getattr(self.hull, n) for n in ("species", "fraction", "energy")})
        arrays |= storage.nest("network", self.ensemble.arrays)
        arrays |= {"widths": self.widths, "seen": self.seen, "reference": self.reference}
        storage.write(path, "energetics", {"targets": TARGETS, **header}, arrays)

    @classmethod
    def load(cls, path: Path) -> Energetics:
        _, arrays = storage.read(path, "energetics")
        hull, ensemble = Hull(**storage.unnest("hull", arrays)), Ensemble(storage.unnest("network", arrays))
        return cls(hull, ensemble, arrays["widths"], arrays["seen"], arrays["reference"])
