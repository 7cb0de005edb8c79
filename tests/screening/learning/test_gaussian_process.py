import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from deltaks.screening.learning.gaussian_process import GaussianProcess
from deltaks.screening.learning.process import Prior, Process, fit_process


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(60, 3))
    y = np.sin(5 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.02, 60)
    return GaussianProcess().fit(x, y), x, y


@given(st.integers(0, 10**6))
def test_the_posterior_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    x, y, new, settings = (random.normal(size=size) for size in ((12, 2), 12, (4, 2), 6))
    shared, offset, trend, noise, *lengths = np.exp(settings)
    kernel = (shared + trend) * Matern(lengths, nu=1.5) + ConstantKernel(offset) + WhiteKernel(noise)
    reference = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True).fit(x, y)
    ours = Process(x, y, np.zeros(12), settings).predict(new, np.zeros(4))
    np.testing.assert_allclose(ours, reference.predict(new, return_std=True), atol=1e-6)


def test_the_settings_are_at_the_peak_of_scikit_learn_s_likelihood_times_the_prior(fitted):
    (_, x, y), prior = fitted, Prior({"shared": 0.5, "noise": 0.05}, np.ones(3), 2.5)
    reference = GaussianProcessRegressor(
        1 * Matern(np.ones(3), nu=2.5) + WhiteKernel(), optimizer=None, normalize_y=True
    )
    settings, order = fit_process(x, y, prior).settings, [0, 2, 3, 4, 1]
    slopes = reference.fit(x, y).log_marginal_likelihood(settings[order], eval_gradient=True)[1]
    assert np.abs(slopes - (settings - np.log([0.5, 0.05, 1, 1, 1]))[order]).max() < 0.3


def test_a_prediction_against_solving_by_hand(fitted):
    model, x, y = fitted
    variances, lengths = model.process_.variances, model.process_.lengths
    plane = variances["slope"] * (x - 0.5) @ (x - 0.5).T + 1
    covariance = variances["shared"] * Matern(lengths, nu=2.5)(x) + plane
    dual = np.linalg.solve(covariance + variances["noise"] * np.eye(60), y - y.mean())
    assert model.predict(x) == pytest.approx(covariance @ dual + y.mean(), abs=1e-5)


def test_it_ignores_an_idle_descriptor_and_doubts_what_is_far(fitted):
    model, x, _ = fitted
    assert model.process_.lengths[2] > 5 * model.process_.lengths[0]
    new = np.random.default_rng(1).uniform(size=(50, 3))
    assert np.abs(model.predict(new) - np.sin(5 * new[:, 0]) - new[:, 1]).mean() < 0.04
    near, far = model.predict([x[0], [2, 0.5, 0.5]], return_std=True)[1]
    assert far > 10 * near


def test_draws_have_the_posterior_s_mean_and_spread_and_twins_move_together():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 0.5, (30, 2))
    model, new = GaussianProcess().fit(x, np.sin(9 * x[:, 0])), np.array([[0.2, 0.2], [1, 1], [1, 0.99]])
    drawn, (mean, spread) = model.process_.draws(new, 20_000, rng), model.predict(new, return_std=True)
    assert np.allclose(drawn.std(0), spread, rtol=0.03) and (abs(drawn.mean(0) - mean) < 0.03 * spread).all()
    assert np.corrcoef(drawn.T)[1, 2] > 0.9
