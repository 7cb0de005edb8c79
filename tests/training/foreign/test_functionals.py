import ase.io
import pytest

from deltaks.errors import InputError
from deltaks.training.foreign.functionals import DISPERSIONS, NAMES, NONLOCAL, SEMILOCAL, spelled
from deltaks.training.foreign.reading import Choices, read_run

SPELLINGS = {
    "LDA": ["lda", "PZ", "CA", "pz81", "GGA=PZ", "SLA PZ NOGX NOGC", "LDA_X+LDA_C_PZ"],
    "PW92": ["PWLDA"],
    "PBE": ["PE", "GGA-PBE", "SLA PW PBX PBC", "gga_x_pbe,gga_c_pbe"],
    "revPBE": ["RE", "rev-PBE"],
    "RPBE": ["RP"],
    "AM05": ["GGA=AM"],
    "r2SCAN": ["R2SCAN", "r²SCAN"],
    "PBE0": ["PBEh", "pbe0"],
    "HSE06": ["hse", "HSE-06"],
    "PBE+D3": ["PBE-D3", "pbe + d3(0)", "PBE+D3_0", "GGA_X_PBE+GGA_C_PBE+D3"],
    "HSE06+U+D3(BJ)": ["HSE-D3BJ+U", "hse06+u+d3-bj", "HSE06+U-D3(BJ)"],
    "LDA(0.25 EXACT, 0/Å)": ["GGA=PZ(0.25 EXACT, 0/Å)"],
    "SCAN+rVV10": ["SCAN+VDW-DF"],
    "WB97M-V": ["wB97M-V"],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_one_name_whatever_the_spelling(name):
    assert {spelled(spelling) for spelling in [name, *SPELLINGS[name]]} == {name}


def test_no_two_functionals_share_a_spelling():
    tables = SEMILOCAL | NONLOCAL | DISPERSIONS
    for name, others in tables.items():
        assert {spelled(text) for text in [name, *others.split(",")] if text} == {name}
    assert set(NAMES.values()) == set(tables)


def test_a_target_matches_the_files_own_spelling(made_up, tmp_path):
    other = made_up.copy()
    made_up.info["xc"], other.info["functional"], other.calc = "PZ", "CA", made_up.calc
    ase.io.write(path := tmp_path / "frames.extxyz", [made_up, other])
    assert len(read_run(path, Choices(target="LDA")).usable) == 2
    with pytest.raises(InputError, match="computed with LDA"):
        read_run(path, Choices(target="PWLDA"))
    made_up.info["xc"] = "GGA"
    ase.io.write(path, made_up)
    with pytest.raises(InputError, match="--target"):
        read_run(path)


@pytest.fixture(params=["outcar", "vasprun"])
def vasp(request):
    def write(**tags):
        path = request.getfixturevalue(request.param)(**{"GGA": "--", "LHFCALC": "F", "HFSCREEN": 0.0} | tags)
        if request.param == "vasprun":
            text = path.read_text()
            for tag in "LHFCALC", "LUSE_VDW", "LMODELHF":
                text = text.replace(f'"string" name="{tag}"', f'"logical" name="{tag}"')
            path.write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    ("tags", "name"),
    [
        ({"XC": "SCAN"}, "SCAN"),
        ({"XC": "r2scan", "GGA": "PE", "XC_C": "1"}, "r2SCAN"),
        ({"XC": "PS"}, "PBEsol"),
        ({"XC": "GGA_X_PBE    GGA_C_PBE", "XC_C": "1.0 1.0"}, "PBE"),
        ({"XC": "PE", "LHFCALC": "T", "AEXX": 0.25, "AGGAX": 0.75, "HFSCREEN": 0.2}, "HSE06"),
        ({"GGA": "PZ"}, "LDA"),
        ({"GGA": "LIBXC", "LIBXC1": "116", "LIBXC2": "133"}, "PBEsol"),
        ({"METAGGA": "LIBXC", "LIBXC1": "MGGA_X_SCAN", "LIBXC2": "MGGA_C_SCAN"}, "SCAN"),
        ({"GGA": "B3", "LHFCALC": "T", "AEXX": 0.2, "AGGAX": 0.72, "AGGAC": 0.81, "ALDAC": 0.19}, "B3LYP"),
        ({"LHFCALC": "T", "AEXX": 1.0, "AGGAC": 0.0, "ALDAC": 0.0}, "HF"),
        ({"GGA": "MK", "LUSE_VDW": "T", "AGGAC": 0.0}, "optB86b-vdW"),
        ({"GGA": "MK", "LUSE_VDW": "T", "AGGAC": 0.0, "PARAM2": 0.711357, "ZAB_VDW": -1.8867}, "rev-vdW-DF2"),
    ],
)
def test_vasps_tags(vasp, tags, name):
    assert read_run(vasp(**tags)).target == name


