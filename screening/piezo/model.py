"""A piezoceramic model: both stages for each family, with the measurements that it rests on."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.learning import storage
from deltaks.screening.learning.storage import part
from deltaks.screening.piezo.cliff import Cliff
from deltaks.screening.piezo.descriptors import describe
from deltaks.screening.piezo.domain import with_target
from deltaks.screening.piezo.response import Response
from deltaks.screening.piezo.samples import Samples
from deltaks.screening.piezo.structure import Classifier, cascade

SHIPPED = Path(__file__).with_name("models") / "piezo.safetensors"


@part("Family")
@dataclass(frozen=True)
class Family:
    data: Samples
    classifiers: dict[str, Classifier]
    cliff: Cliff | None
    responses: dict[str, Response]  # by target
    networks: dict[str, Response]  # Bayesian networks, by target
    scores: list[dict[str, Any]]  # held-out figures, a record for each target and model
    accuracies: dict[str, dict[str, Any]] = field(default_factory=dict)  # held-out figures, by label

    def inputs(self, samples: Samples) -> pd.DataFrame:
        return cascade(self.classifiers, describe(samples), samples)

    def basis(self, target: str) -> Samples:
        """The rows that a target's model learnt from."""
        both = isinstance(self.responses[target].core, Cliff)
        return with_target(self.data, *(("td", "d33") if both else (target,)))

    def score(self, target: str, kind: str) -> dict[str, Any]:
        return next(s for s in self.scores if (s["target"], s["model"]) == (target, kind))


@part("PiezoModel")
@dataclass(frozen=True)
class PiezoModel:
    families: dict[str, Family]
    home: str = ""  # the source that a row is taken to come from if it names none

    def sources(self, samples: Samples) -> np.ndarray:
        return np.where(samples.text("source") == "", self.home, samples.text("source"))

    def scores(self) -> pd.DataFrame:
        return pd.DataFrame(
            [{"family": n, **s} for n, family in self.families.items() for s in family.scores]
        )

    def accuracies(self) -> pd.DataFrame:
        columns = [
            "family",
            "label",
            "held_out",
            "chosen",
            "rows",
            "accuracy",
            "commonest",
            "commonest_share",
        ]
        rows = [
            {"family": name, "label": label, **figures}
            for name, family in self.families.items()
            for label, figures in family.accuracies.items()
        ]
        return pd.DataFrame(rows, columns=columns)

    def save(self, path: str | Path) -> None:
        arrays: storage.Arrays = {}
        storage.write(Path(path), "piezo", {"model": storage.pack(self, arrays)}, arrays)

    @classmethod
    def load(cls, path: str | Path | PiezoModel | None = None) -> PiezoModel:
        """From a model file or the folder that `piezo fit` wrote; by default the shipped model."""
        if path is None or isinstance(path, PiezoModel):
            return path or _shipped()
        header, arrays = storage.read(Path(path), "piezo")
        try:
            return storage.unpack(header["model"], arrays)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the model in {path} is damaged") from error


@cache
def _shipped() -> PiezoModel:
    return PiezoModel.load(SHIPPED)
