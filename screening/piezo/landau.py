"""What Landau theory expects of a BaTiO3 solid solution before anything is measured.

Each substituent moves the transitions at a steady rate, and the response grows as they near room temperature.
No constant here is fitted: they are round values, and a model learns what they leave over.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from deltaks.screening.piezo.columns import ROOM

TARGETS = ("d33", "permittivity")
_PURE = 125.0, 5.0  # °C: BaTiO3's Curie point, and its change from orthorhombic to tetragonal
_SHIFTS = {
    "B Zr": (-5, 8), "B Hf": (-5, 7), "B Sn": (-8, 5), "A Sr": (-3.3, -2), "A Ca": (0, -4),
    "B donors": (-25, 0), "A rare earths": (-25, 0),
}  # fmt: skip


def transitions(x: pd.DataFrame) -> np.ndarray:
    """(2, row): the Curie point and the orthorhombic-tetragonal boundary in °C. Shifts are per mol%."""
    percent = 100 * x.reindex(columns=list(_SHIFTS), fill_value=0.0).to_numpy()
    return (_PURE + percent @ np.array(list(_SHIFTS.values()))).T


def expected(target: str, x: pd.DataFrame) -> np.ndarray:
    """At room temperature. A ceramic's transitions are smeared, so nothing diverges."""
    curie, boundary = transitions(x)
    below = curie - ROOM
    if target == "permittivity":
        return 1.5e5 / np.hypot(below, 25)  # Curie and Weiss
    # d33 = 2QεP, where ε goes as 1/ΔT and P as its root. At a boundary the polarisation turns as well.
    turning = np.exp(-(((np.minimum(boundary, curie) - ROOM) / 30) ** 2))
    return 130 * np.sqrt(100 / np.hypot(below, 15)) * ndtr(below / 15) * (1 + turning)
