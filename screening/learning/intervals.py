"""90% conformal intervals whose width follows signs of difficulty, such as an ensemble's spread."""

import numpy as np

from deltaks.conformal import COVERAGE, quantile


def half_width(weights: np.ndarray, difficulty: np.ndarray) -> np.ndarray:
    """For `difficulty` (row, sign) and the weights that `calibrate` gave."""
    return np.exp(weights[0] + difficulty @ weights[1:])


def calibrate(errors: np.ndarray, difficulty: np.ndarray) -> np.ndarray:
    """Weights for `half_width`, from the errors on rows that the model never saw.

    A log-linear quantile fit gives the shape. Each row is then scored against a shape fitted without it,
    and the conformal quantile of those scores sets the size.
    """
    errors = np.abs(errors) + 1e-12
    mean, spread = difficulty.mean(axis=0), difficulty.std(axis=0) + 1e-9
    x = np.column_stack([np.ones(len(errors)), (difficulty - mean) / spread])
    if len(errors) < 100:  # too few to learn a shape from
        weights, scores = np.zeros(x.shape[1]), errors
    else:
        fold = np.arange(len(errors)) % 10
        shapes = np.array([_shape(errors[fold != k], x[fold != k]) for k in range(10)])
        weights, scores = shapes.mean(axis=0), errors / np.exp((x * shapes[fold]).sum(axis=1))
    slopes = weights[1:] / spread
    return np.r_[weights[0] + np.log(quantile(scores)) - mean @ slopes, slopes]


def _shape(errors: np.ndarray, x: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize
    from scipy.special import expit

    # The floor keeps exact hits, such as a metal's zero gap, from dragging the logarithm down.
    y = np.log(errors + 0.02 * errors.mean())

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        excess, ridge = (y - x @ w) / 0.05, np.r_[0, w[1:]] * 3 / len(y)
        pinball = 0.05 * (np.logaddexp(0, excess) - (1 - COVERAGE) * excess)
        return pinball.mean() + ridge @ w / 2, ridge - (expit(excess) - 1 + COVERAGE) @ x / len(y)

    return minimize(loss, np.r_[y.mean(), np.zeros(x.shape[1] - 1)], jac=True, method="L-BFGS-B").x
