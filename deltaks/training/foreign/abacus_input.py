"""ABACUS's INPUT: whether the run can be a label, and its functional."""

import re
from itertools import takewhile
from pathlib import Path

from ase.units import Bohr

from deltaks.errors import InputError
from deltaks.training.foreign import frames, sizes
from deltaks.training.foreign.functionals import SEMILOCAL, functional, known, unidentified

Input = dict[str, str]
CALCULATIONS = "scf", "relax", "cell-relax", "md"
# The default shares of full and of screened exact exchange, and the screening in 1/bohr.
MIXINGS = {
    "hse": (0.0, 0.25, 0.11),
    "pbe0": (0.25, 0.0, 0.0),
    "scan0": (0.25, 0.0, 0.0),
    "b3lyp": (0.2, 0.0, 0.0),
    "hf": (1.0, 0.0, 0.0),
    "lc_pbe": (1.0, -1.0, 0.33),
    "lc_wpbe": (1.0, -1.0, 0.4),
    "lrc_wpbe": (1.0, -1.0, 0.3),
    "lrc_wpbeh": (1.0, -0.8, 0.2),
    "cam_pbeh": (0.2, 0.8, 0.7),
}
LISTS = "exx_fock_alpha", "exx_erfc_alpha", "exx_erfc_omega"
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def read_input(path: Path) -> Input:
    settings = {}
    for tag, text in re.findall(r"^[ \t]*(\w+)[ \t]+([^\s#][^#\n]*)", sizes.whole_text(path, sizes.MB), re.M):
        first, *others = text.split()
        more = takewhile(NUMBER.fullmatch, others) if tag.lower() in LISTS else ()
        settings[tag.lower()] = " ".join([first, *more])
    return settings


def is_on(settings: Input, name: str) -> bool:
    return settings.get(name, "0").lower().strip(".") not in ("0", "f", "false", "none", "n", "no", "off")


def check_input(settings: Input) -> None:
    if (kind := settings.get("calculation", "scf")) not in CALCULATIONS:
        raise InputError(f"its calculation is {kind}, and only {', '.join(CALCULATIONS)} are read")
    if (solver := settings.get("esolver_type", "ksdft")) != "ksdft":
        raise InputError(f"its esolver_type is {solver}, and only ksdft is read")
    if is_on(settings, "lspinorb") or is_on(settings, "noncolin") or settings.get("nspin") == "4":
        raise InputError(frames.SPIN_ORBIT)
    if fields := [name for name in ("efield_flag", "gate_flag", "imp_sol") if is_on(settings, name)]:
        raise InputError(f"it has an electric field or a solvent ({fields[0]}), which our PBE would lack")
    if others := [name for name in ("dft_plus_dmft", "rdmft") if is_on(settings, name)]:
        raise unidentified(others[0])


def target_of(settings: Input, given: Input, header: str) -> str | None:
    """`settings` are those that the run used, and `given` the user's own. None if neither says."""
    name = settings.get("dft_functional", "default").lower()
    if name == "default":
        stated = re.findall(r"exchange-correlation functional = (.*\S)", header, re.IGNORECASE)
        if len(names := {known(text) or text for text in stated}) != 1:
            return None
        name = names.pop().lower()
    name = "hse" if known(name) == "HSE06" and "_" not in name else name
    if changed := [tag for tag in ("xc_exch_ext", "xc_corr_ext") if tag in given]:
        raise unidentified(changed[0])
    additions = [
        text for tag, text in (("dft_plus_u", "U"), ("deepks_scf", "DeePKS")) if is_on(settings, tag)
    ]
    if is_on(settings, "vdw_method"):
        additions.append(settings["vdw_method"])
    if name not in MIXINGS:
        if known(name) not in SEMILOCAL:
            raise unidentified(f"dft_functional {name}")
        return functional(name, additions=additions)
    full, screened, omega = _mixing(settings, name)
    if name == "hse" and not full:
        return functional("PBE", screened, omega / Bohr, additions)
    if name in ("pbe0", "scan0") and not screened:
        return functional(name.removesuffix("0"), full, 0, additions)
    if (full, screened, omega if screened else 0.0) == MIXINGS[name]:
        return functional(name, additions=additions)
    raise unidentified(f"{name} with {full:g} of full and {screened:g} of screened exact exchange")


def _mixing(settings: Input, name: str) -> tuple[float, float, float]:
    """Up to 3.10 one tag gives the share of either kind of exchange. Later each has its own."""

    def number(default: float, *tags: str) -> float:
        for tag in tags:
            if (text := settings.get(tag, "default")).lower() != "default":
                if not NUMBER.fullmatch(text):
                    raise unidentified(f"{tag} {text}")
                return float(text)
        return default

    full, screened, omega = MIXINGS[name]
    if name == "hse":
        screened, omega = number(screened, "exx_hybrid_alpha"), number(omega, "exx_hse_omega")
    else:
        full = number(full, "exx_hybrid_alpha")
    return number(full, "exx_fock_alpha"), number(screened, "exx_erfc_alpha"), number(omega, "exx_erfc_omega")
