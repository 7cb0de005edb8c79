import numpy as np
import pandas as pd
import pytest

from deltaks.errors import InputError
from deltaks.screening import Filters, enumerate_candidates, screen, select, shipped
from deltaks.screening.learning import intervals

TARGETS = ["formation_energy", "e_above_hull", "band_gap"]


def rows(*formulas):
    return screen(formulas).set_index("formula")


def test_known_chemistry():
    result = rows("CsPbCl3", "CsPbBr3", "CsPbI3", "Cs2AgBiBr6", "Cs2AgBiI6", "SrTiO3", "MgTiO3", "MAPbI3")
    assert result.band_gap[:3].is_monotonic_decreasing
    assert result.band_gap["CsPbBr3"] == pytest.approx(
        2.01, abs=0.25
    )  # the perovskite, not the δ phase at 2.9
    assert result.formation_energy["SrTiO3"] == pytest.approx(-3.55, abs=0.05)
    assert result.e_above_hull["Cs2AgBiBr6"] < 0.015 < result.e_above_hull["Cs2AgBiI6"]
    assert [name for name, note in result.note.items() if "polymorph" in note][-2:] == ["CsPbI3", "MgTiO3"]
    assert result.experimental_gap["MAPbI3"] == pytest.approx(1.6, abs=0.05)
    assert result.perovskite_probability["MgTiO3"] < 0.1 < 0.3 < result.perovskite_probability["CsPbI3"]
    assert result.in_domain[:6].all()
    assert result.delta_covered["CsPbI3"] and not result.delta_covered["SrTiO3"]
    for name in TARGETS:
        assert result[name][:7].between(result[f"{name}_low"][:7], result[f"{name}_high"][:7]).all()


def test_spelling_changes_nothing():
    result = screen(["Cs2AgBiBr6", "Cs2BiAgBr6", "Br12Cs4Ag2Bi2"]).drop(columns="formula")
    assert len(result.drop_duplicates()) == 1


def test_no_number_without_data():
    result = rows("MAPbI3", "CsCmCl3", "LaTiO2N", "Cs2SnI6", "BaTiO3")
    assert result[TARGETS][:2].isna().all(axis=None) and not result.band_gap_in_domain[:3].any()
    assert "never saw MA" in result.note["MAPbI3"] and "never saw Cm" in result.note["CsCmCl3"]
    assert np.isnan(result.band_gap["Cs2SnI6"]) and result.formation_energy["Cs2SnI6"] < -0.8
    assert np.isnan(result.hybrid_gap["BaTiO3"])


def test_an_alloy_lies_between_its_ends():
    energy = rows("CsPbI3", "CsPbBr3", "CsPbI2Br").formation_energy
    assert energy.iloc[2] == pytest.approx((2 * energy.iloc[0] + energy.iloc[1]) / 3, abs=2e-4)


def test_bad_rows_and_own_columns_keep_their_place():
    table = pd.DataFrame(
        {"formula": ["BaTi03", None, "CsPbI3"], "band_gap": ["1,7", "", "007"]}, index=[5, 5, 1]
    )
    result = screen(table)
    assert list(result.index) == [5, 5, 1] and list(result.band_gap_input) == ["1,7", "", "007"]
    assert [bool(error) for error in result.error] == [True, True, False]
    assert result.band_gap.notna().tolist() == [False, False, True]
    assert screen([]).empty and screen(["?"]).error[0]


def test_site_columns():
    table = pd.DataFrame(
        {"A": ["cs", "MA", "Cs"], "B": ["Ag+", "Pb", ""], "B′": ["Bi", "", ""], "X": ["Br", "I0.5Br0.5", "I"]}
    )
    result = screen(table)
    assert list(result.formula) == ["Cs2AgBiBr6", "MAPb(I0.5Br0.5)3", ""] and "empty" in result.error[2]
    assert result.band_gap[0] == screen("Cs2AgBiBr6").band_gap[0]


def test_enumeration_is_neutral_and_has_no_twins():
    table = enumerate_candidates("Cs", "Ag+, Bi3+, Sn, Na", "Br O", families=["single", "double", "vacancy"])
    assert set(table.formula) == {"CsSnBr3", "Cs2SnBr6", "Cs2AgBiBr6", "Cs2BiNaBr6"}
    assert screen(table).charge_balanced.all()
    with pytest.raises(InputError, match="not an ion"):
        enumerate_candidates("Cz", "Pb", "I")


def test_filters_and_ranking():
    result = screen(["CsPbBr3", "bad", "Cs2AgBiI6", "Cs2AgBiBr6", "Cs2NaBiCl6"])
    filters = Filters(lead_free=True, max_hull=0.02, ranges={"band_gap": (1, 2.5)})
    assert select(result, filters).passes.tolist() == [False, False, False, True, False]
    assert select(result, sort="-band_gap").formula.tolist()[::4] == ["Cs2NaBiCl6", "bad"]
    assert select(result, Filters(lead_free=True), "band_gap=2", top=1).formula.tolist() == ["Cs2AgBiBr6"]
    assert Filters(electronegativity_window=True).passes(result).tolist() == [False] * 4 + [True]


def test_intervals_cover_easy_and_hard_rows_alike():
    random = np.random.default_rng(0)
    hard = random.random((6000, 1)) < 0.3
    errors = random.normal(size=6000) * np.where(hard[:, 0], 5, 1)
    width = intervals.half_width(intervals.calibrate(errors[:2000], 1.0 * hard[:2000]), 1.0 * hard)
    covered = pd.Series(np.abs(errors) <= width)[2000:].groupby(hard[2000:, 0]).mean()
    assert covered.between(0.87, 0.93).all()


def test_shipped_models_are_small():
    assert 0 < sum(path.stat().st_size for path in shipped.FOLDER.iterdir()) < 20e6
