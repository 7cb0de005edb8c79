"""Stage II: one property of one family, from descriptors to a distribution."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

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
from deltaks.screening.piezo.descriptors import KNN_DESCRIPTORS, KNN_DOPANTS, PRUNE
from deltaks.screening.piezo.samples import is_best_sample

PROCESS, NETWORK, MEDIAN, LAW = "gaussian-process", "bnn", "median", "landau"
KINDS = (PROCESS, "extra-trees", "dnn", "resnet", NETWORK)


class Warp(NamedTuple):
    """To and from the scale on which a property's errors are of even size."""

    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]


_TEMPERATURE = Warp(np.asarray, lambda celsius: np.maximum(celsius, -273.15))
WARPS = {
    "d33": Warp(np.sqrt, lambda root: np.maximum(root, 0) ** 2),
    "td": _TEMPERATURE,
    "tc": _TEMPERATURE,
    "permittivity": Warp(np.log, np.exp),
}
_DOSE, _BEST = "dopant dose", "best of its paper"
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
    family: str = "BT"  # whose law that is

    def distribution(self, x: pd.DataFrame, source: np.ndarray) -> Distribution:
        distribution = self._core_distribution(x, source)
        if not self.guided:
            return distribution
        return replace(distribution, mean=distribution.mean + _guide(self.target, x, self.family))

    def _core_distribution(self, x: pd.DataFrame, source: np.ndarray) -> Distribution:
        if isinstance(self.core, Cliff):
            return Distribution(*self.core.predict(x, source))
        if isinstance(self.core, float):
            return Distribution(np.full(len(x), self.core), np.ones(len(x)))
        assert self.scaling
        inputs = _dosed(x) if self.cliff else x
        if self.family == "KNN":
            # A new ceramic is taken to be made as well as a paper's best, and a known lab's as its others.
            ordinary = [name for name in self.sources or () if not is_best_sample(name)]
            inputs = _rooted(x, best=~pd.Index(source, dtype=object).isin(ordinary))
        z, even = self.scaling(inputs), np.ones(len(x))
        if isinstance(self.core, BayesianNetwork):
            mean = _positive(self.core.predict(z)[0], self.target)
            return Distribution(WARPS[self.target].forward(mean), even)
        if isinstance(self.core, Stored):
            mean = np.concatenate([self.core.predict(z[rows]) for rows in batches(len(z))])
            return Distribution(mean, even)
        codes = pd.Index(self.sources, dtype=object).get_indexer(source)
        mean, sd = self.core.predict(z, codes)
        return Distribution(mean, sd, self.cliff.past(x, source) if self.cliff else None)

    def sample(self, x: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The Bayesian network's mean and model uncertainty, in the property's own unit."""
        assert isinstance(self.core, BayesianNetwork) and self.scaling
        mean, sd = self.core.predict(self.scaling(x))
        return _positive(mean, self.target), sd

    def predict(self, x: pd.DataFrame, source: np.ndarray, widening: np.ndarray | float = 1.0) -> np.ndarray:
        """(3, row): value, low and high."""
        middle, below, above = self.distribution(x, source).band()
        stretch = self.stretch * widening
        return WARPS[self.target].inverse(
            np.array([middle, middle - stretch * below, middle + stretch * above])
        )


def _positive(values: np.ndarray, target: str) -> np.ndarray:
    return values if target in ("td", "tc") else np.maximum(values, 1.0)


def _guide(target: str, x: pd.DataFrame, family: str) -> np.ndarray:
    return WARPS[target].forward(landau.expected(target, x, family))


def _rooted(x: pd.DataFrame, best: np.ndarray) -> pd.DataFrame:
    """KNN's inputs. The first mol% of a dopant does the most, so each amount enters as its root."""
    roots = {name: np.sqrt(x[name].to_numpy()) for name in KNN_DOPANTS if name in x}
    return x.assign(**roots, **{_BEST: best.astype(float)})


def _dosed(x: pd.DataFrame) -> pd.DataFrame:
    """d33 climbs towards the cliff whichever dopant takes it there."""
    return pd.concat([pd.Series(cliffs.linear_terms(x)[1].clip(0, 3), x.index, name=_DOSE), x], axis=1)


def _length(descriptor: str, family: str, near_cliff: bool) -> float:
    """Prior length scale, in ranges of the descriptor. Conditions mostly tell papers apart."""
    is_label = "=" in descriptor
    if descriptor in CONDITIONS or is_label:
        return 8.0
    if family == "KNN":
        return 1.0 if descriptor in (*KNN_DESCRIPTORS, _BEST) else 8.0
    if not near_cliff:
        return 1.0
    if descriptor == _DOSE:
        return 0.5
    if descriptor == "A oversize":  # the law has the sharp peak; a short length would add one for an outlier
        return 4.0
    return 2.0 if descriptor in cliffs.DESCRIPTORS else 6.0


def _fit_process(
    target: str, x: pd.DataFrame, y: np.ndarray, source: np.ndarray, cliff: Cliff | None, family: str
) -> Response:
    if cliff and target == "td":
        return Response(target, PROCESS, cliff)
    guided, inputs = target in landau.TARGETS.get(family, ()), x
    departure = WARPS[target].forward(y) - (_guide(target, x, family) if guided else 0)
    rows = ~np.isnan(y)
    if cliff and target == "d33" and (y >= cliffs.COLLAPSED).any():
        inputs, rows = _dosed(x), y >= cliffs.COLLAPSED
    else:
        cliff = None
    if family == "KNN":
        inputs = _rooted(x, best=np.array([is_best_sample(name) for name in source]))
    scaling, _ = fit_scaling(inputs[rows], PRUNE)
    codes, sources = pd.factorize(source[rows])
    lengths = np.array([_length(name, family, cliff is not None) for name in scaling.columns])
    process = fit_process(scaling(inputs[rows]), departure[rows], Prior(_VARIANCES, lengths), codes)
    return Response(target, PROCESS, process, scaling, list(sources), cliff, guided=guided, family=family)


def fit_response(
    kind: str,
    target: str,
    x: pd.DataFrame,
    y: np.ndarray,
    source: np.ndarray,
    cliff: Cliff | None = None,
    family: str = "",
) -> Response:
    """From the rows whose `y` is known. With a `family`, its law guides the models that can follow one."""
    if kind == PROCESS:
        return _fit_process(target, x, y, source, cliff, family)
    warp, known = WARPS[target].forward, ~np.isnan(y)
    x, y = x[known], y[known]
    if kind == MEDIAN:
        return Response(target, kind, float(warp(np.median(y))))
    if kind == LAW:
        offset = np.median(warp(y) - _guide(target, x, family))
        return Response(target, kind, float(offset), guided=True, family=family)
    scaling, _ = fit_scaling(x, PRUNE)
    if kind == NETWORK:
        return Response(target, kind, fit_bayesian(scaling(x), y), scaling)
    from deltaks.screening.estimators import MODELS

    model = MODELS["mlp" if kind == "dnn" else kind]
    return Response(target, kind, model.export(model.build().fit(scaling(x), warp(y))), scaling)