@pytest.mark.parametrize(
    "tags",
    [
        {"XC": "SCAN_X PBE_C"},
        {"XC": "PE PS", "XC_C": "0.5 0.5"},
        {"XC": "PE", "XC_C": "0.9"},
        {"XC": "PE", "XC1_P1": 0.7},
        {"XC": "SCAN", "METAGGA": "TPSS"},
        {"GGA": "ZZ"},
        {"GGA": "B3"},
        {"GGA": "LIBXC"},
        {"GGA": "LIBXC", "LIBXC1": "GGA_X_PBE"},
        {"AGGAC": 0.0},
        {"ALDAC": 0.5},
        {"LHFCALC": "T", "AEXX": 0.25, "HFSCREEN": 0.2, "AGGAX": 1.0},
        {"LHFCALC": "T", "AEXX": 0.25, "LMODELHF": "T", "BEXX": 0.5},
        {"LUSE_VDW": "T"},
        {"ALGO": "EVGW0"},
    ],
)
def test_an_uncertain_functional_is_refused_whatever_the_target(vasp, tags):
    with pytest.raises(InputError, match="cannot be identified"):
        read_run(vasp(**tags), Choices(target="PBE"))


def test_an_outcars_descriptions_are_no_part_of_its_values(outcar):
    tags = {"XC": "SCAN    functional components", "XC_C": "1    coefficients multiplying the components"}
    assert read_run(outcar(LHFCALC="F", **tags)).target == "SCAN"
    assert read_run(outcar(LHFCALC="F", incar={"XC": "SCAN ! not PBE"})).target == "SCAN"


@pytest.mark.parametrize(
    ("tags", "name"),
    [
        ({"exx_erfc_alpha": 0.25, "exx_erfc_omega": 0.11, "exx_fock_alpha": 0}, "HSE06"),
        ({"exx_erfc_alpha": 0.43}, "PBE(0.43 EXACT, 0.2/Å)"),
        ({"exx_hybrid_alpha": 0.43}, "PBE(0.43 EXACT, 0.2/Å)"),
        ({"exx_erfc_omega": 0.1}, "PBE(0.25 EXACT, 0.189/Å)"),
        ({"dft_functional": "pbe0", "exx_erfc_alpha": 0, "exx_erfc_omega": 0.11}, "PBE0"),
        ({"dft_functional": "pbe0", "exx_fock_alpha": 0.43}, "PBE(0.43 EXACT, 0/Å)"),
        ({"dft_functional": "pz", "vdw_method": "d3_bj"}, "LDA+D3(BJ)"),
        ({"exx_fock_alpha": 0.1}, None),
        ({"exx_erfc_alpha": "0.25 0.1", "exx_erfc_omega": "0.11 0.3"}, None),
        ({"dft_functional": "b3lyp", "exx_fock_alpha": 0.43}, None),
        ({"dft_functional": "GGA_X_PBE+GGA_C_LYP"}, None),
    ],
)
def test_abacus_mixing(abacus, tags, name):
    if name:
        assert read_run(abacus(later=True, **tags)).target == name
    else:
        with pytest.raises(InputError, match="cannot be identified"):
            read_run(abacus(later=True, **tags))
