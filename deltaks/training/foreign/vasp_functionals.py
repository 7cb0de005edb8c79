"""The functional that VASP's tags describe."""

import re
from collections.abc import Mapping
from typing import Any

from deltaks.training.foreign.functionals import HYBRIDS, SEMILOCAL, functional, known, spelled, unidentified

Parameters = Mapping[str, Any]
DISPERSIONS = {1: "D2", 10: "D2", 11: "D3", 12: "D3(BJ)", 13: "D4", 2: "TS", 20: "TS", 202: "MBD"}
SWITCHES = {"LDAU": "U", "LMODELHF": "LMODELHF", "LRHFCALC": "LRHFCALC", "LTHOMAS": "LTHOMAS"}
WEIGHTS = "ALDAX", "AGGAX", "AMGGAX", "ALDAC", "AGGAC", "AMGGAC"
B3LYP_WEIGHTS = {"ALDAX": 0.8, "AGGAX": 0.72, "ALDAC": 0.19, "AGGAC": 0.81}
# Van der Waals density functionals: the semilocal part, and the tags that differ from VASP's defaults.
VDW_DEFAULTS = {"AGGAC": 1.0, "ZAB_VDW": -0.8491, "PARAM1": 0.1234, "PARAM2": 1.0, "BPARAM": 6.3}
VDW_FUNCTIONALS: dict[str, tuple[str, dict[str, float]]] = {
    "vdW-DF": ("revPBE", {"AGGAC": 0}),
    "vdW-DF-cx": ("CX", {"AGGAC": 0}),
    "vdW-DF2": ("ML", {"AGGAC": 0, "ZAB_VDW": -1.8867}),
    "rev-vdW-DF2": ("MK", {"AGGAC": 0, "ZAB_VDW": -1.8867, "PARAM2": 0.7114}),
    "optPBE-vdW": ("OR", {"AGGAC": 0}),
    "optB88-vdW": ("BO", {"AGGAC": 0, "PARAM1": 0.1833, "PARAM2": 0.22}),
    "optB86b-vdW": ("MK", {"AGGAC": 0}),
    "SCAN+rVV10": ("SCAN", {"BPARAM": 15.7}),
    "r2SCAN+rVV10": ("r2SCAN", {"BPARAM": 11.95}),
}
BEYOND_DFT = re.compile(r".*GW.*|.*G0W0.*|CHI|BSE|TDHF|ACFDT.*|RPA.*|MP2.*")


def target_of(parameters: Parameters, default: str | None) -> str | None:
    """`default` is the POTCAR's functional. None if the file does not say; raises if it is not certain."""
    _check_other_tags(parameters)
    if (semilocal := _semilocal(parameters, default)) is None:
        return None
    exact = float(parameters.get("AEXX", 0.25)) if parameters.get("LHFCALC") else 0.0
    screening = float(parameters.get("HFSCREEN", 0))
    additions = [name for tag, name in SWITCHES.items() if parameters.get(tag)]
    if dispersion := int(parameters.get("IVDW", 0)):
        additions.append(DISPERSIONS.get(dispersion, f"IVDW={dispersion}"))
    weights = {tag: 1 - exact if tag.endswith("X") else 1.0 for tag in WEIGHTS}
    if not (_text(parameters, "METAGGA") or _text(parameters, "XC")):  # these weigh only a meta-GGA
        del weights["AMGGAX"], weights["AMGGAC"]
    defaults = dict(weights)
    if parameters.get("LUSE_VDW"):
        semilocal = _van_der_waals(parameters, semilocal)
        del weights["AGGAC"]
    elif exact == 1 and not screening and parameters.get("ALDAC") == parameters.get("AGGAC") == 0:
        semilocal, exact, weights = "HF", 0, {"ALDAX": 0, "AGGAX": 0}
    elif mixture := next((mixture for mixture, name in HYBRIDS.items() if name == semilocal), None):
        # A hybrid's name selects only its semilocal part: the other tags must give the rest.
        if functional(mixture[0], exact, screening) != semilocal or not exact:
            raise unidentified(f"{semilocal} with {exact:g} of exact exchange and HFSCREEN = {screening:g}")
        semilocal = mixture[0]
        weights = B3LYP_WEIGHTS if semilocal.startswith("B3LYP") else weights
    elif semilocal not in SEMILOCAL and not _names_meta_gga(parameters, semilocal):
        raise unidentified(f"'{semilocal}'")
    for tag, weight in weights.items():
        if abs((value := float(parameters.get(tag, defaults[tag]))) - weight) > 1e-3:
            raise unidentified(f"{semilocal} with {tag} = {value:g}")
    return functional(semilocal, exact, screening, additions)


