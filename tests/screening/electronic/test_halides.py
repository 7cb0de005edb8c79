import numpy as np
import pytest

from deltaks.screening import screen
from deltaks.screening.chemistry.sites import assign
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.electronic import halides
from deltaks.screening.estimators import estimator


def test_the_table_is_large_and_varied():
    table = halides.computed()
    sites = assign(table.index)
    assert len(set(sites.keys())) == len(table) >= 300
    assert table.index.str.contains("Pb").mean() <= 0.5
    assert {"CsRbPb2I6", "Cs2PbSnI6", "Cs2Pb2Br3I3", "MAPbI3"} <= set(table.index)


def test_known_chemistry_in_the_table():
    table = halides.table()
    assert table.decomposition_energy["Cs2AgBiBr6"] < 0 < table.decomposition_energy["Cs2AgBiI6"]
    assert table.decomposition_energy["CsPbI3"] > 0 and table.decomposes_to["CsPbI3"] == "CsPbI3 (delta)"
    assert table.experimental_gap["MAPbI3"] == pytest.approx(1.6, abs=0.15)


def test_the_shipped_models_are_those_of_the_table():
    table = halides.table()
    predicted = screen(table.index).set_index("formula")
    for name, within in ("hybrid_gap", 0.06), ("hybrid_gap_soc", 0.06), ("decomposition_energy", 0.003):
        assert (predicted[name] - table[name]).abs().mean() < within


def test_an_alloy_outside_the_table_lies_between_its_ends():
    rows = screen(["CsPbI3", "CsPbI2.25Br0.75", "CsPbBr3"])
    assert rows.experimental_gap.is_monotonic_increasing and rows.hybrid_gap_soc.is_monotonic_increasing
    assert rows.hybrid_gap.is_monotonic_increasing
    assert (rows.hybrid_gap_soc < rows.hybrid_gap - 0.8).all()
    for name in halides.COLUMNS:
        assert (rows[f"{name}_low"] < rows[name]).all() and (rows[name] < rows[f"{name}_high"]).all()


def test_other_chemistry_gets_no_number():
    rows = screen(["CsPbF3", "CsCaI3", "SrTiO3", "Cs2TiBr6"])
    assert rows[["hybrid_gap", "decomposition_energy", "bulk_modulus"]].isna().all(axis=None)


def test_a_saved_process_predicts_as_the_fitted_one():

    values = halides.computed().hybrid_gap
    known, others = values[::8], assign(values.index[3::8])
    fitted = estimator("gaussian-process").fit(describe(assign(known.index), "halide"), known)
    model = halides.regressor(known)
    expected = np.maximum(fitted.predict(describe(others, "halide")), 0)
    assert model.evaluate(model.inputs(others)) == pytest.approx(expected, abs=2e-3)


def test_no_measured_gap_is_expected_far_below_the_spin_orbit_one():
    row = screen(["RbGeBr3"]).iloc[0]  # the data reports 1.49 eV
    assert row.experimental_gap > row.hybrid_gap_soc - 0.2
