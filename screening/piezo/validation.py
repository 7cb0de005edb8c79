"""The whole cascade, trained again for each fold and scored on the rows that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from deltaks.conformal import quantile
from deltaks.screening.evaluation import score
from deltaks.screening.learning.bayesian import calibration
from deltaks.screening.piezo.cliff import Cliff, fit_cliff
from deltaks.screening.piezo.descriptors import describe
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


@dataclass(frozen=True)
class SharedStages:
    """What the targets of one family share: Stage I, its out-of-fold descriptors, and the cliff."""

    samples: Samples
    classifiers: dict[str, Classifier]
    x: pd.DataFrame
    cliff: Cliff | None

    def fit(self, kind: str, target: str, among: np.ndarray | bool = True) -> Response:
        y = np.where(among | ~np.any(among), self.samples.values[target], np.nan)
        guided = self.samples.family[0] == "BT"
        return fit_response(kind, target, self.x, y, self.samples.text("source"), self.cliff, guided)


def contenders(samples: Samples, target: str, kinds: Sequence[str]) -> tuple[str, ...]:
    """Where the rows are too few for a process, the Curie-Weiss law with one fitted factor may still do."""
    law = samples.family[0] == "BT" and target == "permittivity" and PROCESS in kinds
    return (MEDIAN, *[LAW] * law, *kinds)


def fit_shared_stages(samples: Samples) -> SharedStages:
    x, (d33, td) = describe(samples), samples.values[["d33", "td"]].to_numpy().T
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
        return WARPS[target][1](self.bands[target, kind][0])

    def figures(self, target: str, kind: str) -> dict[str, Any]:
        """Errors, the band's conformal factor, and its coverage when each fold has the others' factor."""
        y, predicted = self.samples.values[target].to_numpy(), self.values(target, kind)
        rows = ~np.isnan(y + predicted)
        y, predicted, folds = y[rows], predicted[rows], self.folds[rows]
        errors = relative_errors(self.bands[target, kind][:, rows], WARPS[target][0](y))
        covered = sum((errors[folds == k] <= quantile(errors[folds != k])).sum() for k in np.unique(folds))
        figures = {
            "rows": len(y),
            **score(y, predicted),
            "coverage": covered / len(y),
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
    n, x = len(samples), describe(samples)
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
                response = shared.fit(kind, target, folds[~rows] != KEPT if kind == MEDIAN else True)
                band = held.bands.setdefault((target, kind), np.full((3, n), np.nan))
                band[:, rows] = response.distribution(inputs, source).band()
                if kind == NETWORK:
                    held.model_sd.setdefault(target, np.full(n, np.nan))[rows] = response.sample(inputs)[1]
    return held