def _text(parameters: Parameters, tag: str) -> str:
    """A tag's words without a comment, or nothing if it is not set."""
    value = parameters.get(tag, "")
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    text = " ".join(re.split(r"[!#;(]", text)[0].upper().split())
    return "" if text.strip(".") in ("--", "NONE", "NO", "F", "FALSE", "T", "TRUE") else text


def _names_meta_gga(parameters: Parameters, name: str) -> bool:
    """VASP has more meta-GGAs than our table, and stops at a name that it does not know."""
    return name == _text(parameters, "METAGGA") and name.isalnum()


def _semilocal(parameters: Parameters, default: str | None) -> str | None:
    gga, meta, xc = (_text(parameters, tag) for tag in ("GGA", "METAGGA", "XC"))
    libxc = " ".join(text for tag in ("LIBXC1", "LIBXC2") if (text := _text(parameters, tag)).strip("-0"))
    if "LIBXC" in (gga, meta, xc) or gga == "LI":
        if not libxc:
            raise unidentified("LIBXC, without LIBXC1")
        gga, meta, xc = ("" if name in ("LI", "LIBXC") else name for name in (gga, meta, xc))
    if gga and not known(gga):
        gga = gga.split()[0]  # VASP reads one word, and echoes the rest of the line
    chosen = {known(name) or name for name in (meta, xc, libxc) if name}
    if parameters.get("METAGGA") is True and not chosen:  # switched on, under no name
        return None
    # A meta-GGA replaces GGA, and VASP may print the POTCAR's GGA beside the tag that replaced it.
    if gga and not meta and not (chosen and known(gga) == default):
        chosen.add(known(gga) or gga)
    if len(chosen) > 1:
        raise unidentified(f"tags that name both {' and '.join(sorted(chosen))}")
    return chosen.pop() if chosen else default


def _van_der_waals(parameters: Parameters, semilocal: str) -> str:
    for name, (part, tags) in VDW_FUNCTIONALS.items():
        wanted = VDW_DEFAULTS | tags
        same = all(abs(float(parameters.get(t, VDW_DEFAULTS[t])) - wanted[t]) < 1e-3 for t in wanted)
        kernel = 2 if "rVV10" in name else 1
        if same and part == semilocal and int(parameters.get("IVDW_NL", -1)) in (-1, 0, kernel):
            return spelled(name)
    raise unidentified(f"{semilocal} with LUSE_VDW")


def _check_other_tags(parameters: Parameters) -> None:
    changed = [tag for tag in parameters if re.fullmatch(r"(LIB)?XC\d+_P\d+", tag)]
    changed += [tag for tag in ("LRSCOR", "EXXOEP") if parameters.get(tag)]
    if any(float(weight) != 1 for weight in _text(parameters, "XC_C").split()):
        changed.append("XC_C")
    # BEXX is the short-range share of a range-separated hybrid.
    if parameters.get("BEXX", 1) not in ((1,) if parameters.get("LMODELHF") else (0, 1)):
        changed.append("BEXX")
    if parameters.get("SCALEE", 1) != 1:
        changed.append("SCALEE")
    if BEYOND_DFT.fullmatch(_text(parameters, "ALGO")):
        changed.append("ALGO")
    if changed:
        raise unidentified(", ".join(f"{tag} = {_text(parameters, tag) or 'T'}" for tag in changed))
