"""`screen`'s columns that rest on Δ-KS's table and on measured gaps, and which model each row gets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deltaks.screening import shipped
from deltaks.screening.chemistry.sites import EMPTY, B, Sites, X
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.electronic import halides, measured
from deltaks.screening.electronic.descriptors import GAPS, with_caesium
from deltaks.screening.estimate import Estimate, first_remark

NAMES = *GAPS, measured.NAME, "decomposition_energy", "bulk_modulus"
FOREIGN_SHARE = 0.21  # of the B or X site, that ions outside the table may take and hardly move a gap
ONLY_REPORTS = "no model applies, so this is the reported gap"
NOT_IN_TABLE = "the table of computed halides has no {} on that site"


@dataclass(frozen=True)
class Starts:
    """For some rows, the computed gap that a measured one starts from."""

    rows: np.ndarray
    x: pd.DataFrame
    half_width: np.ndarray
    doubt: np.ndarray


def _outside_table(sites: Sites) -> np.ndarray:
    """(composition, ion)."""
    seen = halides.halide_model("hybrid_gap").largest_share[sites.site, sites.species]
    return (seen == 0) & (sites.site != EMPTY)


def near_the_table(sites: Sites, known: np.ndarray) -> np.ndarray:
    """Whether its ions are the table's, but for dopants and A ions among the `known` species."""
    outside = _outside_table(sites)
    foreign = np.maximum(*((sites.fractions(site) * outside).sum(axis=1) for site in (B, X)))
    return sites.neutral & (foreign <= FOREIGN_SHARE) & ~(outside & ~known[sites.species]).any(axis=1)


def from_hybrid(
    sites: Sites, rows: np.ndarray, described: pd.DataFrame
) -> tuple[Starts, dict[str, Estimate]]:
    """With the estimates of both gaps, whatever ions the table lacks."""
    found = {name: halides.halide_model(name).estimate(sites[rows], described) for name in GAPS}
    coupled, x = found["hybrid_gap_soc"], measured.descriptors(sites[rows], {n: found[n].value for n in GAPS})
    return Starts(rows, x, coupled.high - coupled.value, coupled.note), found


def from_semilocal(sites: Sites, rows: np.ndarray, gap: Estimate) -> Starts:
    rows = rows[gap.value[rows] >= measured.SMALLEST_GAP]
    x = measured.descriptors(sites[rows], {"band_gap": gap.value[rows]})
    return Starts(rows, x, (gap.high - gap.value)[rows], gap.note[rows])


def estimates(sites: Sites, band_gap: Estimate) -> tuple[dict[str, Estimate], np.ndarray]:
    """Each of `NAMES`, and the number of reports of each composition's gap. `band_gap` is the formula's."""
    unusable = (~sites.valid, "see error"), (~sites.neutral, "it is not neutral")
    outside, gaps = (
        first_remark(*unusable, sites.naming(_outside_table(sites), NOT_IN_TABLE)),
        measured.model(),
    )
    found = {name: Estimate.withheld(outside) for name in NAMES}
    metal = band_gap.value < measured.SMALLEST_GAP
    no_start = first_remark(*unusable, (metal, "semilocal DFT finds no gap to start from"), band_gap.note)
    found[measured.NAME] = gap = Estimate.withheld(no_start)
    near = near_the_table(sites, gaps.from_hybrid.known)
    if (rows := np.flatnonzero(near)).size:
        chosen, inside = sites[rows], outside[rows] == ""
        described = describe(chosen, "halide")
        start, computed = from_hybrid(sites, rows, described)
        gap[rows] = gaps.from_hybrid.estimate(chosen, start.x, start.half_width, start.doubt)
        for name in halides.COLUMNS:
            if name in GAPS:
                own = computed[name].widened(halides.halide_model(name).header["label_error"], floor=0)
            else:
                own = halides.halide_model(name).estimate(chosen, described)
            if name == "decomposition_energy":
                _overrule(own, chosen, described["screened e_above_hull"].to_numpy())
            found[name][rows[inside]] = own[inside]
    if (start := from_semilocal(sites, np.flatnonzero(~near & sites.neutral), band_gap)).rows.size:
        gap[start.rows] = gaps.from_semilocal.estimate(
            sites[start.rows], start.x, start.half_width, start.doubt
        )
    count, reported, width = gaps.reported(sites).T
    rows = np.flatnonzero(np.isnan(gap.value) & (count > 0) & sites.valid)
    gap[rows] = Estimate.around(
        reported[rows], width[rows], np.full(len(rows), ONLY_REPORTS, object), floor=0
    )
    return found, count.astype(int)


def _overrule(energy: Estimate, sites: Sites, hull_distance: np.ndarray) -> None:
    """Puts the hull distance in place of a claim of stability that it contradicts."""
    if (rows := np.flatnonzero(halides.contradicted(energy.value, hull_distance))).size:
        width = shipped.energetics().predict(with_caesium(sites[rows])).half_width[:, 1]
        note = np.full(len(rows), halides.BEYOND_HALIDES, dtype=object)
        energy[rows] = Estimate.around(hull_distance[rows], width, note, floor=0)
