import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaks.errors import InputError
from deltaks.screening import parse
from deltaks.screening.piezo import PiezoModel, explain, fit, predict, suggest
from deltaks.screening.piezo.samples import read_samples
from deltaks.screening.tables import read_table


@given(st.integers(1, 30))
def test_spellings_give_one_composition(percent):
    x = percent / 100
    written = [f"NBT-{percent}BT", "(1-x)BNT-xBT", f"{100 - percent}mol%BNT-{percent}mol%BT"]
    assert len(set(read_samples(pd.DataFrame({"formula": written, "x": x})).composition)) == 1


def test_shares_by_weight_are_of_the_whole():
    amounts = parse("50wt%BaTiO3/50%wt MgO")
    assert amounts["Mg"] / amounts["Ba"] == pytest.approx(233.19 / 40.304, rel=1e-3)


def test_units_are_converted():
    cells = {"formula": "BT", "Td (K)": "373.15", "Poling field (kV/cm)": "30-50", "Sintering": "1400 °C/2h"}
    values = read_samples(pd.DataFrame([cells])).values.iloc[0]
    assert list(values[["td", "poling_kV_mm", "sintering_C", "sintering_h"]]) == pytest.approx(
        [100, 4, 1400, 2]
    )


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


def test_a_row_of_units_below_the_header_is_followed(tmp_path):
    (path := tmp_path / "lab.csv").write_text("formula,Td,Poling field\n,(K),kV/cm\nBNT,453.15,40\n")
    values = read_samples(read_table(path)).values.iloc[-1]
    assert list(values[["td", "poling_kV_mm"]]) == pytest.approx([180, 4])


def test_a_labs_distortion_labels_are_learnt_and_predicted():
    x = np.linspace(0, 0.1, 24)
    labels = np.where(x < 0.05, "weak", "strong")
    table = pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": x, "d33": 80 + 900 * x, "distortion": labels})
    result = predict(["0.99BNT-0.01BT", "0.91BNT-0.09BT"], fit(table, folds=2).model)
    assert result.distortion_predicted.tolist() == ["weak", "strong"]
