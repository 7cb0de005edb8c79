"""The gap that a measurement should give: a line through computed gaps, and a process for what that leaves.

Halides like those that Δ-KS has computed start from its two gaps, and other compounds from the semilocal one.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.screening import shipped
from deltaks.screening.chemistry.descriptors import ion_values
from deltaks.screening.chemistry.sites import A, B, Sites, X
from deltaks.screening.estimate import Estimate, first_remark
from deltaks.screening.learning import storage
from deltaks.screening.learning.process import Process
from deltaks.screening.learning.scaling import Scaling
from deltaks.screening.learning.storage import part
from deltaks.screening.species import FIRST_ORGANIC, SYMBOLS

NAME = "experimental_gap"
SMALLEST_GAP = 0.15  # eV; below this, semilocal DFT cannot tell a metal from an insulator


def descriptors(sites: Sites, gaps: dict[str, np.ndarray]) -> pd.DataFrame:
    """The computed `gaps` by name, and what decides how far a measurement lies from them."""
    group = ion_values(sites, "group")
    left = np.where(group > 12, group - 10, group) - sites.charge  # valence electrons that a cation keeps
    by_ion = {
        "A organic fraction": sites.species >= FIRST_ORGANIC,
        # Its s level makes the conduction band, which light often cannot reach from the valence band's top.
        "B empty s shell": (group > 12) & (np.abs(left) < 0.5),
        "B lone pair": (group > 12) & (np.abs(left - 2) < 0.5),
        "B open d shell": (group < 13) & (left > 0.5) & (left < 9.5),
        "A ionic radius": sites.radius,
        "B ionic radius": sites.radius,
        "X ionic radius": sites.radius,
        "X oxidation state": sites.charge,
        "B electronegativity": ion_values(sites, "electronegativity"),
        "B atomic number": sites.species,
    }
    means = {name: sites.mean(values.astype(float), "ABX".index(name[0])) for name, values in by_ion.items()}
    return pd.DataFrame(gaps | means)


def composition_keys(sites: Sites) -> np.ndarray:
    """A number that is the same for every spelling of a composition."""
    shares = np.rint(1000 * (sites.fractions(A) + sites.fractions(B) + sites.fractions(X))).astype(np.int64)
    return (shares * 1009 ** (sites.species.astype(np.int64) + len(SYMBOLS) * sites.site.clip(min=0))).sum(
        axis=1
    )


@part("GapCalibration")
@dataclass(frozen=True)
class Calibration:
    line: dict[str, float]  # the slope along each of some descriptors, and the "intercept"
    scaling: Scaling
    process: Process
    families: list[str]  # the sets of B and X ions with enough reports
    factors: list[float]  # half-width over standard deviation: in those families, and in others
    known: np.ndarray  # by species: whether any report has it

    def predict(self, x: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation."""
        departure, sd = self.process.predict(self.scaling(x))
        return on_line(self.line, x) + departure, sd

    def estimate(
        self, sites: Sites, x: pd.DataFrame, computed_error: np.ndarray, doubt: np.ndarray
    ) -> Estimate:
        """`computed_error` is the half-width of the gap that it starts from, and `doubt` that gap's note."""
        (value, sd), new = self.predict(x), ~np.isin(sites.families((B, X)), self.families)
        # In a family with reports, the process has learned the computed gap's error with the rest.
        width = np.hypot(np.take(self.factors, new.astype(int)) * sd, new * computed_error)
        note = first_remark((new, "too few gaps have been reported with these B and X ions"))
        return Estimate.around(value, width, np.where(new & (doubt != ""), doubt, note), floor=0)


def on_line(line: dict[str, float], x: pd.DataFrame) -> np.ndarray:
    slopes = pd.Series(line).drop("intercept")
    return line["intercept"] + x[slopes.index].to_numpy() @ slopes.to_numpy()


@part("MeasuredGaps")
@dataclass(frozen=True)
class MeasuredGaps:
    from_hybrid: Calibration
    from_semilocal: Calibration
    keys: np.ndarray  # of each reported composition, rising
    reports: np.ndarray  # (composition, 3): their number, their consensus, and its half-width

    def reported(self, sites: Sites) -> np.ndarray:
        """Each composition's row of `reports`; a number of zero if it has none."""
        keys = composition_keys(sites)
        place = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where((self.keys[place] == keys)[:, None], self.reports[place], [0, np.nan, np.nan])

    def save(self, path: Path) -> None:
        arrays: storage.Arrays = {}
        storage.write(path, "measured gaps", {"model": storage.pack(self, arrays)}, arrays)


@cache
def model() -> MeasuredGaps:
    header, arrays = storage.read(shipped.FOLDER / f"{NAME}.safetensors", "measured gaps")
    return storage.unpack(header["model"], arrays)
