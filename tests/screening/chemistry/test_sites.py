import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaks.screening import assign, describe
from deltaks.screening.descriptor_sets import SETS
from deltaks.screening.energetics.members import decompose
from deltaks.screening.species import SYMBOLS
from deltaks.screening.tolerance import site_factors


def layout(formula):
    ions = assign([formula]).describe(0)
    return " | ".join(" ".join(f"{s}{q:+.0f}" for s, (_, q) in site.items()) for site in ions.values())


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("TiPbO3", "Pb+2 | Ti+4 | O-2"),
        ("Cs4Pb4I12", "Cs+1 | Pb+2 | I-1"),
        ("Br6Cs2AgBi", "Cs+1 | Ag+1 Bi+3 | Br-1"),
        ("MgPb2WO6", "Pb+2 | Mg+2 W+6 | O-2"),
        ("La2NiMnO6", "La+3 | Ni+2 Mn+4 | O-2"),
        ("K2RbScCl6", "K+1 | Rb+1 Sc+3 | Cl-1"),
        ("KPr(SnO3)2", "K+1 Pr+3 | Sn+4 | O-2"),
        ("Ba2NaIO6", "Ba+2 | Na+1 I+7 | O-2"),
        ("Cs2SnI6", "Cs+1 | vacancy+0 Sn+4 | I-1"),
        ("Cs2TeCl6", "Cs+1 | vacancy+0 Te+4 | Cl-1"),
        ("MAPb(I0.5Br0.5)3", "MA+1 | Pb+2 | Br-1 I-1"),
        ("0.7BF-0.3BT", "Ba+2 Bi+3 | Fe+3 Ti+4 | O-2"),
        ("(K0.5Na0.5)0.98Li0.02NbO3", "Li+1 Na+1 K+1 | Nb+5 | O-2"),
        ("Cs2AgBi0.5Sb0.5Br6", "Cs+1 | Ag+1 Sb+3 Bi+3 | Br-1"),
    ],
)
def test_sites_and_charges(formula, expected):
    assert layout(formula) == expected


@pytest.mark.parametrize(
    "formula", ["NaCl", "NaN", "Cs3Bi2I9", "Cs4PbBr6", "Fe2O3", "LaCoSi3", "Cs2PbI4", "O3"]
)
def test_other_stoichiometries_are_refused(formula):
    sites = assign([formula, "CsPbI3"])
    assert sites.error[0] and list(sites.valid) == [False, True]


def test_published_factors():
    factors = site_factors(assign(["CsPbI3", "La2FeNiO6", "Cs2SnI6"]))
    assert factors["tau"][:2] == pytest.approx([4.30, 1.636], abs=0.005)
    assert factors["tolerance_factor"][:2] == pytest.approx([0.851, 0.965], abs=0.001)
    assert factors["octahedral_factor"][0] == pytest.approx(1.19 / 2.2)
    assert np.isnan(factors["tau"][2])


def test_descriptor_sets_have_the_papers_sizes():
    sites = assign(["Cs2AgBiBr6"])
    assert [describe(sites, name).shape[1] for name in ("site", "magpie")] == [50, 132]
    assert describe(sites, "site").loc[0, ["B1 electronegativity", "B2 atomic number"]].tolist() == [1.93, 83]


@given(st.permutations([("Cs", 2), ("Ag", 0.4), ("Na", 0.6), ("In", 1), ("Cl", 6)]), st.integers(1, 5))
def test_order_and_multiple_change_no_descriptor(parts, multiple):
    sites = assign(["Cs2Ag0.4Na0.6InCl6", "".join(f"{symbol}{n * multiple:g}" for symbol, n in parts)])
    for name in SETS:
        np.testing.assert_allclose(*describe(sites, name).to_numpy(), atol=1e-9)


def test_end_members_stay_neutral():
    members = decompose(assign(["0.94BNT-0.06BT"]))
    names = ["".join(SYMBOLS[i] for i in row) for row in members.species[members.member]]
    assert dict(zip(names, members.weight, strict=True)) == pytest.approx(
        {"NaBiTiTiO": 0.94, "BaBaTiTiO": 0.06}
    )


@given(*[st.floats(0.01, 0.99)] * 3)
def test_end_members_add_up_to_the_alloy(a, b, x):
    amounts = {
        "Cs": 2 * a,
        "Rb": 2 - 2 * a,
        "Pb": 2 * b,
        "Ag": 1 - b,
        "Bi": 1 - b,
        "Br": 6 * x,
        "Cl": 6 - 6 * x,
    }
    members = decompose(assign([amounts]))
    total = np.zeros(len(SYMBOLS))
    np.add.at(total, members.species[members.member], members.weight[:, None] * [1, 1, 1, 1, 6])
    assert {SYMBOLS[i]: total[i] for i in np.flatnonzero(total > 1e-6)} == pytest.approx(amounts, abs=1e-6)


def test_an_alloy_of_like_ions_is_the_product_of_its_sites():
    members = decompose(assign(["CsPbI3", "Cs0.3Rb0.7PbI2Br"]))
    found = {
        " ".join(SYMBOLS[ion] for ion in members.species[member, ::2]): weight
        for member, weight, row in zip(members.member, members.weight, members.row, strict=True)
        if row
    }
    assert found == pytest.approx({"Cs Pb I": 0.2, "Cs Pb Br": 0.1, "Rb Pb I": 1.4 / 3, "Rb Pb Br": 0.7 / 3})
