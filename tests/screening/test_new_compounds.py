"""Compounds on which a screen is easily confident and wrong, against values from outside its tables."""

import numpy as np
import pytest

from deltaks.screening import Filters, screen, select
from deltaks.screening.chemistry.sites import assign
from deltaks.screening.energetics.members import decompose

COLUMNS = [
    "formation_energy",
    "e_above_hull",
    "band_gap",
    "hybrid_gap",
    "hybrid_gap_soc",
    "experimental_gap",
    "decomposition_energy",
    "bulk_modulus",
]
MIXED = "Cs0.05FA0.79MA0.16PbI2.49Br0.51"


def row(formula):
    return screen(formula).iloc[0]


def holds(result, column, value):
    return result[f"{column}_low"] <= value <= result[f"{column}_high"]


@pytest.mark.parametrize(("formula", "gap"), [("Ba3MgTa2O9", 3.27), ("Ba3MgSb2O9", 2.65)])
def test_ions_of_unlike_charge_make_an_insulator_as_in_the_materials_project(formula, gap):
    assert holds(row(formula), "band_gap", gap)


def test_a_relaxor_is_an_insulator():
    relaxor = row("Pb3MgNb2O9")
    assert relaxor.band_gap > 1.5 and relaxor.band_gap_low > 0


@pytest.mark.parametrize(
    "formula", ["Ba3MgTa2O9", "Sr3ZnNb2O9", "La0.5Sr0.5Ga0.5Ti0.5O3", "Na0.5Bi0.5TiO3", "LaTiO2N", "CsPbI2Br"]
)
def test_the_shares_of_the_parts_make_one_compound(formula):
    members = decompose(assign([formula]), True)
    assert members.mix(np.ones((len(members.species), 1)), 1).item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("formula", "measured"),
    [
        ("CsSnCl3", 2.8), ("MAGeI3", 1.9), ("Cs2AgInCl6", 3.3), ("Cs2AgBiCl6", 2.77), ("MAPbI3", 1.58),
        ("FAPbI3", 1.5), ("CsPbBr3", 2.32), ("CsPbCl3", 3.0), ("SrTiO3", 3.25), ("BaZrS3", 1.85),
    ],
)  # fmt: skip
def test_well_known_gaps_lie_in_their_intervals(formula, measured):
    assert holds(row(formula), "experimental_gap", measured)


def test_one_report_makes_no_narrow_interval():
    single, many = row("MAGeI3"), row("MAPbI3")
    assert single.experimental_gap_reports < 10 < 1000 < many.experimental_gap_reports
    assert single.experimental_gap_high - single.experimental_gap_low > 0.4
    assert row("Cs2KSbI6").experimental_gap_reports == 0


def test_no_stability_is_claimed_against_the_hull():
    result = row("Cs2InSbCl6")
    assert result.decomposition_energy > 0.03 and not result.decomposition_energy_in_domain
    assert "oxidised" in result.decomposition_energy_note


def test_the_domain_filter_keeps_what_some_column_knows():
    result = screen(["MAPbI3", "FAPbI3", MIXED, "CsCmCl3"])
    assert result.experimental_gap_in_domain.tolist() == [True, True, True, False]
    assert select(result, Filters(in_domain=True)).passes.tolist() == [True, True, True, False]
    assert not select(result, Filters(in_domain=True, ranges={"band_gap": (0, 9)})).passes.any()


def test_every_empty_or_doubted_cell_has_a_reason():
    result = screen(
        ["MAPbI3", "CsCmCl3", "Cs2SnI6", "BaTiO3", "LaNiO3", "LaTiO2N", "CsTiI3", "bad", MIXED, "K2CuCrF6"]
    )
    for name in COLUMNS:
        assert ((result[f"{name}_note"] == "") == result[f"{name}_in_domain"]).all()
        assert not result[f"{name}_in_domain"][result[name].isna()].any()
