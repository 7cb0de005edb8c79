"""A fitted model of one number from a table of descriptors, with its interval and its reach."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from deltaks.screening.learning import intervals, storage
from deltaks.screening.learning.domain import nearest
from deltaks.screening.learning.kernels import batches
from deltaks.screening.learning.portable import Stored
from deltaks.screening.learning.scaling import Scaling

REFERENCE_ROWS = 2000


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

    def spread(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The half-width of each row's interval, and whether the row is within the data's reach."""
        distance = nearest(self.scaling.scaled(inputs), self.scaling.scaled(self.arrays["reference"]))
        reach = self.header["reach"]
        return intervals.half_width(self.arrays["widths"], _difficulty(distance, reach)), distance <= reach

    def save(self, path: str | Path) -> None:
        storage.write(Path(path), "regressor", self.header, self.arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From a model file, or the folder that `deltaks fit` wrote."""
        return cls(*storage.read(Path(path), "regressor"))


def _difficulty(distance: np.ndarray, reach: float) -> np.ndarray:
    return np.log(distance + 0.1 * reach)[:, None]


def table_model(
    scaling: Scaling,
    predictor: Stored,
    inputs: np.ndarray,
    errors: np.ndarray,
    folds: np.ndarray,
    **header: Any,
) -> TableModel:
    """From a fit to all rows, and each row's error when its fold was held out."""
    scaled, distance = scaling.scaled(inputs), np.zeros(len(inputs))
    sample = np.random.default_rng(0).permutation(len(inputs))[:REFERENCE_ROWS]
    for fold in np.unique(folds):
        distance[folds == fold] = nearest(scaled[folds == fold], scaled[sample[folds[sample] != fold]])
    reach = max(float(np.quantile(distance, 0.98)), 1e-6)
    widths = intervals.calibrate(errors, _difficulty(distance, reach))
    if widths[1] < 0:  # an interval must never narrow with the distance from the data
        widths = intervals.calibrate(errors, np.zeros((len(inputs), 1)))
    arrays = {
        "fill": scaling.fill,
        "offset": scaling.offset,
        "span": scaling.span,
        "reference": inputs[sample],
    }
    arrays |= storage.nest("predictor", predictor.arrays) | {"widths": widths}
    return TableModel(
        {"columns": scaling.columns, "reach": reach, "predictor": predictor.header} | header, arrays
    )
