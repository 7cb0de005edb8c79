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


def test_every_empty_or_doubtful_quantity_has_its_reason():
    formulas = ["BNT-15BT", "0.7BNT-0.3BT", "BCZT", "KNN-4BNZ", "0.7BF-0.3BT", "KNN + 1 mol% ZnO"]
    cells = {name: name for name in ("d33", "td", "tc", "permittivity", "past_cliff")}
    cells |= {"boundary": "boundary_probability", "phase": "phase_probability"}
    for _, row in predict(formulas).iterrows():
        named = {name for part in row.note.split("; ") for name in part.partition(": ")[0].split(", ")}
        for name, cell in cells.items():
            assert row[f"{name}_in_domain"] == (name not in named)
            assert name in named or not np.isnan(row[cell])


def test_d33_of_bnt_bt_peaks_at_the_boundary_and_falls_past_it():
    result = predict(pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": np.arange(21) / 100}))
    peak = result.d33.idxmax()
    assert peak in (6, 7) and result.d33[:peak].is_monotonic_increasing
    assert result.d33[peak:].is_monotonic_decreasing and result.d33[15] < 0.85 * result.d33[peak]
    assert result.td.idxmin() in (6, 7)


def test_curie_points_fall_with_substitution():
    result = predict(["Ba0.75Sr0.25TiO3", "Ba0.45Sr0.55TiO3", "KNN-1BNZ", "KNN-4.5BNZ"])
    # Strontium lowers the 120 °C of BaTiO3 by about 3 K per mol%.
    assert result.tc[:2].tolist() == pytest.approx([45, -45], abs=10) and result.tc[2] > result.tc[3] + 30
    assert ((result.tc_low < result.tc) & (result.tc < result.tc_high)).all()
    assert result.note.str.contains("not measurements").tolist() == [False, False, True, True]


def test_a_new_dopant_gets_a_number_only_where_held_out_elements_did():
    formulas = ["0.99KNN-0.01BiScO3", "0.99KNN-0.01BiInO3", "0.9KNN-0.1BiInO3", "K0.48Cs0.02Na0.5NbO3"]
    known, new, much, unlike, titanate = predict([*formulas, "BaTi0.99Ge0.01O3"]).itertuples()
    assert (new.d33_basis, new.tc_basis, new.in_domain) == ("extrapolated", "extrapolated", False)
    assert new.d33 == pytest.approx(known.d33, rel=0.2) and "size and charge" in new.note
    assert new.tc_high - new.tc_low > known.tc_high - known.tc_low
    assert np.isnan([much.d33, unlike.d33, titanate.d33]).all()
    assert "at most 6 mol%" in much.error and "no ion of such size" in unlike.error
    assert "failed its test" in titanate.error


def test_a_labs_curie_points_are_learnt_and_its_other_columns_named():
    x = np.linspace(0.01, 0.06, 12)
    table = pd.DataFrame({"formula": "(1-x)KNN-xLS", "x": x, "Curie temperature (K)": 690 - 1000 * x})
    result = fit(table.assign(kp=0.4, d33=[150] + [None] * 11, colour="grey"), alone=True, folds=3)
    assert predict("KNN-3.5LS", result.model).tc[0] == pytest.approx(690 - 35 - 273.15, abs=3)
    assert set(result.unused) == {"kp", "d33"} and "needs 9 values" in result.unused["d33"]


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
def test_a_classifier_that_loses_predicts_no_phase(formula):
    row = predict(formula).iloc[0]
    figures = PiezoModel.load().families[row.family].accuracies["phase"]
    assert figures["accuracy"] < figures["commonest_share"]
    assert row.phase_predicted == "" and np.isnan(row.phase_probability) and not row.phase_in_domain
    assert f"phase: no {row.family} classifier beat the commonest class" in row.note


def test_a_measured_label_is_marked_as_measured():
    result = predict(pd.DataFrame({"formula": "NBT-6BT", "phase": ["monoclinic", ""], "MPB": ["yes", "no"]}))
    assert result.phase_basis.tolist() == ["measured", ""] and result.phase_predicted[0] == "M"
    assert result.boundary_probability.tolist() == [1, 0]


def test_noise_is_not_passed_off_as_knowledge():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": np.linspace(0, 0.1, 40)})
    noise = table.assign(d33=random.normal(120, 20, 40), phase=random.choice(["R", "T"], 40, p=[0.7, 0.3]))
    model = fit(noise, alone=True, folds=4).model
    result = predict(table, model)
    assert set(result.d33_basis) == {"median"} and set(result.phase_predicted) == {""}
    assert result.d33.tolist() == pytest.approx([noise.d33.median()] * 40, abs=0.06)
    assert not suggest("(1-x)BNT-xBT", {"x": (0, 0.1)}, model=model).ranked
    with pytest.raises(InputError, match="nothing to explain"):
        explain("NBT-5BT", model=model)


def test_a_labs_own_td_curve_outweighs_the_literatures():
    x = np.linspace(0.01, 0.12, 12)
    td = np.interp(x, [0, 0.06, 0.12], [190, 95, 70])  # the shipped model's rises again past 6%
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
    assert result.tc.isna().all() and "tc" in result.note[0]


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


@pytest.mark.parametrize(
    ("formulas", "target"), [(["BT", "BCZT"], "permittivity"), (["0.99KNN-0.01BiInO3"], "tc")]
)
def test_shap_values_add_up_through_the_law(formulas, target):
    result = explain(formulas, target)
    np.testing.assert_allclose(result.base + result.values.sum(axis=1), predict(formulas)[target], atol=0.1)
