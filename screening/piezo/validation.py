"""The whole cascade, trained again for each fold and scored on the rows that it never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from deltaks.conformal import quantile
from deltaks.screening.evaluation import score
from deltaks.screening.learning.bayesian import calibration
from deltaks.screening.piezo.cliff import Cliff, fit_cliff
from deltaks.screening.piezo.descriptors import describe
from deltaks.screening.piezo.domain import DopantTest
from deltaks.screening.piezo.response import (
    LAW,
    MEDIAN,
    NETWORK,
    PROCESS,
    WARPS,
    Response,
    fit_response,
    relative_errors,
)
from deltaks.screening.piezo.samples import LABELS, Samples
from deltaks.screening.piezo.structure import Classifier, cascade, fit_structure

KEPT = -1  # the fold of rows that are always trained on
FEWEST_ROWS = 9  # fewer errors cannot bound a 90% interval
_MOST_DOPANT = 0.06  # per B site: beyond it an element is part of the host
_ROWS_PER_ELEMENT = 10  # so that the commonest dopants do not decide the test
_FEWEST_ELEMENTS, _FEWEST_DOPED_ROWS = 4, 20
_DOPANT_MARGIN, _LEAST_COVERAGE = 0.8, 0.85  # of the median's error, and of the held-out rows
# A law with one fitted constant may do where the rows are too few for a process.
_WITH_LAW = {("BT", "permittivity"), ("BT", "tc")}


@dataclass(frozen=True)
class SharedStages:
    """What the targets of one family share: Stage I, its out-of-fold descriptors, and the cliff."""

    samples: Samples
    classifiers: dict[str, Classifier]
    x: pd.DataFrame
    cliff: Cliff | None

    def fit(self, kind: str, target: str, among: np.ndarray | None = None) -> Response:
        """To the rows that `among` marks, or to all if it marks none."""
        y = self.samples.values[target].to_numpy()
        if among is not None and among.any():
            y = np.where(among, y, np.nan)
        family, x = self.samples.family[0], self.x
        if family == "KNN":  # most of its published rows have no structure, and guesses of it only add noise
            sparse = [name for name in self.classifiers if self.samples.known[name].mean() < 0.5]
            x = x[[column for column in x if column.partition("=")[0] not in sparse]]
        return fit_response(kind, target, x, y, self.samples.text("source"), self.cliff, family)


def coverage(errors: np.ndarray, groups: np.ndarray) -> float:
    """The share of relative errors within the conformal factor that the other groups give."""
    covered = [errors[groups == group] <= quantile(errors[groups != group]) for group in np.unique(groups)]
    return float(np.concatenate(covered).mean())


def contenders(samples: Samples, target: str, kinds: Sequence[str]) -> tuple[str, ...]:
    """The median, the `kinds`, and the family's law where it stands by for the process."""
    if PROCESS in kinds and (samples.family[0], target) in _WITH_LAW:
        return (MEDIAN, LAW, *kinds)
    return (MEDIAN, *kinds)


def fit_shared_stages(samples: Samples) -> SharedStages:
    x = describe(samples, samples.family[0])
    d33, td = samples.values[["d33", "td"]].to_numpy().T
    has_cliff = samples.family[0] == "NBT" and not np.isnan([d33, td]).all()
    cliff = fit_cliff(x, samples.text("source"), td, d33) if has_cliff else None
    return SharedStages(samples, *fit_structure(x, samples), cliff)


@dataclass(frozen=True)
class HeldOut:
    """Predictions for each row of a family, NaN or "" where its fold was not run."""

    samples: Samples
    folds: np.ndarray
    past_cliff: np.ndarray
    labels: dict[str, np.ndarray]
    bands: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)  # by target and model
    model_sd: dict[str, np.ndarray] = field(default_factory=dict)

    def values(self, target: str, kind: str) -> np.ndarray:
        return WARPS[target].inverse(self.bands[target, kind][0])

    def figures(self, target: str, kind: str) -> dict[str, Any]:
        """Errors, the band's conformal factor, and its coverage when each fold has the others' factor."""
        y, predicted = self.samples.values[target].to_numpy(), self.values(target, kind)
        rows = ~np.isnan(y + predicted)
        y, predicted, folds = y[rows], predicted[rows], self.folds[rows]
        errors = relative_errors(self.bands[target, kind][:, rows], WARPS[target].forward(y))
        figures = {
            "rows": len(y),
            **score(y, predicted),
            "coverage": coverage(errors, folds),
            "stretch": quantile(errors),
        }
        return figures | (
            calibration(predicted - y, self.model_sd[target][rows], folds) if kind == NETWORK else {}
        )

    def accuracy(self, label: str) -> dict[str, Any]:
        """A classifier is chosen if it beats the best constant answer by that answer's standard error."""
        counts = self.confusion(label)
        measured = counts.sum(axis=1)
        rows = int(measured.sum())
        right, share = float(np.trace(counts) / rows), float(measured.max() / rows)
        return {
            "chosen": right > share + (share * (1 - share) / rows) ** 0.5,
            "rows": rows,
            "accuracy": right,
            "commonest": measured.idxmax(),
            "commonest_share": share,
        }

    def confusion(self, label: str) -> pd.DataFrame:
        """Counts, with the measured class down and the predicted one across."""
        measured, predicted = self.samples.text(label), self.labels[label]
        rows = (measured != "") & (predicted != "")
        classes = sorted({*measured[rows], *predicted[rows]})
        counts = pd.crosstab(measured[rows], predicted[rows]).rename_axis(
            index="measured", columns="predicted"
        )
        return counts.reindex(index=classes, columns=classes, fill_value=0)


