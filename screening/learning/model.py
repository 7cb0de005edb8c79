"""A fitted model of one number from a table of descriptors, with its interval and its reach."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from deltaks.screening.learning import intervals, storage
from deltaks.screening.learning.domain import nearest
from deltaks.screening.learning.kernels import batches
from deltaks.screening.learning.portable import Stored
from deltaks.screening.learning.process import Process
from deltaks.screening.learning.scaling import Scaling

REFERENCE_ROWS = 2000
FEWEST_ERRORS = 9  # fewer cannot bound a 90% interval


@dataclass(frozen=True)
class TableModel:
    """`header` and `arrays` are the file's."""

    header: dict[str, Any]
    arrays: storage.Arrays

    @property
    def target(self) -> str:
        return self.header["target"]

    @property
    def columns(self) -> list[str]:
        return self.header["columns"]

    @property
    def floor(self) -> float:
        return 0.0 if self.header["nonnegative"] else -np.inf

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling(self.columns, self.arrays["fill"], self.arrays["offset"], self.arrays["span"])

    @cached_property
    def _predictor(self) -> Stored:
        return Stored(self.header["predictor"], storage.unnest("predictor", self.arrays))

    def evaluate(self, inputs: np.ndarray) -> np.ndarray:
        """From (row, `columns`), with missing values filled."""
        scaled = self.scaling.scaled(inputs)
        values = [self._predictor.predict(scaled[rows]) for rows in batches(len(scaled), 2000)]
        return np.maximum(np.concatenate(values), self.floor)

    @cached_property
    def _process(self) -> Process | None:
        return storage.unpack(self.header.get("process"), storage.unnest("process", self.arrays))

    def spread(self, inputs: np.ndarray, new_family: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The half-width of each row's interval, and whether the row is within the data's reach."""
        scaled, reach = self.scaling.scaled(inputs), self.header["reach"]
        if self._process:
            distance = self._process.predict(scaled)[1]
        else:
            distance = nearest(scaled, self.scaling.scaled(self.arrays["reference"]))
        # Weights for known families, and then, since format 2, for new ones.
        widths = [
            intervals.half_width(own, _difficulty(distance, reach))
            for own in np.atleast_2d(self.arrays["widths"])
        ]
        return np.where(new_family, np.max(widths, axis=0), widths[0]), distance <= reach

    def save(self, path: str | Path) -> None:
        storage.write(Path(path), "regressor", self.header, self.arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From a model file, or the folder that `deltaks fit` wrote."""
        return cls(*storage.read(Path(path), "regressor"))


def _difficulty(distance: np.ndarray, reach: float) -> np.ndarray:
    return np.log(distance + 0.1 * reach)[:, None]


@dataclass(frozen=True)
class Trial:
    """A cross-validation: each row's error when its fold was held out, and a process's standard deviation."""

    errors: np.ndarray
    folds: np.ndarray
    sd: np.ndarray | None = None


def table_model(
    scaling: Scaling, predictor: Stored, inputs: np.ndarray, families: np.ndarray, trials: Sequence[Trial],
    process: Process | None, **header: Any,
) -> TableModel:  # fmt: skip
    """From a fit to all rows. The first of the `trials` holds out compounds, a second whole `families`."""
    scaled, sample = (
        scaling.scaled(inputs),
        np.random.default_rng(0).permutation(len(inputs))[:REFERENCE_ROWS],
    )
    distances, new = np.zeros((len(trials), len(inputs))), np.zeros((len(trials), len(inputs)), bool)
    for number, trial in enumerate(trials):
        for held in (trial.folds == fold for fold in np.unique(trial.folds)):
            new[number, held] = ~np.isin(families[held], list(set(families[~held])))
            others = scaled[sample[~held[sample]]]
            distances[number, held] = nearest(scaled[held], others) if trial.sd is None else trial.sd[held]
    reach, errors = (
        max(float(np.quantile(distances[0], 0.98)), 1e-6),
        np.array([trial.errors for trial in trials]),
    )
    widths = []
    for wanted in ~new, new:
        rows = wanted if wanted.sum() >= FEWEST_ERRORS else np.ones_like(wanted)
        widths.append(intervals.calibrate(errors[rows], _difficulty(distances[rows], reach)))
        if widths[-1][1] < 0:  # an interval must never narrow with the distance from the data
            widths[-1] = intervals.calibrate(errors[rows], np.zeros((rows.sum(), 1)))
    packed: storage.Arrays = {}
    header |= {"columns": scaling.columns, "reach": reach, "predictor": predictor.header}
    header |= {"families": sorted(set(families)), "process": storage.pack(process, packed)}
    arrays = {
        "fill": scaling.fill,
        "offset": scaling.offset,
        "span": scaling.span,
        "reference": inputs[sample],
    }
    arrays |= storage.nest("predictor", predictor.arrays) | storage.nest("process", packed)
    return TableModel(header, arrays | {"widths": np.array(widths)})
