"""Fits `experimental_gap` to reported gaps, each weighed by how far it can be trusted."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import QuantileRegressor

from deltaks.conformal import quantile
from deltaks.screening import shipped
from deltaks.screening.chemistry.sites import EMPTY, B, Sites, X, assign
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.electronic import columns
from deltaks.screening.electronic.descriptors import GAPS
from deltaks.screening.electronic.measured import Calibration, MeasuredGaps, composition_keys, on_line
from deltaks.screening.evaluation import grouped_folds
from deltaks.screening.learning.process import Prior, fit_process
from deltaks.screening.learning.scaling import fit_scaling
from deltaks.screening.species import SYMBOLS, indices
from deltaks.screening.tolerance import site_factors

# Standard deviations in eV: of a tabulated gap; of a solar cell's; and of one that no other lab has checked.
TABULATED, SOLAR, UNCHECKED = 0.15, 0.06, 0.5
DEVICES_PER_PAPER = 8
ENOUGH = 3  # independent reports, for a family to count as measured
TAILS = 3.0  # degrees of freedom of the errors' Student distribution
LINE = *GAPS, "A organic fraction", "B empty s shell"
SHORT = 0.4  # of a descriptor's range
MOST_PER_FAMILY = 8  # compositions in a calibration, since a family's errors go together
NOT_OCTAHEDRAL = indices("H B C N P S Se I")  # they make oxoanions, such as iodates


def reports(folder: Path, gaps_folder: Path) -> pd.DataFrame:
    """By composition: its `formula` and `family`, the consensus `gap`, its `variance` and `reports`."""
    solar = pd.read_csv(folder / "experimental_halide_gaps.csv", keep_default_na=False)
    solar = _keyed(solar.descriptive_formula, solar.band_gap_ev, solar.n_devices)
    sites = assign(solar.formula)
    solar = solar[sites.mean(sites.charge, X) == -1]
    borlido, zhuo = (
        pd.read_csv(gaps_folder / f"{name}.csv", keep_default_na=False)
        for name in ("borlido", "zhuo_measured")
    )
    tabulated = pd.concat(
        [_keyed(borlido.Composition, borlido.Experimental), _keyed(zhuo.composition, zhuo["Eg (eV)"])]
    )
    tabulated = tabulated[_could_be_perovskite(assign(tabulated.formula))].drop_duplicates(["key", "gap"])
    solar, tabulated = _consensus(solar), _consensus(tabulated)
    # The devices of one paper share its mistakes. In a family that few have made, those are often large.
    solar["independent"] = solar.reports / DEVICES_PER_PAPER
    checks = solar.groupby("family").independent.transform("sum").clip(lower=1)
    solar["variance"] = SOLAR**2 / solar.independent.clip(1, 10) + UNCHECKED**2 / checks
    tabulated["variance"] = TABULATED**2 / tabulated.independent
    both = pd.concat([tabulated, solar]).assign(
        precision=lambda t: 1 / t.variance, weighed=lambda t: t.gap / t.variance
    )
    sums = dict.fromkeys(("reports", "independent", "precision", "weighed"), "sum")
    table = both.groupby(level=0).agg({"formula": "first", "family": "first", **sums})
    return table.assign(gap=table.pop("weighed") / table.precision, variance=1 / table.pop("precision"))


def _keyed(formulas: pd.Series, gaps: pd.Series, counts: pd.Series | int = 1) -> pd.DataFrame:
    sites = assign(formulas)
    table = pd.DataFrame({"formula": formulas, "gap": pd.to_numeric(gaps), "count": counts})
    return table.assign(key=composition_keys(sites), family=sites.families((B, X)))[sites.neutral]


def _could_be_perovskite(sites: Sites) -> np.ndarray:
    """The tables give formulas alone, and most with the right proportions are salts of oxoanions."""
    factors = site_factors(sites)
    on_b, tolerance = sites.site == B, factors["tolerance_factor"]
    oxoanion = (
        on_b & (np.isin(sites.species, NOT_OCTAHEDRAL) | (sites.radius < 0.55) & (sites.species > 0))
    ).any(axis=1)
    tellurite = (on_b & (sites.species == SYMBOLS.index("Te")) & (sites.charge < 5)).any(
        axis=1
    ) & ~sites.vacancy_ordered
    fits = (shipped.perovskite_probability(factors["tau"]) > 0.1) & (tolerance > 0.82) & (tolerance < 1.12)
    return (fits | sites.vacancy_ordered) & ~oxoanion & ~tellurite & (np.abs(sites.net_charge) < 0.01)


def _consensus(rows: pd.DataFrame) -> pd.DataFrame:
    medians = rows.iloc[np.repeat(np.arange(len(rows)), rows["count"])].groupby("key").gap.median()
    named = {"reports": ("count", "sum"), "independent": ("gap", "nunique")}
    return (
        rows.groupby("key")
        .agg(formula=("formula", "first"), family=("family", "first"), **named)
        .assign(gap=medians)
    )


def starts(table: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """The rows and descriptors for each calibration: from Δ-KS's gaps, and from the semilocal one."""
    sites = assign(table.formula)
    near = np.flatnonzero(columns.near_the_table(sites, np.ones(len(SYMBOLS), bool)))
    hybrid = columns.from_hybrid(sites, near, describe(sites[near], "halide"))[0]
    # The semilocal calibration also learns from those of the halides that are no alloys.
    prediction = shipped.energetics().predict(sites)
    wanted = np.flatnonzero(~np.isin(np.arange(len(sites)), near) | ~prediction.alloy)
    semilocal = columns.from_semilocal(sites, wanted, prediction.estimates()["band_gap"])
    return [(table.iloc[start.rows], start.x) for start in (hybrid, semilocal)]