def cross_validate(
    samples: Samples, folds: np.ndarray, targets: Sequence[str], kinds: Sequence[str]
) -> HeldOut:
    """Held-out rows lose their measured labels, as a composition that is yet to be made has none."""
    n, x = len(samples), describe(samples, samples.family[0])
    held = HeldOut(
        samples, folds, np.full(n, np.nan), {name: np.full(n, "", dtype=object) for name in LABELS}
    )
    for k in np.unique(folds[folds != KEPT]):
        rows = folds == k
        shared, new = fit_shared_stages(samples[~rows]), samples[rows].unlabelled()
        inputs, source = cascade(shared.classifiers, x[rows].reset_index(drop=True), new), new.text("source")
        for name, classifier in shared.classifiers.items():
            held.labels[name][rows] = np.take(
                classifier.classes, classifier.probabilities(inputs).argmax(axis=1)
            )
        if shared.cliff:
            held.past_cliff[rows] = shared.cliff.past(inputs, source)
        for target in (t for t in targets if new.values[t].notna().any()):
            for kind in contenders(samples, target, kinds):
                # A lab's own samples are to be told apart better than by the lab's own median.
                response = shared.fit(kind, target, folds[~rows] != KEPT if kind == MEDIAN else None)
                band = held.bands.setdefault((target, kind), np.full((3, n), np.nan))
                band[:, rows] = response.distribution(inputs, source).band()
                if kind == NETWORK:
                    held.model_sd.setdefault(target, np.full(n, np.nan))[rows] = response.sample(inputs)[1]
    return held


def _element_splits(samples: Samples, target: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each dopant, the rows to fit to, and those to test on. Its publications are held out with it."""
    known, sources = samples.known[target].to_numpy(), samples.text("source")
    for element, column in samples.elements.items():
        amount = column.to_numpy()
        tested = np.flatnonzero(known & (amount > 0) & (amount <= _MOST_DOPANT))
        kept = amount == 0
        if len(set(sources)) > 2:
            kept &= ~np.isin(sources, sources[tested])
        if len(tested) and (kept & known).sum() >= max(FEWEST_ROWS, known.sum() / 4):
            yield element, kept, np.random.default_rng(0).permutation(tested)[:_ROWS_PER_ELEMENT]


def hold_out_elements(samples: Samples, target: str, kind: str) -> DopantTest | None:
    """Whether size and charge can stand in for an element's own data. None if the dopants are too few."""
    samples = samples.unlabelled()  # Stage I knows nothing of a new element
    splits = list(_element_splits(samples, target))
    if len(splits) < _FEWEST_ELEMENTS or sum(len(tested) for *_, tested in splits) < _FEWEST_DOPED_ROWS:
        return None
    x, y = describe(samples, samples.family[0]), samples.values[target].to_numpy()
    warp, unwarp = WARPS[target]
    parts = []
    amounts: dict[str, float] = {}
    for element, kept, tested in splits:
        response = fit_shared_stages(samples[kept]).fit(kind, target)
        band = response.distribution(x.iloc[tested], samples.text("source")[tested]).band()
        errors = {
            "model": np.abs(unwarp(band[0]) - y[tested]),
            "median": np.abs(np.nanmedian(y[kept]) - y[tested]),
            "relative": relative_errors(band, warp(y[tested])),
        }
        parts.append(pd.DataFrame(errors).assign(element=element))
        largest = samples.sites.iloc[tested].max()
        amounts |= {ion: amount for ion, amount in largest.items() if ion[2:] == element and amount > 0}
    table = pd.concat(parts)
    by_element, relative = table.groupby("element").mean(), table["relative"].to_numpy()
    mae, median_mae = float(table["model"].mean()), float(table["median"].mean())
    covered = coverage(relative, table["element"].to_numpy(object))
    wins = float((by_element["model"] < by_element["median"]).mean())
    return DopantTest(
        passed=mae < _DOPANT_MARGIN * median_mae and wins > 0.5 and covered >= _LEAST_COVERAGE,
        ions=list(amounts),
        most=max(amounts.values()),
        rows=len(table),
        mae=mae,
        median_mae=median_mae,
        coverage=covered,
        stretch=quantile(relative),
    )
