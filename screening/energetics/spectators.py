"""Makes an end member neutral by changing its A ions, which hardly touch the band edges.

No ordered AA'BB'X6 compound of the ions of Ba3MgTa2O9 is neutral. Its parts Ba2MgTaO6 and Ba2Ta2O6 become
BaLaMgTaO6 and K2Ta2O6, in which every ion on B and X has the charge that it has in the whole.
"""

from functools import cache

import numpy as np

from deltaks.screening.chemistry import ions
from deltaks.screening.species import SYMBOLS, indices

# Ions of charge 1 to 4, alike in size; the last series has a lone pair, as far as any ion does.
SERIES = np.array([indices(names) for names in ("Na Ca La Th", "Na Sr La Th", "K Ba La Th", "Tl Pb Bi Th")])
SIZES = 1.40, 1.50  # Å in a cage of twelve, at which the first three series part


@cache
def _series_of() -> np.ndarray:
    """(species, charge)."""
    species, charge = np.indices((len(SYMBOLS), 5))
    series = np.searchsorted(SIZES, ions.radius(species, charge.astype(float), 12))
    return np.where(np.isin(species, indices("Tl Pb Bi Sn")), len(SERIES) - 1, series)


def neutralised(species: np.ndarray, charges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Members (member, slot) whose ions have these whole `charges`, and which could be made neutral."""
    wanted = -(charges[:, 2] + charges[:, 3] + 6 * charges[:, 4])
    possible, on_a = (wanted >= 2) & (wanted <= 8), charges[:, :2].clip(1, 4)
    total = wanted.clip(2, 8)
    new = np.column_stack([total // 2, total - total // 2])  # a member lists the lower charge first
    changed = (wanted != charges[:, :2].sum(axis=1))[:, None] & (new != on_a)
    spectators = SERIES[_series_of()[species[:, :2], on_a], new - 1]
    return np.hstack([np.where(changed, spectators, species[:, :2]), species[:, 2:]]), possible
