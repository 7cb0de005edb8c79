from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaks.errors import InputError
from deltaks.screening.piezo import PiezoModel, explain, fit, predict, suggest


def test_what_the_data_cannot_support_is_said():
    result = predict(["0.94BNT-0.06BT", "PbZr0.52Ti0.48O3", "Bi4Ti3O12", "0.7BNT-0.3BT"])
    assert result.d33.notna().tolist() == [True, False, False, True]
    assert "Pb" in result.error[1] and result.in_domain.tolist() == [True, False, False, False]
    assert result.permittivity_basis[0] == "median"


def test_a_lab_moves_the_prediction_and_survives_saving(tmp_path):
    x = np.linspace(0, 0.05, 12)
    table = pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": x, "d33": 150 + 1000 * x})
    fit(table, folds=2).model.save(tmp_path / "model")
    assert predict("0.97BNT-0.03BT", PiezoModel.load(tmp_path / "model")).d33[0] == pytest.approx(180, abs=12)


def test_proposals_are_balanced_and_short_of_the_cliff():
    result = suggest("(Bi0.47-xLaxNa0.47)Ba0.06TiO3", {"x": (0, 0.05)}, 3, min_td=70)
    assert (result.proposals.td >= 70).all() and result.candidates.past_cliff.max() > 0.5
    with pytest.raises(InputError, match="charge-balanced"):
        suggest("Bi0.5Na0.5Ti1-xNbxO3", {"x": (0.01, 0.02)})


def test_shap_values_add_up():
    formulas = ["BNT", "0.94BNT-0.06BT"]
    np.testing.assert_allclose(explain(formulas).prediction, predict(formulas).d33, atol=0.06)


def test_a_labs_distortion_labels_are_learnt_and_predicted():
    x = np.linspace(0, 0.1, 24)
    labels = np.where(x < 0.05, "weak", "strong")
    table = pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": x, "d33": 80 + 900 * x, "distortion": labels})
    result = predict(["0.99BNT-0.01BT", "0.91BNT-0.09BT"], fit(table, folds=2).model)
    assert result.distortion_predicted.tolist() == ["weak", "strong"]


@pytest.mark.parametrize("formula", ["0.94BNT-0.06BT", "BCZT", "KNN"])
def test_a_classifier_that_loses_gives_the_commonest_class(formula):
    row = predict(formula).iloc[0]
    figures = PiezoModel.load().families[row.family].accuracies["phase"]
    assert figures["accuracy"] < figures["commonest_share"]
    assert (row.phase_basis, row.phase_predicted) == ("commonest", figures["commonest"])
    assert row.phase_probability == pytest.approx(figures["commonest_share"], abs=1e-3)


def test_a_measured_label_is_marked_as_measured():
    result = predict(pd.DataFrame({"formula": "NBT-6BT", "phase": ["monoclinic", ""], "MPB": ["yes", "no"]}))
    assert result.phase_basis.tolist() == ["measured", "commonest"] and result.phase_predicted[0] == "M"
    assert result.boundary_probability.tolist() == [1, 0]


def test_noise_is_not_passed_off_as_knowledge():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": np.linspace(0, 0.1, 40)})
    noise = table.assign(d33=random.normal(120, 20, 40), phase=random.choice(["R", "T"], 40, p=[0.7, 0.3]))
    model = fit(noise, alone=True, folds=4).model
    result = predict(table, model)
    assert set(result.d33_basis) == {"median"} and set(result.phase_basis) == {"commonest"}
    assert result.d33.tolist() == pytest.approx([noise.d33.median()] * 40, abs=0.06)
    assert not suggest("(1-x)BNT-xBT", {"x": (0, 0.1)}, model=model).ranked
    with pytest.raises(InputError, match="nothing to explain"):
        explain("NBT-5BT", model=model)


def test_a_labs_own_td_curve_outweighs_the_literatures():
    x = np.linspace(0.01, 0.12, 12)
    td = np.interp(x, [0, 0.06, 0.12], [190, 95, 180])  # the literature's keeps falling past 6%
    table = pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": x, "td": td})
    errors = [abs(predict(table[["formula", "x"]], m).td - td) for m in (fit(table, folds=3).model, None)]
    assert errors[0].mean() < 10 and errors[0].max() < 20 and errors[1].max() > 80


def test_adding_a_table_twice_counts_it_once():
    x = np.linspace(0.01, 0.05, 10)
    table = pd.DataFrame({"formula": "(1-x)KNN-xLN", "x": x, "d33": 100 + 2000 * x})
    once = fit(table, alone=True, folds=2).model
    assert len(fit(table, once, folds=2).model.families["KNN"].data) == 10


def test_a_model_of_the_first_release_gives_what_it_gave():
    model = Path(__file__).with_name("piezo-0.1.0.safetensors")
    result = predict(["0.97BNT-0.03BT", "BaTi0.95Sn0.05O3"], model)
    assert result[["d33", "d33_high"]].to_numpy().tolist() == [[107.2, 109.3], [340.0, 347.4]]
    assert result.loc[0, ["td", "td_low", "phase_probability"]].tolist() == [163.0, 152.2, 0.751]
    assert result.phase_basis[0] == "untested"


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 30)), min_size=1, max_size=4))
def test_a_row_is_predicted_alike_in_any_company(points):
    formulas = [
        f"(Bi0.5Na0.5){1 - x / 100:g}Ba{x / 100:g}Ti{1 - y / 1000:g}Hf{y / 1000:g}O3" for x, y in points
    ]
    result, alone = predict(["KNN", "PbTiO3", *formulas]).iloc[2:], predict(formulas[-1]).iloc[0]
    assert ((result.d33_low >= 0) & (result.d33_low <= result.d33) & (result.d33 <= result.d33_high)).all()
    assert result.past_cliff.between(0, 1).all()
    assert result[["d33", "td"]].iloc[-1].tolist() == pytest.approx([alone.d33, alone.td], abs=0.11)


def test_paraelectric_titanates_have_little_response():
    result = predict(["BT", "Ba0.5Sr0.5TiO3", "SrTiO3", "BaTi0.7Zr0.3O3"])
    assert result.d33[0] > 150 and (result.d33[1:] < 40).all()


def test_shap_values_add_up_through_the_law():
    formulas = ["BT", "BCZT"]
    result = explain(formulas, "permittivity")
    np.testing.assert_allclose(
        result.base + result.values.sum(axis=1), predict(formulas).permittivity, atol=0.1
    )
