import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaks.errors import InputError
from deltaks.screening import parse
from deltaks.screening.piezo.bounds import expand, levels
from deltaks.screening.piezo.columns import unused_properties
from deltaks.screening.piezo.composition import is_balanced, parse_ceramic
from deltaks.screening.piezo.samples import read_samples
from deltaks.screening.tables.reading import read_table


def read(**columns):
    return read_samples(pd.DataFrame([{"formula": "BNT", **columns}]))


@given(st.integers(1, 30))
def test_spellings_give_one_composition(percent):
    x = percent / 100
    written = [f"NBT-{percent}BT", "(1-x)BNT-xBT", f"{100 - percent}mol%BNT-{percent}mol%BT"]
    assert len(set(read_samples(pd.DataFrame({"formula": written, "x": x})).composition)) == 1


@pytest.mark.parametrize(
    ("short", "written_out"),
    [
        ("KNN-5LS", "K0.475Na0.475Li0.05Nb0.95Sb0.05O3"),
        ("0.96KNN–0.04BNZ", "K0.48Na0.5Bi0.02Nb0.96Zr0.04O3"),
        ("0.9KNN-0.06LN-0.04LT", "K0.45Na0.45Li0.1Nb0.96Ta0.04O3"),
        ("KNN-2CH", "K0.49Na0.49Ca0.02Nb0.98Hf0.02O3"),
        ("BNBT6", "Bi0.47Na0.47Ba0.06TiO3"),
        ("0.9BNKT20-0.1ST", "Bi0.45Na0.36K0.09Sr0.1TiO3"),
    ],
)
def test_abbreviations_are_spelled_out(short, written_out):
    assert parse_ceramic(short) == pytest.approx(parse(written_out))


def test_columns_that_look_like_targets_are_told_from_the_rest():
    unused = ["kp", "Qm", "d33* (pm/V)", "T_O-T (°C)", "tan δ", "Tc (1 kHz)"]
    table = pd.DataFrame(columns=["formula", "sample", "Pr", "d33", "Tc (°C)", "sintering_C", *unused])
    assert unused_properties(table) == unused


def test_shares_by_weight_are_of_the_whole():
    amounts = parse("50wt%BaTiO3/50%wt MgO")
    assert amounts["Mg"] / amounts["Ba"] == pytest.approx(233.19 / 40.304, rel=1e-3)


def test_units_are_converted():
    cells = {"formula": "BT", "Td (K)": "373.15", "Poling field (kV/cm)": "30-50", "Sintering": "1400 °C/2h"}
    values = read_samples(pd.DataFrame([cells])).values.iloc[0]
    assert list(values[["td", "poling_kV_mm", "sintering_C", "sintering_h"]]) == pytest.approx(
        [100, 4, 1400, 2]
    )


def test_a_row_of_units_below_the_header_is_followed(tmp_path):
    (path := tmp_path / "lab.csv").write_text("formula,Td,Poling field\n,(K),kV/cm\nBNT,453.15,40\n")
    values = read_samples(read_table(path)).values.iloc[-1]
    assert list(values[["td", "poling_kV_mm"]]) == pytest.approx([180, 4])


@given(st.floats(900, 1500), st.floats(1, 8), st.sampled_from([str.upper, str.lower, str.title]))
def test_any_unit_gives_the_same_conditions(heat, field, case):
    for cells in (
        {"sintering temperature (K)": heat + 273.15, "poling field (kV/cm)": 10 * field},
        {"sintering temp [°F]": 1.8 * heat + 32, "poling_field_V/mm": 1000 * field},
        {"sintering": f"{heat + 273.15:.5f} K", "poling field": f"{field:.6f} kV/mm".replace(".", ",")},
    ):
        values = read(**{case(header): cell for header, cell in cells.items()}).values.iloc[0]
        assert [values.sintering_C, values.poling_kV_mm] == pytest.approx([heat, field], rel=1e-5)


@given(st.text("BNTKaiO0.5()-+x%wtmol ", max_size=20))
def test_any_text_is_a_composition_or_has_a_cause(text):
    samples = read(formula=text)
    on_b = samples.sites.filter(regex="^B ").to_numpy().sum()
    assert samples.text("error")[0] or on_b == pytest.approx(1)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("0.9BNKT-0.1BT", "'BNKT' has several meanings"),
        ("KNN-1BS", "BiScO3 or BaSnO3"),
        ("PZT", "'PZT' is no known"),
        ("CsPbI3", "not an oxide"),
    ],
)
def test_a_refusal_names_its_cause(formula, cause):
    assert cause in read(formula=formula).text("error")[0]


@pytest.mark.parametrize(
    ("header", "cell", "cause"),
    [
        ("permittivity", "1.250", "thousands"),
        ("sintering_C", "2400", "range"),
        ("d33", ">90", "cannot be read"),
    ],
)
def test_a_doubtful_cell_gives_no_value(header, cell, cause):
    samples = read(**{header: cell})
    assert np.isnan(samples.values[header][0]) and cause in samples.text("fault")[0]


@pytest.mark.parametrize("pair", [("Lab A", "lab\xa0a "), ("https://doi.org/10.1/X", "10.1/x"), (12, 12.0)])
def test_spellings_give_one_source(pair):
    assert len({read(reference=name).text("source")[0] for name in pair}) == 1


@given(st.integers(1, 20))
def test_a_donor_is_balanced_only_by_an_acceptor_or_a_vacancy(percent):
    x = {"x": percent / 100}
    assert not is_balanced(parse("BaTi1-xNbxO3", x))
    assert is_balanced(parse("BaTi1-x(Fe0.5Nb0.5)xO3", x))
    assert is_balanced(parse(f"Ba{1 - percent / 200:g}Ti1-xNbxO3", x))


@given(st.floats(0, 1000), st.floats(1e-3, 500))
def test_levels_stay_within_the_bounds(low, width):
    values = levels("x", (low, low + width))
    assert 20 <= len(values) <= 101 and low - 1e-9 <= values[0] and values[-1] <= low + width * (1 + 1e-6)


def test_a_range_that_changes_nothing_is_refused():
    with pytest.raises(InputError, match="no formula depends"):
        expand(pd.DataFrame({"formula": ["Ba1-xDyxTiO3"]}), {"x": (0, 0.1), "y": (0, 0.1)})


def test_the_published_tables_are_read(root):
    folder = root.parent / "shared" / "data" / "piezo"
    if not folder.is_dir():
        pytest.skip("the published tables are not here")
    refused = {"leadfree_d33.csv": 1, "batio3_d33.csv": 0, "batio3_strain.csv": 0, "BST_dataset.xlsx": 6}
    refused["knn_d33_tc.csv"] = 3  # that give no proportions
    for name, count in refused.items():
        samples = read_samples(read_table(folder / name))
        assert (samples.text("error") != "").sum() == count
