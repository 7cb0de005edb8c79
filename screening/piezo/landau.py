"""What the phase transitions lead one to expect of a solid solution before anything is measured.

Each substituent moves the transitions at a steady rate, and the response grows as they near room temperature.
The constants are round values, and a model learns what they leave over. Those of KNN and NBT were set with
the training tables in view.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr

from deltaks.screening.piezo.columns import ROOM

TARGETS = {"BT": ("d33", "tc", "permittivity"), "KNN": ("d33", "tc"), "NBT": ("d33",)}  # that have a law

# BaTiO3's Curie point and orthorhombic-tetragonal (O-T) boundary in °C, and their shifts per mol%.
_BT_PURE = 125.0, 5.0
_BT_SHIFTS = {
    "B Zr": (-5, 8), "B Hf": (-5, 7), "B Sn": (-8, 5), "A Sr": (-3.3, -2), "A Ca": (0, -4),
    "B donors": (-25, 0), "A rare earths": (-25, 0),
}  # fmt: skip

# The same for K0.5Na0.5NbO3, with its rhombohedral-orthorhombic (R-O) boundary as the third.
KNN_TRANSITIONS = ("Curie point estimate", "O-T boundary estimate", "R-O boundary estimate")
_KNN_PURE = 415.0, 200.0, -120.0
_KNN_SHIFTS = {
    "A small monovalent": (8, -28, -15),
    "A Ag": (-3, -2, 0),
    "A divalent": (-15, -10, 0),
    "A trivalent": (-30, -35, 0),
    "A rare earths": (-30, 0, 0),
    "B Sb": (-22, -11, 15),
    "B Ta": (-6, -4, 2),
    "B large tetravalent": (-15, -15, 22),
    "B small tetravalent": (-8, -15, -10),
    "B acceptors below 4+": (-20, -25, 0),
}
# The compiled table's Curie points level off where these rates go on, so only a part of the shift is assumed.
_KNN_CURIE_SHARE = 0.4

_NBT_BOUNDARY = 0.027  # "A oversize" where rhombohedral turns tetragonal: 6.4% BT or 22% BKT
_NBT_PHASE, _NBT_PEAK = 80.0, 80.0  # pC/N: of a single phase, and what the boundary adds
_NBT_WIDTHS = 0.01, 0.025  # over which that gain fades, on the rhombohedral and on the tetragonal side


def _shifted(pure: tuple[float, ...], shifts: Mapping[str, tuple[float, ...]], x: pd.DataFrame) -> np.ndarray:
    percent = 100 * x.reindex(columns=list(shifts), fill_value=0.0).to_numpy()
    return (pure + percent @ np.array(list(shifts.values()))).T


def knn_transitions(x: pd.DataFrame) -> dict[str, np.ndarray]:
    """In °C, as descriptors. Far from room temperature a boundary's place no longer matters."""
    curie, upper, lower = _shifted(_KNN_PURE, _KNN_SHIFTS, x)
    return dict(zip(KNN_TRANSITIONS, (curie.clip(0), upper.clip(-100), lower.clip(-200, 100)), strict=True))


def _barium_titanate(target: str, x: pd.DataFrame) -> np.ndarray:
    curie, boundary = _shifted(_BT_PURE, _BT_SHIFTS, x)
    below = curie - ROOM
    if target == "tc":
        return curie
    if target == "permittivity":
        return 1.5e5 / np.hypot(below, 25)  # Curie and Weiss
    # d33 = 2QεP, where ε goes as 1/ΔT and P as its root. At a boundary the polarisation turns as well.
    turning = np.exp(-(((np.minimum(boundary, curie) - ROOM) / 30) ** 2))
    return 130 * np.sqrt(100 / np.hypot(below, 15)) * ndtr(below / 15) * (1 + turning)


def _alkali_niobate(target: str, x: pd.DataFrame) -> np.ndarray:
    curie, boundary, _ = x[list(KNN_TRANSITIONS)].to_numpy().T
    if target == "tc":
        return _KNN_PURE[0] + _KNN_CURIE_SHARE * (curie - _KNN_PURE[0])
    below = curie - ROOM
    turning = np.exp(-(((boundary - ROOM) / 70) ** 2))
    return 110 * (390 / np.hypot(below, 30)) ** 0.7 * ndtr(below / 15) * (1 + turning)


def _bismuth_titanate(x: pd.DataFrame) -> np.ndarray:
    """The polarisation turns most easily where the two phases have one free energy."""
    past = x.reindex(columns=["A oversize"], fill_value=0.0).to_numpy()[:, 0] - _NBT_BOUNDARY
    width = np.where(past < 0, *_NBT_WIDTHS)
    return _NBT_PHASE + _NBT_PEAK * np.exp(-np.abs(past) / width)


def expected(target: str, x: pd.DataFrame, family: str = "BT") -> np.ndarray:
    """One of the family's `TARGETS`. A ceramic's transitions are smeared, so nothing diverges."""
    if family == "NBT":
        return _bismuth_titanate(x)
    return _alkali_niobate(target, x) if family == "KNN" else _barium_titanate(target, x)
