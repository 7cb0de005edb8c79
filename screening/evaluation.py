"""Grouped cross-validation, the one way in which every model is scored."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, PredefinedSplit, cross_val_predict

from deltaks.errors import InputError


def grouped_folds(labels: Sequence[Any], folds: int) -> np.ndarray:
    """Each row's fold. Rows that share a value in any of the `labels` columns stay together."""
    codes = [pd.factorize(pd.Series(list(column), dtype=object))[0] for column in labels]
    n = len(codes[0])
    rows = np.concatenate([np.flatnonzero(code >= 0) for code in codes])
    values = np.concatenate([code[code >= 0] + n * (i + 1) for i, code in enumerate(codes)])
    links = coo_array((np.ones(len(rows)), (rows, values)), shape=(n * (len(codes) + 1),) * 2)
    groups = connected_components(links, directed=False)[1][:n]
    count = len(set(groups))
    if count < 2:
        raise InputError("every row is in one group, so none can be held out")
    fold = np.zeros(n, dtype=int)
    splitter = GroupKFold(min(folds, count), shuffle=True, random_state=0)
    for k, (_, held_out) in enumerate(splitter.split(fold, groups=groups)):
        fold[held_out] = k
    return fold


def balanced_folds(groups: np.ndarray, known: pd.DataFrame, folds: int) -> np.ndarray:
    """The same for a table with gaps: `known` says which rows have each target.

    Groups are dealt out in order of the targets that they have, which spreads even a rare one over the folds.
    """
    has = known.groupby(groups).any()
    order = has.sample(frac=1, random_state=0).sort_values(list(has.sum().sort_values().index), kind="stable")
    fold = order.index.get_indexer(groups) % folds
    if any(len(set(fold[known[target]])) < 2 for target in known):
        return grouped_folds([groups], len(has))
    return fold


def hashed_fold(key: str, folds: int = 10) -> int:
    """A fold that is fixed by the name alone, so that it is the same in every table."""
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4], "big") % folds


def out_of_fold(pipeline: Any, x: pd.DataFrame, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each row's prediction by a pipeline, scaling and pruning included, that never saw its fold."""
    return cross_val_predict(pipeline, x, y, cv=PredefinedSplit(folds))


def score(y: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    error = predicted - y
    return {
        "mae": float(np.abs(error).mean()),
        "rmse": float(np.sqrt((error**2).mean())),
        "r2": r2_score(y, predicted),
    }
