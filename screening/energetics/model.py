"""Formation energy, hull distance and gap of any composition, with intervals and the limits of the data."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from deltaks.screening.chemistry.sites import A, B, Sites, X
from deltaks.screening.energetics import network
from deltaks.screening.energetics.hull import Hull, merge_repeats, solve_any
from deltaks.screening.energetics.members import Members, decompose
from deltaks.screening.energetics.network import AMOUNTS, OVERALL, TARGETS, Ensemble
from deltaks.screening.estimate import Estimate, first_remark
from deltaks.screening.learning import intervals, storage
from deltaks.screening.species import SYMBOLS, VACANCY, indices

HALOGENS = indices("F Cl Br I")
SITE_OF_SLOT = np.array([A, A, B, B, X])
_ALIKE = indices("Cl Br I"), indices("S Se Te")  # anions that vouch for each other
FLOOR = np.array([-np.inf, 0, 0])
# For each target: a mixture whose members differ by this much errs twice as much as one of equal members.
USUAL_CONTRAST = np.array([0.3, 0.05, 0.5])
DOUBTFUL_SHARE, DISAGREEMENT = 0.1, 0.1  # of a composition's members; eV/atom between the networks


@dataclass(frozen=True)
class Prediction:
    """Arrays over compositions; NaN where the model has no basis."""

    values: np.ndarray  # (row, TARGETS)
    half_width: np.ndarray
    contrast: np.ndarray  # (row, TARGETS): how mixed it is, times how much its members differ
    other_polymorph: np.ndarray
    competing: np.ndarray  # the formation energy of the best mixture of other phases
    alloy: np.ndarray
    with_spectators: np.ndarray
    withheld: np.ndarray  # why a row has no values, or ""
    doubt: np.ndarray  # why it lies outside the data, or ""

    def estimates(self) -> dict[str, Estimate]:
        note = first_remark(self.withheld, self.doubt)
        notes = (
            note,
            note,
            first_remark(
                self.withheld, (np.isnan(self.values[:, 2]), "no gap of an A2BX6 is known"), self.doubt
            ),
        )
        return {
            name: Estimate.around(self.values[:, i], self.half_width[:, i], notes[i], FLOOR[i])
            for i, name in enumerate(TARGETS)
        }


@dataclass(frozen=True)
class Energetics:
    hull: Hull
    ensemble: Ensemble
    seen: np.ndarray  # (site, species, anion): training compounds, up to 255
    families: np.ndarray  # (species, species): whether a training compound has this pair of B ions
    reference: np.ndarray  # (member, slot): training compounds for SHAP to compare with
    widths: np.ndarray  # (target, weight) for `intervals.half_width`
    mixing_widths: np.ndarray  # (without and with spectators, target): the half-width over the contrast

    def predict(self, sites: Sites, spectators: bool = True) -> Prediction:
        """With `spectators`, an end member that would be charged gets other A ions."""
        withheld = self.withheld(sites, spectators)
        rows = np.flatnonzero(sites.valid & (withheld == ""))
        members = decompose(sites[rows], spectators)
        withheld[rows[members.impossible]] = "it cannot be divided into neutral ordered compounds"
        table = np.full((len(sites), 15), np.nan)
        if len(rows):
            table[rows] = members.mix(self._of_members(members), len(rows))
        table[withheld != ""] = np.nan
        table[sites.vacancy_ordered, 2] = np.nan  # the data holds no gap of an A2BX6 compound
        values, widths, squares = table[:, :3], table[:, 3:6], table[:, 6:9]
        other_polymorph, competing, below_competing, rare, disputed, new_family = table[:, 9:].T
        swapped = np.zeros(len(sites), bool)
        swapped[rows[members.with_spectators]] = True
        mixedness = np.zeros(len(sites))
        mixedness[rows] = members.mixedness(len(rows))
        contrast = mixedness[:, None] + np.sqrt((squares - values**2).clip(min=0)) / USUAL_CONTRAST
        if (own := np.flatnonzero(swapped & (withheld == ""))).size:
            # The spectators are not in the compound, so they give only its distance from other phases.
            competing[own] = solve_any(self.hull, sites.species[own], sites.amount[own])[0]
            values[own, 0], contrast[own, 0] = competing[own] + below_competing[own], contrast[own, 1]
        widths = np.hypot(widths, self.mixing_widths[swapped.astype(int)] * contrast)
        doubt = first_remark(
            (~sites.neutral, "it is not neutral"),
            (sites.unlike_anions, "the data has no mix of unlike anions"),
            (rare >= DOUBTFUL_SHARE, "an ion is rare on its site with this anion"),
            (disputed >= DOUBTFUL_SHARE, "the networks disagree"),
            ((new_family > 0.5) & ~swapped, "the data has no compound with these B ions"),
        )
        return Prediction(
            values, widths, contrast, other_polymorph, competing, mixedness > 1e-6, swapped, withheld, doubt
        )

    def signs(self, species: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """(member, sign): what the width of an interval may depend on."""
        halide, has_gap = np.isin(species[:, 4], HALOGENS), mean[:, 2] > 0.02
        simple = (species[:, 0] == species[:, 1]) & (species[:, 2] == species[:, 3])
        signs = [
            *np.log(spread[:, :3] + [0.003, 0.003, 0.03]).T,
            np.log(mean[:, 1] + 0.03),
            np.sqrt(mean[:, 2]),
        ]
        signs += [halide, has_gap, halide & has_gap, simple, np.sqrt(mean[:, 4] * (1 - mean[:, 4]))]
        return np.column_stack([*signs, ~self.families[species[:, 2], species[:, 3]]])

    @cached_property
    def _seen_with_alike(self) -> np.ndarray:
        seen = self.seen.astype(int)
        for alike in _ALIKE:
            seen[:, :, alike] = seen[:, :, alike].sum(axis=2, keepdims=True)
        return seen

    def _of_members(self, members: Members) -> np.ndarray:
        """(member, column), with the columns that `predict` unpacks."""
        species = members.species
        descriptors = network.describe(species, self.hull)
        mean, spread = self.ensemble.predict(descriptors)
        signs, competing = self.signs(species, mean, spread), descriptors[:, -len(OVERALL)]
        widths = np.column_stack([intervals.half_width(weights, signs) for weights in self.widths])
        vacant = species[:, 2] == VACANCY
        widths[vacant, 1], mean[vacant, 3] = widths[vacant, 0], np.nan
        below_competing = mean[:, 0] - competing
        if (
            members.with_spectators.size
        ):  # a ternary member is itself among the phases that a mixture competes with
            ternary = (merge_repeats(species, AMOUNTS)[0] > 0).sum(axis=1) <= 3
            below_competing[ternary] = mean[ternary, 1]
        rare = (self._seen_with_alike[SITE_OF_SLOT, species, species[:, 4:]] < 2).any(axis=1)
        flags = rare, spread[:, 0] > DISAGREEMENT, signs[:, -1]
        return np.column_stack(
            [mean[:, :3], widths, mean[:, :3] ** 2, mean[:, 3], competing, below_competing, *flags]
        )

    def withheld(self, sites: Sites, spectators: bool = True) -> np.ndarray:
        """Why a composition gets no prediction, or ""."""
        by_site = self.seen.max(axis=2) > 0
        known = np.stack([by_site[A] | by_site[B]] * 2 + [by_site[X], np.ones(len(SYMBOLS), bool)])
        reason = sites.naming(~known[sites.site, sites.species], "the database models never saw {}")
        if not spectators:
            reason[sites.unlike_anions] = "its anions differ in charge"
        not_halide = ((sites.site == X) & ~np.isin(sites.species, HALOGENS)).any(axis=1)
        reason[sites.vacancy_ordered & not_halide] = "the database models know A2BX6 only for halides"
        reason[~sites.valid] = "see error"
        return reason

    def save(self, path: Path, header: dict[str, Any]) -> None:
        arrays = storage.nest("hull", {n: getattr(self.hull, n) for n in ("species", "fraction", "energy")})
        arrays |= storage.nest("network", self.ensemble.arrays) | {
            name: getattr(self, name) for name in _PLAIN
        }
        storage.write(path, "energetics", {"targets": TARGETS, **header}, arrays)

    @classmethod
    def load(cls, path: Path) -> Energetics:
        _, arrays = storage.read(path, "energetics")
        hull, ensemble = Hull(**storage.unnest("hull", arrays)), Ensemble(storage.unnest("network", arrays))
        return cls(hull, ensemble, *(arrays[name] for name in _PLAIN))


_PLAIN = "seen", "families", "reference", "widths", "mixing_widths"
