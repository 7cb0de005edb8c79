"""A piezoceramic model: both stages for each family, with the measurements that it rests on."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.learning import storage
from deltaks.screening.learning.storage import part
from deltaks.screening.piezo import domain
from deltaks.screening.piezo.cliff import Cliff
from deltaks.screening.piezo.descriptors import describe
from deltaks.screening.piezo.domain import DopantTest
from deltaks.screening.piezo.response import Response
from deltaks.screening.piezo.samples import Samples, is_best_sample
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
    dopants: dict[str, DopantTest] = field(default_factory=dict)  # by target

    def inputs(self, samples: Samples, labels: Iterable[str] = ()) -> pd.DataFrame:
        """The descriptors, and Stage I's probabilities for `labels` and for those that Stage II uses."""
        scalings = [r.scaling for r in (*self.responses.values(), *self.networks.values()) if r.scaling]
        used = {column.partition("=")[0] for scaling in scalings for column in scaling.columns}
        needed = {name: c for name, c in self.classifiers.items() if name in used or name in labels}
        return cascade(needed, describe(samples, self.data.family[0]), samples)

    def refusals(self, samples: Samples, target: str) -> np.ndarray:
        """Why each row gets no number for a target, or ""."""
        whose = f"the {self.data.family[0]} model"
        return domain.refusals(samples, self.basis(target), whose, self.dopants.get(target))

    def widening(self, samples: Samples, target: str) -> np.ndarray:
        """The factor on each row's interval: more than 1 where a new element calls for it."""
        if target not in self.dopants:
            return np.ones(len(samples))
        new = domain.new_ions(samples, self.basis(target)).to_numpy(float).any(axis=1)
        return np.where(new, max(self.dopants[target].stretch / self.responses[target].stretch, 1.0), 1.0)

    def basis(self, target: str) -> Samples:
        """The rows that a target's model learnt from."""
        return self._bases[target]

    @cached_property
    def _bases(self) -> dict[str, Samples]:
        bounded = {name for name, response in self.responses.items() if isinstance(response.core, Cliff)}
        return {
            name: domain.with_target(self.data, *(("td", "d33") if name in bounded else (name,)))
            for name in self.responses
        }

    @property
    def has_estimated_tc(self) -> bool:
        """Whether most Curie points are the compiled KNN table's, where many are a linear function of d33."""
        sources = self.basis("tc").text("source") if "tc" in self.responses else ()
        return sum(map(is_best_sample, sources)) > len(sources) / 2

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
        figures = ["held_out", "chosen", "rows", "accuracy", "commonest", "commonest_share"]
        rows = [
            {"family": name, "label": label, **accuracy}
            for name, family in self.families.items()
            for label, accuracy in family.accuracies.items()
        ]
        return pd.DataFrame(rows, columns=["family", "label", *figures])

    def dopant_tests(self) -> pd.DataFrame:
        """How each model did on elements that were held out."""
        figures = ["passed", "rows", "mae", "median_mae", "coverage"]
        rows = [
            [name, target, len({ion[2:] for ion in test.ions}), *(getattr(test, key) for key in figures)]
            for name, family in self.families.items()
            for target, test in family.dopants.items()
        ]
        return pd.DataFrame(rows, columns=["family", "target", "elements", *figures])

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
