"""The size of a 90% interval, from errors on data that a fit never saw."""

import math

import numpy as np

COVERAGE = 0.9


def quantile(scores: np.ndarray) -> float:
    """The least bound that a new score stays under nine times in ten, allowing for the small sample.

    Vovk, Gammerman and Shafer, Algorithmic Learning in a Random World (2005).
    """
    rank = min(math.ceil(COVERAGE * (len(scores) + 1)), len(scores))
    return float(np.sort(scores)[rank - 1])
