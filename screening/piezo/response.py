"""Stage II: one property of one family, from descriptors to a distribution."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from deltaks.conformal import COVERAGE
from deltaks.screening.learning.bayesian import BayesianNetwork, fit_bayesian
from deltaks.screening.learning.kernels import batches
from deltaks.screening.learning.portable import Stored
from deltaks.screening.learning.process import Prior, Process, fit_process
from deltaks.screening.learning.scaling import Scaling, fit_scaling
from deltaks.screening.learning.storage import part
from deltaks.screening.piezo import cliff as cliffs
from deltaks.screening.piezo import landau
from deltaks.screening.piezo.cliff import Cliff
from deltaks.screening.piezo.columns import CONDITIONS
from deltaks.screening.piezo.descriptors import PRUNE

PROCESS, NETWORK, MEDIAN, LAW = "gaussian-process", "bnn", "median", "landau"
KINDS = (PROCESS, "extra-trees", "dnn", "resnet", NETWORK)
Warp = Callable[[np.ndarray], np.ndarray]
# To and from the scale on which a property's errors are of even size.
WARPS: dict[str, tuple[Warp, Warp]] = {
    "d33": (np.sqrt, lambda v: np.maximum(v, 0) ** 2),
    "td": (np.asarray, lambda v: np.maximum(v, -273.15)),
    "permittivity": (np.log, np.exp),
}
_DOSE = "dopant dose"
_VARIANCES = {"shared": 0.7, "offset": 0.15, "trend": 0.15, "noise": 0.05}  # the process's prior


@dataclass(frozen=True)
class Distribution:
    """On the warped scale: a Gaussian, or with probability `past` a collapsed response."""

    mean: np.ndarray
    sd: np.ndarray
    past: np.ndarray | None = None

    def quantile(self, level: float) -> np.ndarray:
        if self.past is None:
            return self.mean + self.sd * ndtri(level)
        past, top = self.past.clip(1e-9, 1 - 1e-9), np.sqrt(cliffs.COLLAPSED)
        poled = self.mean + self.sd * ndtri(((level - past) / (1 - past)).clip(1e-9))
        return np.where(level < past, top * level / past, np.maximum(poled, top))

    def band(self) -> np.ndarray:
        """(3, row): the median, and its distances to the ends of the central interval."""
        tail = (1 - COVERAGE) / 2
        low, middle, high = map(self.quantile, (tail, 0.5, 1 - tail))
        return np.array([middle, np.maximum(middle - low, 1e-6), np.maximum(high - middle, 1e-6)])


def relative_errors(band: np.ndarray, warped: np.ndarray) -> np.ndarray:
    """In units of the band's width on the side where each value fell."""
    return np.abs(warped - band[0]) / np.where(warped < band[0], band[1], band[2])


@part("Response")
@dataclass(frozen=True)
class Response:
    target: str
    kind: str
    core: Process | Cliff | BayesianNetwork | Stored | float
    scaling: Scaling | None = None
    sources: list[str] | None = None  # in the order of a process's numbers
    cliff: Cliff | None = None
    stretch: float = 1.0  # the conformal factor on the band
    guided: bool = False  # the core gives only the departure from what Landau theory expects

    def distribution(self, x: pd.DataFrame, source: np.ndarray) -> Distribution:
        distribution = self._core_distribution(x, source)
        return (
            replace(distribution, mean=distribution.mean + _guide(self.target, x))
            if self.guided
            else distribution
        )

    def _core_distribution(self, x: pd.DataFrame, source: np.ndarray) -> Distribution:
        if isinstance(self.core, Cliff):
            return Distribution(*self.core.predict(x, source))
        if isinstance(self.core, float):
            return Distribution(np.full(len(x), self.core), np.ones(len(x)))
        assert self.scaling
        z = self.scaling(_dosed(x) if self.cliff else x)
        if isinstance(self.core, BayesianNetwork):
            return Distribution(
                WARPS[self.target][0](_positive(self.core.predict(z)[0], self.target)), np.ones(len(x))
            )
        if isinstance(self.core, Stored):
            return Distribution(
                np.concatenate([self.core.predict(z[r]) for r in batches(len(z))]), np.ones(len(x))
            )
        codes = pd.Index(self.sources, dtype=object).get_indexer(source)
        mean, sd = self.core.predict(z, codes)
        return Distribution(mean, sd, self.cliff.past(x, source) if self.cliff else None)

    def sample(self, x: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The Bayesian network's mean and model uncertainty, in the property's own unit."""
        assert isinstance(self.core, BayesianNetwork) and self.scaling
        mean, sd = self.core.predict(self.scaling(x))
        return _positive(mean, self.target), sd

    def predict(self, x: pd.DataFrame, source: np.ndarray) -> np.ndarray:
        """(3, row): value, low and high."""
        middle, below, above = self.distribution(x, source).band()
        warped = np.array([middle, middle - self.stretch * below, middle + self.stretch * above])
        return WARPS[self.target][1](warped)


def _positive(values: np.ndarray, target: str) -> np.ndarray:
    return values if target == "td" else np.maximum(values, 1.0)


def _guide(target: str, x: pd.DataFrame) -> np.ndarray:
    return WARPS[target][0](landau.expected(target, x))


def _dosed(x: pd.DataFrame) -> pd.DataFrame:
    """d33 climbs towards the cliff whichever dopant takes it there."""
    return pd.concat([pd.Series(cliffs.linear_terms(x)[1].clip(0, 3), x.index, name=_DOSE), x], axis=1)


def _length(descriptor: str, near_cliff: bool) -> float:
    """Prior length scale, in ranges of the descriptor. Conditions mostly tell papers apart."""
    if descriptor in CONDITIONS or "=" in descriptor:
        return 8.0
    if not near_cliff:
        return 1.0
    return 0.5 if descriptor in ("A oversize", _DOSE) else 2.0 if descriptor in cliffs.DESCRIPTORS else 6.0


def fit_response(
    kind: str,
    target: str,
    x: pd.DataFrame,
    y: np.ndarray,
    source: np.ndarray,
    cliff: Cliff | None = None,
    guided: bool = False,
) -> Response:
    """From the rows whose `y` is known. `cliff` is the family's, and `guided` says that it is BaTiO3's."""
    warp, rows = WARPS[target][0], ~np.isnan(y)
    if kind == MEDIAN:
        return Response(target, kind, float(warp(np.median(y[rows]))))
    guided = guided and target in landau.TARGETS
    departure = warp(y) - (_guide(target, x) if guided else 0)
    if kind == LAW:
        return Response(target, kind, float(np.median(departure[rows])), guided=guided)
    if kind == PROCESS and cliff and target == "td":
        return Response(target, kind, cliff)
    if kind == PROCESS and cliff and target == "d33" and (y >= cliffs.COLLAPSED).any():
        x, rows = _dosed(x), y >= cliffs.COLLAPSED
    else:
        cliff = None
    scaling, _ = fit_scaling(x[rows], PRUNE)
    z = scaling(x[rows])
    if kind == PROCESS:
        codes, sources = pd.factorize(source[rows])
        lengths = np.array([_length(name, cliff is not None) for name in scaling.columns])
        process = fit_process(z, departure[rows], Prior(_VARIANCES, lengths), codes)
        return Response(target, kind, process, scaling, list(sources), cliff, guided=guided)
    if kind == NETWORK:
        return Response(target, kind, fit_bayesian(z, y[rows]), scaling)
    from deltaks.screening.estimators import MODELS

    model = MODELS["mlp" if kind == "dnn" else kind]
    return Response(target, kind, model.export(model.build().fit(z, warp(y[rows]))), scaling)
