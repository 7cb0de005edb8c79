import numpy as np
import pytest

from deltaks.screening import explain, fit, screen
from deltaks.screening.learning.shapley import pair_terms


@pytest.mark.parametrize(
    "target", ["formation_energy", "band_gap", "experimental_gap", "decomposition_energy"]
)
def test_values_add_up_to_what_screen_predicts(target):
    formulas = ["Cs2AgBiBr6", "BaTi03", "CsPbI2Br"]
    result = explain(formulas, target, most=50)
    np.testing.assert_allclose(result.prediction, screen(formulas)[target][[0, 2]], atol=2e-4)
    np.testing.assert_allclose(result.by_group().sum(axis=1) + result.base, result.prediction)
    assert result.skipped.formula.tolist() == ["BaTi03"]


def test_the_true_causes_get_the_credit(measured):
    model = fit(measured, "y", ["lasso"], "ong", ["heat"], compare=()).model
    size = explain(measured, model=model, most=30).by_group().abs().mean()
    assert size.sort_values().index.tolist() == ["A site", "overall", "B site", "X site"]


def test_only_a_product_interacts():
    x = np.random.default_rng(0).normal(size=(20, 3))
    terms = pair_terms(lambda v: v[:, 0] * v[:, 1] + v[:, 2] ** 2, x, x[:5], np.arange(3))
    assert terms[0, 1] > 0.1 and terms[2].max() < 1e-12
