"""The models that come with the package, each read once."""

from functools import cache
from pathlib import Path

import numpy as np

from deltaks.screening.energetics.model import Energetics
from deltaks.screening.learning import storage

FOLDER = Path(__file__).with_name("models")


@cache
def energetics() -> Energetics:
    return Energetics.load(FOLDER / "energetics.safetensors")


@cache
def geometry() -> storage.Arrays:
    return storage.read(FOLDER / "geometry.safetensors", "geometry")[1]


@cache
def _tau_calibration() -> np.ndarray:
    return storage.read(FOLDER / "tau.safetensors", "tau")[1]["line"]


def tau_feature(tau: np.ndarray) -> np.ndarray:
    """An undefined τ means that A is no larger than B, which is as unlike a perovskite as any."""
    return np.log(np.clip(np.nan_to_num(tau, nan=12), 2.5, 12))


def perovskite_probability(tau: np.ndarray, line: np.ndarray | None = None) -> np.ndarray:
    intercept, slope = _tau_calibration() if line is None else line
    return 1 / (1 + np.exp(-intercept - slope * tau_feature(tau)))
