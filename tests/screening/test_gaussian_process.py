import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process.kernels import Matern

from deltaks.screening.gaussian_process import GaussianProcess


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(60, 3))
    y = np.sin(5 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.02, 60)
    return GaussianProcess().fit(x, y), x, y


def test_the_gradient_against_finite_differences(fitted):
    (_, x, y), logs, model = fitted, np.array([0.3, -0.5, -1, 0.2, -2, -4]), GaussianProcess()
    numerical = approx_fprime(logs, lambda at: model._loss(at, 0 * logs, x, y)[0], 1e-6)
    assert model._loss(logs, 0 * logs, x, y)[1] == pytest.approx(numerical, abs=1e-3)


def test_leaving_one_out_against_solving_without_it(fitted):
    model, x, y = fitted
    covariance = (
        model.size_ * Matern(1 / model.scales_, nu=2.5)(x) + model.trend_ * (x - 0.5) @ (x - 0.5).T + 1
    )
    dual = np.linalg.solve(covariance[1:, 1:] + (model.noise_ + 1e-6) * np.eye(59), y[1:] - y.mean())
    assert model.left_out_[0] == pytest.approx(covariance[0, 1:] @ dual + y.mean(), abs=1e-5)


def test_it_ignores_an_idle_descriptor_and_doubts_what_is_far(fitted):
    model, x, y = fitted
    assert model.scales_[2] < model.scales_[0] / 5 and np.abs(model.left_out_ - y).mean() < 0.04
    near, far = model.posterior([x[0], [2, 0.5, 0.5]])[1]
    assert far > 10 * near


def test_draws_have_the_posterior_s_mean_and_spread_and_twins_move_together():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 0.5, (30, 2))
    model, new = GaussianProcess().fit(x, np.sin(9 * x[:, 0])), np.array([[0.2, 0.2], [1, 1], [1, 0.99]])
    drawn, (mean, spread) = model.draws(new, 20_000, rng), model.posterior(new)
    assert np.allclose(drawn.std(0), spread, rtol=0.03) and (abs(drawn.mean(0) - mean) < 0.03 * spread).all()
    assert np.corrcoef(drawn.T)[1, 2] > 0.9
