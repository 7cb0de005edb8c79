"""Which experiments are worth doing next."""

import numpy as np
from scipy.special import ndtr

from deltaks.screening.piezo.response import Distribution

_APART = 0.15  # of the candidates' range: the distance within which one proposal makes another redundant


def merit(distribution: Distribution) -> np.ndarray:
    """The chance of matching the candidate with the highest expected response, a collapse counting as none.

    Expected improvement is the usual choice. On ceramics it spends its experiments on the corners of the
    bounds, where the model is unsure and the samples are paraelectric.
    """
    expected = distribution.mean if distribution.past is None else distribution.mean * (1 - distribution.past)
    return ndtr((expected - expected.max()) / distribution.sd)


def spread_out(worth: np.ndarray, places: np.ndarray, count: int) -> list[int]:
    """The best rows, each discounting its neighbours. With equal worth, they fill the space."""
    span = np.ptp(places, axis=0)
    places = places[:, span > 1e-9] / span[span > 1e-9]
    worth = np.log(worth + 1e-300)
    chosen: list[int] = []
    while len(chosen) < count and np.isfinite(worth).any():
        chosen.append(int(worth.argmax()))
        squared = ((places - places[chosen[-1]]) ** 2).sum(axis=1) / (places.shape[1] or 1)
        with np.errstate(divide="ignore"):
            worth = worth + np.log(-np.expm1(-squared / _APART**2))
    return chosen
