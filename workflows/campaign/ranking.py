"""How near compounds come to an aim."""

from collections.abc import Mapping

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
OPTIMISM = 1.0  # standard deviations by which a prediction is moved towards the aim


def needed(aim: Mapping[str, Range]) -> list[str]:
    return list(dict.fromkeys([*aim, "decomposition_energy"]))


def miss(values: pd.DataFrame, aim: Mapping[str, Range]) -> pd.Series:
    """Zero where the aim is met, and NaN where a property is missing."""
    misses = ((values[name] - values[name].clip(*ends)).abs() / SCALES[name] for name, ends in aim.items())
    return sum(misses, pd.Series(0.0, values.index))


def ranked(values: pd.DataFrame, aim: Mapping[str, Range]) -> pd.DataFrame:
    """Best first: those that meet the aim by their stability, then the rest by how far they miss it."""
    found = miss(values, aim)
    keys = pd.DataFrame({"out": found != 0, "score": found + values.decomposition_energy / TIE})
    return values.assign(meets_aim=found == 0).loc[keys.sort_values(list(keys), kind="stable").index]


def most_promising(
    mean: pd.DataFrame, spread: pd.DataFrame, aim: Mapping[str, Range], count: int
) -> pd.Index:
    """The best if each prediction errs in their favour, which weighs promise and uncertainty together."""
    low, high = mean - OPTIMISM * spread, mean + OPTIMISM * spread
    hoped = low.assign(**{n: np.clip(mean[n].clip(*ends), low[n], high[n]) for n, ends in aim.items()})
    return (miss(hoped, aim) + low.decomposition_energy / TIE).nsmallest(count).index