def semilocal_line(gaps_folder: Path, without: np.ndarray) -> dict[str, float]:
    """From PBE to measurement, on Borlido's compounds of every structure but those with these keys."""
    table = pd.read_csv(gaps_folder / "borlido.csv").dropna(subset=["PBE", "Experimental"])
    table = table[(table.PBE < 7) & ~np.isin(composition_keys(assign(table.Composition)), without)]
    return _line(table[["PBE"]].set_axis(["band_gap"], axis=1), table.Experimental, None)


def _line(x: pd.DataFrame, y: pd.Series, weights: pd.Series | None) -> dict[str, float]:
    """The absolute loss shrugs off a misreported gap."""
    fitted = QuantileRegressor(alpha=0).fit(x, y, weights)
    return dict(zip(x, fitted.coef_.tolist(), strict=True)) | {"intercept": float(fitted.intercept_)}


def fit(rows: pd.DataFrame, x: pd.DataFrame, line: dict[str, float] | None) -> Calibration:
    """Without intervals. With no `line`, one is fitted in which families count by the root of their trust."""
    rows = rows.reset_index(drop=True)
    x, trust = x.reset_index(drop=True), 1 / rows.variance
    prior = Prior({"shared": 1.0, "noise": 0.05}, np.ones(x.shape[1]))
    if line is not None:  # few and noisy reports, which should move only their close relatives off the line
        prior = replace(prior, lengths=SHORT * prior.lengths, length_width=0.05)
    else:
        line = _line(
            x[list(LINE)],
            rows.gap,
            trust / (trust.groupby(rows.family).transform("sum") + 1 / SOLAR**2) ** 0.75,
        )
    scaling = fit_scaling(x, prune=None)[0]
    # Hundreds of solar absorbers differ by a trace, and count as one.
    points = pd.DataFrame(scaling(x)).assign(departure=rows.gap - on_line(line, x), trust=trust)
    cells = points.groupby([rows.family, *((points[column] * 12).round() for column in range(x.shape[1]))])
    merged, variance = cells.median().to_numpy(), (1 / cells.trust.sum() + 0.02**2).to_numpy()
    process = fit_process(merged[:, :-2], merged[:, -2], prior, noise_scale=variance / np.median(variance))
    for _ in range(3):  # Student's errors, by reweighting (Lange, Little and Taylor, JASA 84, 881 (1989))
        excess = (process.y - process.predict(process.x)[0]) ** 2 / variance
        process = replace(
            process, noise_scale=variance * (TAILS + excess) / (TAILS + 1) / process.noise_variance
        )
    independent, sites = rows.groupby("family").independent.sum(), assign(rows.formula)
    known = np.isin(np.arange(len(SYMBOLS)), sites.species[sites.site != EMPTY])
    return Calibration(line, scaling, process, list(independent.index[independent >= ENOUGH]), [], known)


def held_out(
    rows: pd.DataFrame, x: pd.DataFrame, line: dict[str, float] | None, by_family: bool
) -> pd.DataFrame:
    """`rows`, each with its `predicted` gap and `sd` from a fit without it, and if its family was `new`."""
    folds, parts = grouped_folds([rows.family if by_family else rows.index], 10), []
    for held in (folds == fold for fold in np.unique(folds)):
        calibration = fit(rows[~held], x[~held], line)
        predicted, sd = calibration.predict(x[held])
        new = ~rows.family[held].isin(calibration.families)
        parts.append(rows[held].assign(predicted=predicted, sd=sd, new=new, fold=folds[held]))
    return pd.concat(parts)


def balanced(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sample(frac=1, random_state=0).groupby("family").head(MOST_PER_FAMILY)


def factor(rows: pd.DataFrame) -> float:
    return quantile(((rows.predicted - rows.gap).abs() / rows.sd).to_numpy())


def calibrated(rows: pd.DataFrame, x: pd.DataFrame, line: dict[str, float] | None) -> Calibration:
    unseen, relatives = balanced(held_out(rows, x, line, True)), held_out(rows, x, line, False)
    relatives = relatives[~relatives.new]
    within = factor(relatives) if len(relatives) >= 30 else factor(unseen)
    return replace(fit(rows, x, line), factors=[within, max(within, factor(unseen))])


def train(folder: Path, gaps_folder: Path) -> MeasuredGaps:
    table = reports(folder, gaps_folder)
    hybrid, semilocal = starts(table)
    line = semilocal_line(gaps_folder, table.index.to_numpy())
    listed = np.column_stack([table.reports, table.gap, 1.645 * np.sqrt(table.variance + TABULATED**2)])
    return MeasuredGaps(
        calibrated(*hybrid, None), calibrated(*semilocal, line), table.index.to_numpy(), listed
    )
