"""Where NBT depolarises at room temperature: a censored Bayesian regression of Td.

Few papers report Td, but every d33 bounds it. A sample that holds its poling has Td above room temperature,
and one whose response has collapsed has it below.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr

from deltaks.screening.learning.storage import part

COLLAPSED = 50.0  # pC/N; poled NBT itself gives 60 to 90
EDGE = 30.0  # °C; a Td below this leaves no response to measure
_KNOTS = np.array([0.0, 0.0125, 0.025, 0.0375, 0.06])  # of "A oversize", between which Td is linear
# The prior of Td at the knots without dopants, in °C: round values for BNT-BT. It is firm because no table
# has a Td of the tetragonal side, where the collapse of doped samples would otherwise drag the curve down.
_UNDOPED, _UNDOPED_SD = np.array([190.0, 165.0, 110.0, 150.0, 190.0]), 10.0
_SCATTER = 15.0  # °C, between samples of one source
_OFFSET, _POTENCY = 15.0, 12.0  # °C: how sources differ in Td, and in the effect of a unit of dopant
_SHAPE = 30.0  # °C at each knot: how a source's own curve may differ from the shared one
DESCRIPTORS = ("A oversize", "B misfit", "A rare earths", "A Li", "B donors", "B acceptors")


def linear_terms(x: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The terms of Td, and the total dose of dopants. A unit of each is a usual level of doping."""
    columns = x.reindex(columns=DESCRIPTORS, fill_value=0.0).to_numpy().T
    oversize, misfit, rare_earths, lithium, donors, acceptors = columns
    knot_weights = [np.interp(oversize, _KNOTS, unit) for unit in np.eye(len(_KNOTS))]
    pairs = np.minimum(donors, acceptors)  # such as (Fe,Nb), which leave random fields and no vacancies
    lone_donors, lone_acceptors = donors - pairs, acceptors - pairs
    # Acceptors bring oxygen vacancies, which pin the domains and undo the effect of their misfit.
    strain = np.sqrt(misfit / 0.001) * np.exp(-lone_acceptors / 0.005)
    doses = [strain, rare_earths / 0.015, lithium / 0.05, lone_donors / 0.015, pairs / 0.0075]
    pinning = np.minimum(lone_acceptors / 0.03, 2)
    return np.column_stack([*knot_weights, *doses, pinning]), np.sum(doses, axis=0)


def _prior() -> tuple[np.ndarray, np.ndarray]:
    """Mean and covariance of the weights. Td dips at the phase boundary, and dopants tend to lower it."""
    n = len(_KNOTS)
    covariance = np.diag(np.r_[np.zeros(n), np.full(6, 30.0**2)])
    correlation = np.exp(-np.abs(_KNOTS[:, None] - _KNOTS) / 0.03)
    covariance[:n, :n] = _UNDOPED_SD**2 * correlation
    return np.r_[_UNDOPED, np.full(5, -30.0), 0.0], covariance


@part("Cliff")
@dataclass(frozen=True)
class Cliff:
    sources: list[str]
    weights: np.ndarray  # of the terms, then each source's offset and potency, then the own curves
    covariance: np.ndarray
    shaped: list[str] = field(default_factory=list)  # the sources that have a curve of their own

    def predict(self, x: pd.DataFrame, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation of Td in °C."""
        terms, dose = linear_terms(x)
        n, index = terms.shape[1], pd.Index(self.sources, dtype=object).get_indexer(source)
        mean, variance = np.zeros((2, len(x)))
        for k in np.unique(index):
            rows = index == k
            own = np.column_stack([np.ones(rows.sum()), dose[rows]])
            used = np.arange(n) if k < 0 else np.r_[:n, n + 2 * k, n + 2 * k + 1]
            design = terms[rows] if k < 0 else np.hstack([terms[rows], own])
            if k >= 0 and self.sources[k] in self.shaped:
                first = n + 2 * len(self.sources) + len(_KNOTS) * self.shaped.index(self.sources[k])
                used = np.r_[used, first : first + len(_KNOTS)]
                design = np.hstack([design, terms[rows, : len(_KNOTS)]])
            mean[rows] = design @ self.weights[used]
            variance[rows] = ((design @ self.covariance[np.ix_(used, used)]) * design).sum(axis=1)
            if k < 0:  # a new source, whose offset and potency are unknown
                variance[rows] += own**2 @ np.array([_OFFSET, _POTENCY]) ** 2
        return mean, np.sqrt(variance + _SCATTER**2)

    def past(self, x: pd.DataFrame, source: np.ndarray) -> np.ndarray:
        """The probability that a sample does not hold its poling at room temperature."""
        mean, sd = self.predict(x, source)
        return ndtr((EDGE - mean) / sd)


def fit_cliff(x: pd.DataFrame, source: np.ndarray, td: np.ndarray, d33: np.ndarray) -> Cliff:
    """Laplace's approximation to the posterior. It is log-concave, so Newton's method finds the mode."""
    from scipy.linalg import block_diag

    terms, dose = linear_terms(x)
    codes, sources = pd.factorize(source)
    own = np.eye(len(sources))[codes][:, :, None] * np.column_stack([np.ones(len(x)), dose])[:, None]
    # A lab that has measured Td across the boundary knows its curve better than the literature does.
    places = x["A oversize"].round(3)[~np.isnan(td)].groupby(source[~np.isnan(td)]).nunique()
    shaped = list(places.index[places >= len(_KNOTS)])
    curves = [terms[:, : len(_KNOTS)] * (source == name)[:, None] for name in shaped]
    design = np.hstack([terms, own.reshape(len(x), -1), *curves]) / _SCATTER
    mean, covariance = _prior()
    spreads = np.array([_OFFSET, _POTENCY] * len(sources) + [_SHAPE] * len(_KNOTS) * len(shaped))
    mean = np.r_[mean, np.zeros(len(spreads))]
    precision = block_diag(np.linalg.inv(covariance), np.diag(spreads**-2))
    # A transition that is reported for a collapsed sample is not the loss of its poling.
    measured = ~np.isnan(td) & ~((d33 < COLLAPSED) & (td > EDGE))
    side = np.where(measured | np.isnan(d33), 0, np.where(d33 < COLLAPSED, -1, 1))
    weights = mean
    for _ in range(50):
        z = side * (design @ weights - EDGE / _SCATTER)
        hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        slope = np.where(measured, td / _SCATTER - design @ weights, side * hazard)
        curvature = np.where(measured, 1, side**2 * hazard * (z + hazard))
        hessian = precision + design.T @ (curvature[:, None] * design)
        step = np.linalg.solve(hessian, design.T @ slope - precision @ (weights - mean))
        weights = weights + step
        if np.abs(step).max() < 1e-6:
            break
    return Cliff(list(sources), weights, np.linalg.inv(hessian), shaped)
