"""Sizes a model's intervals by its errors on compounds that a fit has not seen."""

import hashlib
from collections.abc import Sequence

import numpy as np

from deltaks.conformal import quantile
from deltaks.model.uncertainty import TYPICAL_DISTANCE
from deltaks.training.compounds import compound
from deltaks.training.electronic_fit import Ridge
from deltaks.training.labels import Label

FOLDS, SAMPLES = 5, 32
FEW = 30  # force components; an element with about this many takes half its scale from the others


def folds_of(labels: Sequence[Label]) -> np.ndarray:
    """Each label's fold. A compound stays in one, unless there are too few compounds to fill them."""
    names = [compound(label.atoms) for label in labels]
    names = names if len(set(names)) >= FOLDS else [label.key for label in labels]
    order = sorted(set(names), key=lambda name: hashlib.sha256(name.encode()).digest())
    return np.array([order.index(name) % FOLDS for name in names])


def held_out_gaps(ridge: Ridge, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's gap error and posterior spread, in a fit without its fold. NaN if it has no gap."""
    errors, spreads = np.full((2, len(folds)), np.nan)
    for fold in np.unique(folds):
        held = np.flatnonzero(folds == fold).tolist()
        weights, factor = ridge.solve(held)
        samples = ridge.samples(factor, SAMPLES)
        for index in held:
            for row in (label := ridge.labels[index]).gap:
                errors[index] = label.at(row, weights)
                spreads[index] = np.sqrt(
                    np.square(samples[:, label.kinds].reshape(SAMPLES, -1) @ row[:-1]).mean()
                )
    return errors, spreads


def gap_scales(errors: np.ndarray, spreads: np.ndarray) -> tuple[float, float]:
    """The factor on the spread, and the floor, that give the narrowest intervals with the right coverage."""
    errors, spreads = np.abs(errors[np.isfinite(errors)]), spreads[np.isfinite(errors)]
    floors = (np.median(spreads) + 1e-12) * np.array([0.25, 0.5, 1, 2, 4])
    factors = np.array([quantile(errors / np.hypot(spreads, floor)) for floor in floors])
    best = (factors * np.hypot(spreads, floors[:, None]).mean(1)).argmin()
    return factors[best], factors[best] * floors[best]


def self_consistent_floor(floor: float, errors: np.ndarray) -> float:
    """Widened by the labels' own errors after an SCF, which folds at fixed orbitals cannot see."""
    known = np.abs(errors[np.isfinite(errors)])
    return float(np.hypot(floor, quantile(known))) if len(known) else floor


def force_scales(errors: np.ndarray, distances: np.ndarray, kinds: np.ndarray, elements: int) -> np.ndarray:
    """For each element, from held-out atoms' errors (atom, 3) and distances in the domain."""
    scores, kinds = (np.abs(errors) / (TYPICAL_DISTANCE + distances[:, None])).ravel(), kinds.repeat(3)
    scores, kinds = scores[np.isfinite(scores)], kinds[np.isfinite(scores)]
    means = (np.bincount(kinds, scores, elements) + FEW * scores.mean()) / (
        np.bincount(kinds, None, elements) + FEW
    )
    return means * quantile(scores / means[kinds].clip(min=1e-12))
