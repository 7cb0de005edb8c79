import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltaks.errors import InputError
from deltaks.screening import parse
from deltaks.screening.species import MASS

MAPI = {"MA": 1, "Pb": 1, "I": 3}
DOUBLE = {"Cs": 2, "Ag": 1, "Bi": 1, "Br": 6}
BNT_BT = {"Bi": 0.47, "Na": 0.47, "Ba": 0.06, "Ti": 1, "O": 3}
BT = {"Ba": 1, "Ti": 1, "O": 3}
CUO = 0.003 * (MASS["Ba"] + MASS["Ti"] + 3 * MASS["O"]) / (MASS["Cu"] + MASS["O"])
READINGS = [
    (["MAPbI3", "CH3NH3PbI3", "(CH3NH3)PbI3", "CH6I3NPb", "MAPI"], MAPI),
    (["FAPbI3", "HC(NH2)2PbI3", "[CH(NH2)2]PbI3", "α-FAPbI3"], {"FA": 1, "Pb": 1, "I": 3}),
    (["CH(NH2)2SnI3"], {"FA": 1, "Sn": 1, "I": 3}),
    (["NH4PbI3", "(NH4)PbI3"], {"NH4": 1, "Pb": 1, "I": 3}),
    (
        ["Cs0.05FA0.79MA0.16Pb(I0.83Br0.17)3"],
        {"Cs": 0.05, "FA": 0.79, "MA": 0.16, "Pb": 1, "I": 2.49, "Br": 0.51},
    ),
    (
        ["Cs₂AgBiBr₆", "Cs_{2}AgBiBr_{6}", "Cs2 Ag Bi Br6", "Cs2\xa0AgBiBr6", "Cs$_2$AgBiBr<sub>6</sub>"],
        DOUBLE,
    ),
    (
        ["Bi1/2Na1/2TiO3", "Bi½Na½TiO3", "BNT", "nbt", "Bi0,5Na0,5TiO3"],
        {"Bi": 0.5, "Na": 0.5, "Ti": 1, "O": 3},
    ),
    (["[Bi0.5(Na0.8K0.2)0.5]TiO3"], {"Bi": 0.5, "Na": 0.4, "K": 0.1, "Ti": 1, "O": 3}),
    (["KNN"], {"K": 0.5, "Na": 0.5, "Nb": 1, "O": 3}),
    (["BaTiO3-δ", "BaTiO3−δ", "BT"], BT),
    (["0.94Bi0.5Na0.5TiO3-0.06BaTiO3", "0.94BNT–0.06BT", "NBT-6BT", "94BNT − 6BT", "BNT-0.06BT"], BNT_BT),
    (["0.94(BNT)-0.06(BT)", "0.94BNT+0.06BT", "BNT-6%BT", "0.5(0.88BNT-0.12BT)-0.5BNT"], BNT_BT),
    (["(FAPbI3)0.85(MAPbBr3)0.15"], {"FA": 0.85, "MA": 0.15, "Pb": 1, "I": 2.55, "Br": 0.45}),
    (["BaTiO3 + 0.5 mol% MnO2", "BaTiO3-0.005MnO2"], BT | {"Mn": 0.005, "O": 3.01}),
    (["BaTiO3 + 0.3 wt% CuO"], BT | {"Cu": CUO, "O": 3 + CUO}),
    (["NaN"], {"Na": 1, "N": 1}),
    (["KVO3", "kvo3"], {"K": 1, "V": 1, "O": 3}),
    (["DyFeO3"], {"Dy": 1, "Fe": 1, "O": 3}),
    (["cazro3", "CAZRO3", "CaZro3"], {"Ca": 1, "Zr": 1, "O": 3}),
]


@pytest.mark.parametrize(("text", "amounts"), [(text, a) for texts, a in READINGS for text in texts])
def test_formulas_as_people_write_them(text, amounts):
    assert parse(text) == pytest.approx(amounts)


@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("(1-x)BNT-xBT", BNT_BT),
        ("(1−x)Bi0.5Na0.5TiO3–xBaTiO3", BNT_BT),
        ("(Bi0.5Na0.5)1-xBaxTiO3", BNT_BT),
        ("Bi0.5-x/2Na0.5-x/2BaxTiO3", BNT_BT),
        ("MAPbI3-xClx", MAPI | {"I": 2.94, "Cl": 0.06}),
        ("MAPb(I1-xClx)3", MAPI | {"I": 2.82, "Cl": 0.18}),
        ("BaTiO3 + x mol% Mn", BT | {"Mn": 0.0006}),
    ],
)
def test_series(text, amounts):
    assert parse(text, {"x": 0.06}) == pytest.approx(amounts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("BaTi03", "zero"),
        ("cspbi3", "more than one reading"),
        ("CSPBI3", "more than one reading"),
        ("(1-x)BNT-xBT", "no value of x"),
        ("", "empty"),
        ("BNT-BT", "no proportions"),
        ("(K,Na)NbO3", "no proportions"),
        ("0.9BNT-0.3BT", "add up to 1.2"),
        ("Cs(PbI3", "never closed"),
        ("PEA2PbI4", "layered"),
        ("δ-CsPbI3", "not a perovskite"),
        ("XyzO3", "cannot read|no value"),
        ("CsPbI" + "9" * 350, "digits"),
        ("Cs" * 500, "at most"),
    ],
)
def test_refusals_name_their_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


@given(
    st.lists(
        st.sampled_from([*"()-+./0123xy%δ ", "Cs", "Pb", "I", "MA", "BT", "wt", "H", "N", "C"]), max_size=12
    )
)
def test_any_text_gives_positive_amounts_or_a_cause(pieces):
    with contextlib.suppress(InputError):
        assert min(parse("".join(pieces), {"x": 0.3}).values()) > 0


@pytest.mark.parametrize("text", ["CsMI3", "CsPbX3", "RENiO3", "BaTMO3", "LnFeO3", "Cs2AgMCl6", "MAPbX3"])
def test_a_placeholder_is_no_element(text):
    with pytest.raises(InputError, match="is no element"):
        parse(text)


@pytest.mark.parametrize("amount", ["1e-05", "1E-5", "0.1e-04", "1.0e-05"])
def test_an_amount_as_python_prints_it(amount):
    assert parse(f"CsPb0.99999Sn{amount}I3") == parse("CsPb0.99999Sn0.00001I3")
