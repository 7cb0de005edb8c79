"""One name for each functional, whichever code ran it and however it is spelled.

Stored labels keep the name that they were given, so two names are compared after `spelled`.
"""

import re
import unicodedata
from collections.abc import Iterable

from deltaks.errors import InputError

# Each name, with its other spellings: VASP's, ABACUS's, Quantum ESPRESSO's, and Libxc's names and numbers.
SEMILOCAL = {
    "LDA": "PZ, CA, PZ81, LDA-PZ, LDA-CA, CA-PZ, SPZ, Perdew-Zunger, SLA PZ, SLA PZ NOGX NOGC, "
    "LDA_X LDA_C_PZ, SL CA_C, SL PZ_C, 1 9",
    "PW92": "PWLDA, LDA-PW, LDA-PW92, SPW92, SLA PW, SLA PW NOGX NOGC, LDA_X LDA_C_PW, 1 12",
    "VWN5": "VW, VWN, SVWN5, LDA-VWN, LDA_X LDA_C_VWN, 1 7",
    "PBE": "PE, PBE96, GGA-PBE, PBE-GGA, PBEPBE, SLA PW PBX PBC, SLA PW PBE PBE, PBE_X PBE_C, "
    "GGA_X_PBE GGA_C_PBE, 101 130",
    "PBEsol": "PS, GGA-PBEsol, SLA PW PSX PSC, GGA_X_PBE_SOL GGA_C_PBE_SOL, 116 133",
    "revPBE": "RE, GGA_X_PBE_R GGA_C_PBE, 102 130",
    "RPBE": "RP, GGA_X_RPBE GGA_C_PBE, 117 130",
    "PW91": "91, GGA-PW91, SLA PW GGX GGC, GGA_X_PW91 GGA_C_PW91, 109 134",
    "AM05": "AM, GGA_X_AM05 GGA_C_AM05, 120 135",
    "BLYP": "GGA_X_B88 GGA_C_LYP, 106 131",
    "BP86": "BP, GGA_X_B88 GGA_C_P86, 106 132",
    "WC": "GGA_X_WC GGA_C_PBE, 118 130",
    "SCAN": "SCAN_X SCAN_C, MGGA_X_SCAN MGGA_C_SCAN, 263 267",
    "rSCAN": "RSCAN_X RSCAN_C, MGGA_X_RSCAN MGGA_C_RSCAN, 493 494",
    "r2SCAN": "r^2SCAN, R2SCAN_X R2SCAN_C, MGGA_X_R2SCAN MGGA_C_R2SCAN, 497 498",
    "TPSS": "TPSS_X TPSS_C, MGGA_X_TPSS MGGA_C_TPSS, 202 231",
    "revTPSS": "RTPSS",
    "M06-L": "MGGA_X_M06_L MGGA_C_M06_L, 203 233",
    "MBJ": "TB09, TB-mBJ",
} | dict.fromkeys(("HL", "WI", "OLYP", "HCTH", "MS0", "MS1", "MS2", "SCAN-L", "r2SCAN-L", "TASK"), "")
NONLOCAL = {
    "HSE06": "HSE, HSEH1PBE, HYB_GGA_XC_HSE06, 428",
    "HSE03": "HYB_GGA_XC_HSE03, 427",
    "HSEsol": "HYB_GGA_XC_HSE_SOL",
    "PBE0": "PBEh, PBE1PBE, HYB_GGA_XC_PBEH, 406",
    "PBEsol0": "",
    "SCAN0": "",
    "B3LYP": "B3, HYB_GGA_XC_B3LYP, 402",
    "B3LYP5": "B5, B5(0.2 EXACT 0/Å)",
    "HF": "Hartree-Fock",
    "vdW-DF": "vdW-DF1, revPBE+vdW-DF",
    "vdW-DF-cx": "CX+vdW-DF",
    "optPBE-vdW": "OR+vdW-DF",
    "SCAN+rVV10": "SCAN+vdW-DF",
    "r2SCAN+rVV10": "r2SCAN+vdW-DF",
} | dict.fromkeys(("vdW-DF2", "rev-vdW-DF2", "optB88-vdW", "optB86b-vdW", "rVV10"), "")
DISPERSIONS = {"D2": "", "D3": "D3(0), D3zero", "D3(BJ)": "", "D4": "", "TS": "", "MBD": ""}
# (semilocal part, share of exact exchange, screening in 1/Å)
HYBRIDS = {
    ("PBE", 0.25, 0.2): "HSE06",
    ("PBE", 0.25, 0.3): "HSE03",
    ("PBE", 0.25, 0.0): "PBE0",
    ("PBEsol", 0.25, 0.2): "HSEsol",
    ("PBEsol", 0.25, 0.0): "PBEsol0",
    ("SCAN", 0.25, 0.0): "SCAN0",
    ("B3LYP", 0.2, 0.0): "B3LYP",
    ("B3LYP5", 0.2, 0.0): "B3LYP5",
}
HSE06_SCREENING = 0.198, 0.211  # 1/Å; it is run with 0.2, 0.207 and 0.11/bohr alike
# Files use these words too, and they name no functional.
VAGUE = "", "GGA", "MGGA", "METAGGA", "HYBRID", "DFT", "NONE", "UNKNOWN", "DEFAULT", "N/A", "LIBXC"
ATTACHED = re.compile(r"(?<=[\w)])[-_ ](D[234](?:[-_ ]?\(?(?:BJ|0|ZERO)\)?)?|TS|MBD)(?=\+|$)")


def _key(name: str) -> str:
    """Without case and punctuation."""
    plain = unicodedata.normalize("NFKC", name).upper().removeprefix("GGA=")
    return re.sub(r"[-‐–_+,()\s]", "", plain)


NAMES = {
    _key(spelling): name
    for name, others in (SEMILOCAL | NONLOCAL | DISPERSIONS).items()
    for spelling in (name, *others.split(","))
    if spelling
}


def known(name: str) -> str | None:
    """Our name for a functional of the tables above."""
    return NAMES.get(_key(name))


def is_vague(name: str) -> bool:
    return _key(name) in VAGUE


def spelled(name: str) -> str:
    """The functional, then what is added to it. A name that we do not know is kept, in capitals."""
    parts = [part.strip() for part in ATTACHED.sub(r"+\1", name.strip().upper()).split("+")]
    # Libxc's exchange and correlation are joined by a plus too, so the longest known beginning is taken.
    for count in range(len(parts), 0, -1):
        if base := known("+".join(parts[:count])):
            break
    else:
        semilocal, bracket, mixing = parts[0].partition("(")
        base = (known(semilocal) or semilocal).upper() + bracket + mixing
    additions = {known(part) or part for part in parts[count:]}
    return "+".join([base, *sorted(additions, key=lambda part: (part in DISPERSIONS, part))])


def functional(semilocal: str, exact: float = 0, screening: float = 0, additions: Iterable[str] = ()) -> str:
    """The name of `semilocal` with a share of `exact` exchange, screened in 1/Å."""
    name = spelled(semilocal)
    if exact:
        if HSE06_SCREENING[0] < screening < HSE06_SCREENING[1]:
            screening = 0.2
        mixture = name, round(exact, 3), round(screening, 3)
        name = HYBRIDS.get(mixture, f"{name}({exact:.3g} exact, {screening:.3g}/Å)")
    return spelled("+".join([name, *additions]))


def unidentified(settings: str) -> InputError:
    return InputError(f"its functional cannot be identified for certain from {settings}")
