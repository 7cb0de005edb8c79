"""Each numerical part against something independent."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaks.screening.learning.bayesian import NOMINAL, calibration, fit_bayesian
from deltaks.screening.piezo import landau
from deltaks.screening.piezo.acquisition import spread_out
from deltaks.screening.piezo.descriptors import describe
from deltaks.screening.piezo.response import PROCESS, Distribution
from deltaks.screening.piezo.samples import read_samples
from deltaks.screening.piezo.validation import cross_validate

seeds = st.integers(0, 10**6)


def descriptors(*formulas):
    return describe(read_samples(pd.DataFrame({"formula": formulas})))


def test_descriptors_by_hand():
    x = descriptors("BaTiO3", "Ba0.5Sr0.5TiO3")
    assert x["tolerance factor"][0] == pytest.approx((1.61 + 1.4) / (2**0.5 * (0.605 + 1.4)))
    assert x["A radius variance"][1] == pytest.approx(np.var([1.61, 1.44]))
    assert x["A entropy"].tolist() == pytest.approx([0, np.log(2)])


def test_the_response_peaks_where_a_transition_meets_room_temperature():
    strontium = np.arange(0, 0.6, 0.01).round(2)
    x = descriptors(*(f"Ba{1 - s:g}Sr{s:g}TiO3" for s in strontium))
    assert strontium[landau.expected("permittivity", x).argmax()] == pytest.approx(0.3, abs=0.03)
    pure, boundary, cubic = landau.expected("d33", descriptors("BT", "BCZT", "SrTiO3"))
    assert pure == pytest.approx(190, rel=0.15) and boundary > 1.5 * pure and cubic < 1


@given(st.floats(0, 1), st.floats(0.05, 0.95))
def test_quantiles_across_the_cliff_match_draws(past, level):
    random = np.random.default_rng(0)
    draws = np.where(
        random.random(20_000) < past, random.uniform(0, 50**0.5, 20_000), random.normal(12, 1, 20_000)
    )
    quantile = Distribution(np.array([12.0]), np.ones(1), np.array([past])).quantile(level)
    assert np.mean(draws <= quantile) == pytest.approx(level, abs=0.015)


@given(seeds, st.integers(1, 12))
def test_proposals_are_distinct_and_start_with_the_best(seed, count):
    random = np.random.default_rng(seed)
    worth, places = random.random(16), np.tile(random.random((8, 2)), (2, 1))
    chosen = spread_out(worth, places, count)
    assert chosen[0] == worth.argmax() and len({row % 8 for row in chosen}) == len(chosen) == min(count, 8)


def test_gaussian_errors_are_calibrated():
    errors = np.random.default_rng(0).normal(0, 5, 5000)
    figures = calibration(errors, np.full(5000, 3.0), np.arange(5000) % 5)
    assert figures["data_sd"] == pytest.approx(4, rel=0.05)
    assert [figures[f"within_{k}_sd"] for k in (1, 2, 3)] == pytest.approx(NOMINAL, abs=0.02)


def test_the_network_is_less_sure_away_from_its_data():
    z = np.linspace(0, 1, 60)[:, None]
    mean, sd = fit_bayesian(z, 100 + 50 * z[:, 0]).predict(np.array([[0.5], [5.0]]))
    assert mean[0] == pytest.approx(125, abs=4) and sd[1] > 3 * sd[0]


def test_nothing_measured_on_a_held_out_paper_reaches_its_prediction():
    x, folds = np.linspace(0, 0.1, 24), np.arange(24) % 2
    table = pd.DataFrame(
        {"formula": "(1-x)BNT-xBT", "x": x, "doi": folds, "d33": 80 + 900 * x, "td": 190 - 900 * x}
    )
    table["phase"] = np.where(x < 0.05, "R", "T")
    altered = table.copy()
    altered.loc[folds == 0, ["d33", "td", "phase"]] = 10, 20, "C"
    first, second = (cross_validate(read_samples(t), folds, ["d33"], [PROCESS]) for t in (table, altered))
    np.testing.assert_allclose(*(held.values("d33", PROCESS)[folds == 0] for held in (first, second)))
