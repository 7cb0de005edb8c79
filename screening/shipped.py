"""The models that come with the package, each read once."""

from functools import cache
from pathlib import Path

import numpy as np

from deltaks.screening import storage
from deltaks.screening.energetics import Energetics
from deltaks.screening.regressor import Regressor
from deltaks.screening.sites import Sites

FOLDER = Path(__file__).with_name("models")
GAPS = ("band_gap", "hybrid_gap", "hybrid_gap_soc", "experimental_gap")


@cache
def energetics() -> Energetics:
    return Energetics.load(FOLDER / "energetics.safetensors")


@cache
def geometry() -> storage.Arrays:
    return storage.read(FOLDER / "geometry.safetensors", "geometry")[1]


@cache
def gap_models() -> dict[str, Regressor]:
    """The gaps beyond `band_gap` that have data behind them."""
    paths = {name: FOLDER / f"{name}.safetensors" for name in GAPS[1:]}
    return {name: Regressor.load(path) for name, path in paths.items() if path.exists()}


def supported_gap(name: str, sites: Sites) -> np.ndarray:
    """Value, low and high of one of those gaps, only for compositions close to its data."""
    result = np.full((3, len(sites)), np.nan)
    if model := gap_models().get(name):
        rows = np.flatnonzero(sites.neutral & model.covers(sites))
        if len(rows):
            gap = model.predict(sites[rows])
            result[:, rows] = np.where(gap.in_domain, gap[["value", "low", "high"]].to_numpy().T, np.nan)
    return result


@cache
def _tau_calibration() -> np.ndarray:
    return storage.read(FOLDER / "tau.safetensors", "tau")[1]["line"]


def tau_feature(tau: np.ndarray) -> np.ndarray:
    """An undefined τ means that A is no larger than B, which is as unlike a perovskite as any."""
    return np.log(np.clip(np.nan_to_num(tau, nan=12), 2.5, 12))


def perovskite_probability(tau: np.ndarray, line: np.ndarray | None = None) -> np.ndarray:
    intercept, slope = _tau_calibration() if line is None else line
    return 1 / (1 + np.exp(-intercept - slope * tau_feature(tau)))
