"""Fitted estimators as plain arrays, which predict without the library version that trained them.

A file names its form, and `FORMS` has the function that predicts from each.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltaks.errors import InputError
from deltaks.screening.learning.kernels import matern, squared_distances
from deltaks.screening.learning.storage import Arrays, part, unnest

Header = dict[str, Any]
Predictor = Callable[[np.ndarray], np.ndarray]


@part("Stored")
@dataclass(frozen=True)
class Stored:
    header: Header
    arrays: Arrays

    @cached_property
    def predict(self) -> Predictor:
        if (form := self.header["form"]) not in FORMS:
            raise InputError(f"a model of the form '{form}' needs a newer deltaks")
        return FORMS[form](self.header, self.arrays)


def _linear(header: Header, arrays: Arrays) -> Predictor:
    if "coefficients" not in arrays:
        return lambda x: np.full(len(x), header["intercept"])
    return lambda x: x @ arrays["coefficients"] + header["intercept"]


def _kernel(header: Header, arrays: Arrays) -> Predictor:
    def predict(x: np.ndarray) -> np.ndarray:
        near = np.exp(-header["gamma"] * squared_distances(x, arrays["support"]))
        return near @ arrays["dual"] + _linear(header, arrays)(x)

    return predict


def _process(header: Header, arrays: Arrays) -> Predictor:
    def predict(x: np.ndarray) -> np.ndarray:
        near = matern(squared_distances(x * arrays["scales"], arrays["support"]), 2.5)
        return near @ arrays["dual"] + _linear(header, arrays)(x)

    return predict


def _trees(header: Header, trees: Arrays) -> Predictor:
    def predict(x: np.ndarray) -> np.ndarray:
        """All rows down all trees together. scikit-learn compares in single precision, and so does this."""
        x, count = x.astype(np.float32), len(trees["roots"])
        node = np.tile(trees["roots"], len(x))
        moving = np.flatnonzero(trees["feature"][node] >= 0)
        while len(moving):
            at = node[moving]
            right = x[moving // count, trees["feature"][at]] > trees["threshold"][at]
            node[moving] = at = trees["children"][at, right.view(np.int8)]
            moving = moving[trees["feature"][at] >= 0]
        leaves = trees["value"].take(node, axis=0)
        return (
            np.einsum("rt...->r...", leaves.reshape(len(x), count, *leaves.shape[1:])) + header["intercept"]
        )

    return predict


def _mean(header: Header, arrays: Arrays) -> Predictor:
    parts = [Stored(own, unnest(str(i), arrays)) for i, own in enumerate(header["parts"])]
    return lambda x: np.mean([own.predict(x) for own in parts], axis=0)


def _lightgbm(header: Header, arrays: Arrays) -> Predictor:
    import lightgbm

    booster = lightgbm.Booster(model_str=arrays["text"].tobytes().decode())
    return lambda x: np.asarray(booster.predict(x))


def _xgboost(header: Header, arrays: Arrays) -> Predictor:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(arrays["text"]))
    return lambda x: booster.inplace_predict(x, validate_features=False).astype(float)


def _neural(header: Header, arrays: Arrays) -> Predictor:
    import torch

    from deltaks.screening.learning.architectures import ARCHITECTURES, outputs

    build, names = ARCHITECTURES[header["architecture"]], json.loads(header["names"])
    networks = [build(names) for _ in range(header["members"])]
    for i, network in enumerate(networks):
        network.load_state_dict({name: torch.tensor(array) for name, array in unnest(str(i), arrays).items()})
    return lambda x: outputs(networks, x - arrays["centre"]).mean(axis=0) * header["scale"] + header["mean"]


FORMS: dict[str, Callable[[Header, Arrays], Predictor]] = {
    "linear": _linear,
    "kernel": _kernel,
    "process": _process,
    "trees": _trees,
    "mean": _mean,
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "neural": _neural,
}
