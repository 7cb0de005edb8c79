"""Stage I: phase boundary, phase and distortion, from composition and processing."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.learning import exporters, portable
from deltaks.screening.learning.kernels import batches
from deltaks.screening.learning.scaling import Scaling, fit_scaling
from deltaks.screening.learning.storage import Arrays, part
from deltaks.screening.piezo.descriptors import PRUNE
from deltaks.screening.piezo.samples import LABELS, Samples

_FOLDS, _TREES = 5, 8  # trees for each fold
_FEWEST, _MOST_CLASSES = 10, 20


@part("Classifier")
@dataclass(frozen=True)
class Classifier:
    """Extra trees in five parts, each blind to one fold, so that every training row has an unbiased guess."""

    classes: list[str]
    scaling: Scaling
    forests: list[Arrays]

    def probabilities(self, x: pd.DataFrame) -> np.ndarray:
        forests, parts = [_predictor(forest) for forest in self.forests], []
        for rows in batches(len(x), 4000):
            # The trees compare in single precision, a row at a time.
            z = np.ascontiguousarray(self.scaling(x.iloc[rows]), dtype=np.float32)
            parts.append(np.mean([predict(z) for predict in forests], axis=0))
        return np.concatenate(parts)


def _predictor(forest: Arrays) -> portable.Predictor:
    return portable.Stored({"form": "trees", "intercept": 0.0}, forest).predict


def _columns(name: str, classes: list[str], predicted: np.ndarray, measured: np.ndarray) -> pd.DataFrame:
    """A measured label stands in for the prediction."""
    exact = measured[:, None] == np.array(classes, dtype=object)
    values = np.where(exact.any(axis=1, keepdims=True), exact, predicted)
    return pd.DataFrame(values, columns=[f"{name}={value}" for value in classes])


def cascade(classifiers: dict[str, Classifier], x: pd.DataFrame, samples: Samples) -> pd.DataFrame:
    """`x`, with the probability of each class as further descriptors."""
    added = [_columns(n, c.classes, c.probabilities(x), samples.text(n)) for n, c in classifiers.items()]
    return pd.concat([x, *added], axis=1)


def fit_structure(x: pd.DataFrame, samples: Samples) -> tuple[dict[str, Classifier], pd.DataFrame]:
    """A classifier for each label that has data, and `x` with their out-of-fold probabilities.

    Stage II so learns from guesses as uncertain as those that a new composition will bring.
    """
    from deltaks.screening.estimators import MODELS
    from deltaks.screening.evaluation import grouped_folds

    classifiers, added = {}, []
    for name in LABELS:
        labels = samples.text(name)
        known, classes = labels != "", sorted(set(labels) - {""})
        if len(classes) > _MOST_CLASSES:
            raise InputError(f"{name} takes at most {_MOST_CLASSES} classes, and has {len(classes)}")
        sources = samples.text("source")
        groups = sources if len(set(sources[known])) >= _FOLDS else samples.composition
        if known.sum() < _FEWEST or len(classes) < 2 or len(set(groups[known])) < 2:
            continue
        fold_of = dict(zip(groups[known], grouped_folds([groups[known]], _FOLDS), strict=True))
        fold = np.array([fold_of.get(group, 0) for group in groups])
        scaling, _ = fit_scaling(x[known], PRUNE)
        z, one_hot = scaling(x), (labels[:, None] == np.array(classes, dtype=object)).astype(float)
        forests, predicted = [], np.zeros(one_hot.shape)
        for k in np.unique(fold):
            # Squared error on one-hot labels is the Gini criterion, and the mean of a leaf a probability.
            trees = (
                MODELS["extra-trees"]
                .build()
                .set_params(n_estimators=_TREES, min_samples_leaf=2, random_state=k)
            )
            rows = known & (fold != k)
            forests.append(exporters.forest(trees.fit(z[rows], one_hot[rows])).arrays)
            predicted[fold == k] = _predictor(forests[-1])(z[fold == k])
        classifiers[name] = Classifier(classes, scaling, forests)
        added.append(_columns(name, classes, predicted, np.full(len(x), "", dtype=object)))
    return classifiers, pd.concat([x, *added], axis=1)
