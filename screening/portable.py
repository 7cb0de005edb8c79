"""Fitted estimators as plain arrays, which predict without the library version that trained them."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from deltaks.screening.storage import Arrays, nest, unnest

Predictor = Callable[[np.ndarray], np.ndarray]


def _text(text: str | bytes) -> np.ndarray:
    return np.frombuffer(text.encode() if isinstance(text, str) else text, dtype=np.uint8)


def export(model: Any) -> tuple[dict[str, Any], Arrays]:
    """A header and arrays for `restore`, from the last step of a pipeline of `estimators.estimator`."""
    kind = type(model).__name__
    if kind == "DummyRegressor":
        return {"form": "linear", "intercept": model.constant_.item()}, {
            "coefficients": np.zeros(model.n_features_in_)
        }
    if kind == "LassoCV":
        return {"form": "linear", "intercept": float(model.intercept_)}, {"coefficients": model.coef_}
    if kind in ("KernelRidgeCV", "ScaledSVR"):
        header = {"form": "kernel", "gamma": float(model.gamma_), "intercept": model.intercept_}
        return header, {"support": model.support_, "dual": model.dual_}
    if kind == "GaussianProcess":
        slopes = model.trend_ * model.dual_ @ (model.support_ - 0.5)
        header = {"form": "process", "intercept": float(model.mean_ + model.dual_.sum() - slopes.sum() / 2)}
        arrays = {"support": model.support_ * model.scales_, "dual": model.size_ * model.dual_}
        return header, arrays | {"scales": model.scales_, "coefficients": slopes}
    if kind == "Calibration":
        header, arrays = export(model.residual_)
        return header | {"intercept": header["intercept"] + model.intercept_}, arrays | {
            "coefficients": model.coef_
        }
    if kind == "LGBMRegressor":
        return {"form": "lightgbm"}, {"text": _text(model.booster_.model_to_string())}
    if kind == "XGBRegressor":
        return {"form": "xgboost"}, {"text": _text(bytes(model.get_booster().save_raw("json")))}
    if kind == "VotingRegressor":
        parts = [export(part) for part in model.estimators_]
        arrays = {k: v for i, (_, part) in enumerate(parts) for k, v in nest(str(i), part).items()}
        return {"form": "mean", "parts": [header for header, _ in parts]}, arrays
    if kind == "NeuralRegressor":
        header = {"form": "neural", "architecture": model.architecture, "names": json.dumps(model.names_)}
        header |= {"members": model.members, "mean": model.mean_, "scale": model.scale_}
        states = {
            f"{i}/{k}": t.numpy()
            for i, net in enumerate(model.networks_)
            for k, t in net.state_dict().items()
        }
        return header, {"centre": model.centre_, **states}
    trees = [tree.tree_ for tree in np.ravel(np.array(list(model.estimators_), dtype=object))]
    boosted = kind == "GradientBoostingRegressor"
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    return {"form": "trees", "intercept": model.init_.constant_.item() if boosted else 0.0}, {
        "roots": roots,
        "children": np.concatenate(
            [np.c_[t.children_left, t.children_right] + r for t, r in zip(trees, roots, strict=True)]
        ).astype(np.int32),
        "feature": np.concatenate([tree.feature for tree in trees]).astype(np.int32),  # negative at a leaf
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate([t.value[:, 0, 0] if t.n_outputs == 1 else t.value[..., 0] for t in trees])
        * (model.learning_rate if boosted else 1 / len(trees)),
    }


def restore(header: dict[str, Any], arrays: Arrays) -> Predictor:
    match header["form"]:
        case "linear":
            return lambda x: x @ arrays["coefficients"] + header["intercept"]
        case "kernel":
            return lambda x: (
                np.exp(-header["gamma"] * squared_distances(x, arrays["support"])) @ arrays["dual"]
                + (x @ arrays["coefficients"] if "coefficients" in arrays else 0)
                + header["intercept"]
            )
        case "process":
            return lambda x: (
                matern(squared_distances(x * arrays["scales"], arrays["support"])) @ arrays["dual"]
                + x @ arrays["coefficients"]
                + header["intercept"]
            )
        case "trees":
            return lambda x: _walk(arrays, x) + header["intercept"]
        case "mean":
            parts = [restore(part, unnest(str(i), arrays)) for i, part in enumerate(header["parts"])]
            return lambda x: np.mean([part(x) for part in parts], axis=0)
        case "lightgbm":
            import lightgbm

            booster = lightgbm.Booster(model_str=arrays["text"].tobytes().decode())
            return lambda x: np.asarray(booster.predict(x))
        case "xgboost":
            import xgboost

            forest = xgboost.Booster(model_file=bytearray(arrays["text"]))
            return lambda x: forest.inplace_predict(x, validate_features=False).astype(float)
    return _neural(header, arrays)


def squared_distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.maximum((x**2).sum(axis=1)[:, None] - 2 * x @ y.T + (y**2).sum(axis=1), 0)


def matern(squared: np.ndarray) -> np.ndarray:
    """The kernel of order 5/2, at squared distances."""
    r = np.sqrt(5 * squared)
    return (1 + r * (1 + r / 3)) * np.exp(-r)


def _walk(trees: Arrays, x: np.ndarray) -> np.ndarray:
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
    return np.einsum("rt...->r...", leaves.reshape(len(x), count, *leaves.shape[1:]))


def _neural(header: dict[str, Any], arrays: Arrays) -> Predictor:
    import torch

    from deltaks.screening.architectures import ARCHITECTURES
    from deltaks.screening.neural import outputs

    networks = [
        ARCHITECTURES[header["architecture"]](json.loads(header["names"])) for _ in range(header["members"])
    ]
    for i, network in enumerate(networks):
        network.load_state_dict({name: torch.tensor(array) for name, array in unnest(str(i), arrays).items()})
    return lambda x: outputs(networks, x - arrays["centre"]).mean(axis=0) * header["scale"] + header["mean"]
