import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from ase.formula import Formula
from hypothesis import given
from hypothesis import strategies as st

from deltaks.errors import InputError
from deltaks.screening.chemistry.sites import assign
from deltaks.workflows.campaign.config import Config, read_config
from deltaks.workflows.campaign.outcomes import decomposition
from deltaks.workflows.campaign.phases import Phase, competing_phases, forms
from deltaks.workflows.campaign.pool import candidates, formula_of
from deltaks.workflows.campaign.ranking import most_promising, ranked, short_list
from deltaks.workflows.campaign.store import Entry

ELEMENTS = ["H", "C", "N", "Na", "K", "Rb", "Cs", "Ge", "Sn", "Pb", "Ag", "In", "Sb", "Bi", "Cl", "Br", "I"]
CLEAN = 'b_site = ["Sn", "Ge"]\n[aim]\nstable = true\nexperimental_gap = [1.1, 1.6]\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        f"# für Zinn\n\n{CLEAN}".encode("cp1252"),
        b'B-Site = "Sn; Ge"\n[AIM]\nStable = true\nexperimental-gap = "1.1:1.6"',
    ],
)
def test_a_config_as_people_save_it(tmp_path, data):
    (tmp_path / "c.toml").write_bytes(data)
    aim = {"decomposition_energy": (-math.inf, 0), "experimental_gap": (1.1, 1.6)}
    assert read_config(tmp_path / "c.toml") == Config(b_site=("Sn", "Ge"), aim=aim)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("budget = 3", "nothing to search"),
        (CLEAN + "budget = 3", "after the other keys"),
        (CLEAN + "bulk_modulus = [20, 40]", "divide GPa"),
        (CLEAN + 'decomposition_energy = ":20"', "divide meV"),
        (CLEAN + "hybrid_gap = [2, 1]", "must be a range"),
        (CLEAN + "hybrid_gap = [nan, 1]", "must be a range"),
        ('phases = "delta"\n' + CLEAN, "cannot hold delta"),
        ("batch = 0\n" + CLEAN, "whole number"),
        ("b_site: Sn", "not a TOML file"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_config(tmp_path / "c.toml")


def test_each_candidate_comes_once_or_with_its_reason():
    listed = "CsSnI3", "SnCsI3", "CH3NH3SnI3", "MAPbI3", "Cs2TiBr6", "CsBiI3", "water"
    reasons = candidates(Config(candidates=listed, lead_free=True), ELEMENTS).to_dict()
    assert "" not in (reasons.pop("water"), reasons.pop("CsBiI3"))
    assert reasons == {
        "CsSnI3": "",
        "MASnI3": "",
        "MAPbI3": "it holds lead",
        "Cs2TiBr6": "the Δ-model never saw Ti",
    }


def test_mixing_makes_equal_parts_of_neighbours():
    config = Config(b_site=("Sn2+", "Ge2+", "Ag+", "Bi3+", "Sb3+"), x_site=("Br", "I"), mix=("b", "x"))
    found = candidates(config, ELEMENTS)
    assert {"Cs2GeSnI6", "Cs2Sn2Br3I3", "Cs2AgBiBr3I3", "CsAg0.5Bi0.25Sb0.25I3"} <= set(found.index)
    assert (found == "").all()


@given(
    st.sampled_from(["Cs", "MA", "Cs0.5Rb0.5"]),
    st.sampled_from(["Sn", "Ge0.5Pb0.5", "Ag0.5Bi0.5", "In0.5Sb0.5", "Na0.5In0.5", "Sn0.5"]),
    st.sampled_from(["I3", "Br2Cl", "Br1.5I1.5"]),
)
def test_a_candidates_cell_has_its_composition_and_its_rivals_can_make_it(a, b, x):
    sites = assign([a + b + x])
    formula = formula_of(sites.describe(0))
    assert assign([formula]).keys() == sites.keys()
    atoms = forms(formula, (), False)[0].atoms()
    assert assign([atoms.get_chemical_formula()]).keys() == sites.keys()
    assert len(atoms) <= 24 or (x == "Br2Cl" and b != "Sn0.5")
    others = {
        p: Entry(0, p.formula.replace("MA", "(CH3NH3)"), {"energy": -1.0}, "")
        for p in competing_phases(formula, ())
    }
    own = Entry(0, atoms.get_chemical_formula(), {"energy": -1.02}, "")
    assert decomposition(own, others)[0] == pytest.approx(-0.02)


def test_each_rival_has_the_formula_of_its_name():
    phases = {p for f in ("Cs2AgBiI6", "RbPbBr3", "K2SnCl6") for p in competing_phases(f, ())}
    assert {"Cs3Bi2I9", "Rb4PbBr6", "RbPbBr3", "SnCl4", "AgI"} <= {phase.formula for phase in phases}
    for phase in phases:
        assert Counter(phase.atoms().symbols.formula.reduce()[0].count()) == Counter(
            Formula(phase.formula).count()
        )


def test_decomposition_takes_the_lowest_mixture():
    """2 Cs2AgBiI6 → Cs3Bi2I9 + CsI + 2 AgI, on top of large energies of the atoms."""
    zeros = {"Cs": -550.0, "Ag": -1000.0, "Bi": -150.0, "I": -310.0}

    def entry(formula, total):
        counts = Formula(formula).count()
        energy = (total + sum(n * zeros[symbol] for symbol, n in counts.items())) / sum(counts.values())
        return Entry(0, formula, {"energy": energy}, "")

    totals = {"CsI": 0.0, "AgI": 0.0, "BiI3": 0.0, "Cs3Bi2I9": -1.0}
    energy, products = decomposition(
        entry("Cs2AgBiI6", -0.4), {Phase(f, "x"): entry(f, e) for f, e in totals.items()}
    )
    assert energy == pytest.approx(0.01, abs=1e-8) and products == "CsI (x) + AgI (x) + Cs3Bi2I9 (x)"


def test_ranking_and_choice():
    aim = {"hybrid_gap": (1.0, 1.5)}
    mean = pd.DataFrame(
        {"hybrid_gap": [1.51, 1.2, 1.3, 2.0, np.nan], "decomposition_energy": [-0.1, 0.02, 0.01, 0, 0]}
    )
    assert ranked(mean, aim).index.tolist() == [2, 1, 0, 3, 4]
    spread = 0 * mean
    assert short_list(mean, spread, aim, 2).tolist() == [2, 1]
    spread.loc[3, "hybrid_gap"] = 0.3
    assert short_list(mean, spread, aim, 2).tolist() == [3, 2]


def test_a_batch_passes_over_a_twin_and_a_sure_loser():
    first, second = np.random.default_rng(0).normal(size=(2, 2000))
    drawn = np.column_stack([0 * first + 0.2, first, first + 0.01, second + 0.5])
    assert most_promising(drawn, np.array([0.0, np.nan]), 2) == [1, 3]
    assert sorted(most_promising(drawn, np.zeros(0), 9)) == [0, 1, 2, 3]


@pytest.mark.parametrize("phase", ["cubic", "tetragonal", "rhombohedral", "orthorhombic"])
def test_no_small_cell_sorts_its_halides_into_chains(phase):
    assert len(Phase("CsPbI2Br", phase).atoms()) >= 40
    assert len(Phase("CsPb(I0.5Br0.5)3", "rhombohedral").atoms()) == 10
    assert len(Phase("Cs2SnI4Br2", "cubic").atoms()) == 9
