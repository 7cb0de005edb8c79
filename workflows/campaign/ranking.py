"""How near compounds come to an aim."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from deltaks.screening.selection import Range

# Misses of these sizes count alike.
SCALES = {
    "experimental_gap": 0.1,
    "hybrid_gap": 0.1,
    "hybrid_gap_soc": 0.1,
    "decomposition_energy": 0.01,
    "bulk_modulus": 0.01,
}
TIE = 0.1  # eV/atom of decomposition energy that count as one miss, so that the stabler of two leads
OUTSIDE = 100.0  # added to the score of a compound that misses the aim at all
OPTIMISM = 2.0  # standard deviations by which a prediction is moved towards the aim, for the short list
BEST, MET = 10, 0.05  # a batch seeks this many of the best; what a draw counts once it has one of them


def needed(aim: Mapping[str, Range]) -> list[str]:
    return list(dict.fromkeys([*aim, "decomposition_energy"]))


def miss(values: Any, aim: Mapping[str, Range]) -> np.ndarray:
    """From a table or a dictionary of arrays. Zero where the aim is met, and NaN where a value is missing."""
    total = np.zeros(np.shape(values["decomposition_energy"]))
    for name, ends in aim.items():
        own = np.asarray(values[name], float)
        total += np.abs(own - own.clip(*ends)) / SCALES[name]
    return total


def score(values: Any, aim: Mapping[str, Range]) -> np.ndarray:
    """Lowest for those that meet the aim, by their stability; then the rest, by how far they miss it."""
    found = miss(values, aim)
    return found + OUTSIDE * (found != 0) + np.asarray(values["decomposition_energy"], float) / TIE


def ranked(values: pd.DataFrame, aim: Mapping[str, Range]) -> pd.DataFrame:
    computed = values["energy"].notna().to_numpy() if "energy" in values else True
    meets = (miss(values, aim) == 0) & computed
    return values.assign(meets_aim=meets).iloc[np.lexsort((score(values, aim), ~meets))]


def short_list(mean: pd.DataFrame, spread: pd.DataFrame, aim: Mapping[str, Range], count: int) -> pd.Index:
    """The best if each prediction errs in their favour."""
    low, high = mean - OPTIMISM * spread, mean + OPTIMISM * spread
    hoped = low.assign(**{n: np.clip(mean[n].clip(*ends), low[n], high[n]) for n, ends in aim.items()})
    return mean.index[np.argsort(score(hoped, aim), kind="stable")[:count]]


def most_promising(drawn: np.ndarray, computed: np.ndarray, count: int) -> list[int]:
    """Columns of `drawn`, which holds scores as (draw from the posterior, candidate).

    Each is the likeliest to be among the best in the draws where those before it are not. So a batch weighs
    promise and uncertainty together, and does not stake everything on near twins.
    """
    every = np.hstack([drawn, np.tile(np.sort(computed)[:BEST], (len(drawn), 1))])
    place = min(BEST, every.shape[1] // BEST)
    among = drawn <= np.sort(every, axis=1)[:, max(place - 1, 0), None]
    waiting, weights = np.argsort(drawn.mean(0), kind="stable").tolist(), np.ones(len(drawn))
    picks: list[int] = []
    while waiting and len(picks) < count:
        picks.append(waiting.pop((weights @ among)[waiting].argmax()))
        weights[among[:, picks[-1]]] *= MET
    return picks
