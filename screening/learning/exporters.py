"""Other libraries' fitted estimators in the forms of `portable`. Ours have a method `export`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deltaks.screening.learning.portable import Stored
from deltaks.screening.learning.storage import nest

Exporter = Callable[[Any], Stored]


def own(model: Any) -> Stored:
    return model.export()


def constant(model: Any) -> Stored:
    return Stored({"form": "linear", "intercept": model.constant_.item()}, {})


def linear(model: Any) -> Stored:
    return Stored({"form": "linear", "intercept": float(model.intercept_)}, {"coefficients": model.coef_})


def forest(model: Any) -> Stored:
    return _trees(model.estimators_, 0.0, 1 / len(model.estimators_))


def boosted_trees(model: Any) -> Stored:
    return _trees(model.estimators_[:, 0], model.init_.constant_.item(), model.learning_rate)


def _trees(estimators: Any, intercept: float, weight: float) -> Stored:
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = [np.c_[t.children_left, t.children_right] + root for t, root in zip(trees, roots, strict=True)]
    values = [tree.value[:, 0, 0] if tree.n_outputs == 1 else tree.value[..., 0] for tree in trees]
    arrays = {
        "roots": roots,
        "children": np.concatenate(children).astype(np.int32),
        "feature": np.concatenate([tree.feature for tree in trees]).astype(np.int32),  # negative at a leaf
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate(values) * weight,
    }
    return Stored({"form": "trees", "intercept": intercept}, arrays)


def lightgbm(model: Any) -> Stored:
    text = model.booster_.model_to_string().encode()
    return Stored({"form": "lightgbm"}, {"text": np.frombuffer(text, np.uint8)})


def xgboost(model: Any) -> Stored:
    return Stored(
        {"form": "xgboost"}, {"text": np.frombuffer(model.get_booster().save_raw("json"), np.uint8)}
    )


def mean_of(*exporters: Exporter) -> Exporter:
    """For a `VotingRegressor`, with an exporter for each of its estimators."""

    def export(model: Any) -> Stored:
        parts = [exporter(part) for exporter, part in zip(exporters, model.estimators_, strict=True)]
        arrays = {k: v for i, part in enumerate(parts) for k, v in nest(str(i), part.arrays).items()}
        return Stored({"form": "mean", "parts": [part.header for part in parts]}, arrays)

    return export
