"""The method that made a frame of a trajectory, from whatever the frame or its neighbouring files record."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ase import Atoms

from deltaks.errors import DeltaKSError, InputError
from deltaks.settings import Settings
from deltaks.training.foreign import sizes
from deltaks.training.foreign.frames import Origin
from deltaks.training.foreign.functionals import is_vague, known, spelled

DELTA = "Δ-KS"
METHODS = {"delta": DELTA, "pbe": "PBE", "hse06": "HSE06"}
RELAXED = re.compile(r"relax-(delta|pbe|hse06)\b")
FUNCTIONAL_KEYS = "functional", "xc", "xc_functional", "dft_functional"


class Origins:
    """Those of one file's frames."""

    def __init__(self, path: Path) -> None:
        named = RELAXED.match(path.name)
        self.folder, self.named = path.parent, named[1] if named else None
        self._recorded = cache(self._recorded_beside)
        self._calculated = cache(_of_calculator)

    def of(self, atoms: Atoms) -> Origin:
        info = {key.lower(): value for key, value in atoms.info.items()}
        calculator = str(getattr(atoms.calc, "name", "unknown")).lower()
        parameters = dict(getattr(atoms.calc, "parameters", None) or {})
        if calculator == "deltaks":
            chosen = (parameters.get(name) for name in ("method", "dispersion", "model", "corrections"))
            return self._calculated(*chosen)
        method = str(info.get("method", self.named if "job" in info else "")).lower()
        if method in METHODS and not any(key in info for key in FUNCTIONAL_KEYS):
            return self._of_relaxation(method, info)
        # Another calculator's functional may depend on any of its parameters, so none is named from them.
        source = ""
        if calculator not in ("unknown", "singlepoint", "singlepointcalculator", "singlepointdftcalculator"):
            source = f"ASE's calculator {calculator} {parameters.get('xc', '')}".strip()
        elif "job" in info and "reference_cell" in info:
            source = _unrecorded(info)
        return Origin(_stated(info), source=source)

    def _of_relaxation(self, method: str, info: Mapping[str, Any]) -> Origin:
        recorded = self._recorded(method) if method == self.named else {}
        if "dispersion" not in info and "dispersion" not in recorded:
            if "job" in info:  # D3 is a relaxation's default, so this may be either
                return Origin(METHODS[method], complete=False, source=_unrecorded(info))
            return Origin(METHODS[method])
        name = _with_dispersion(METHODS[method], info.get("dispersion", recorded.get("dispersion")))
        stated = recorded | dict(info)
        model, edition = stated.get("model"), stated.get("corrections")
        return Origin(
            name,
            model=None if model is None else str(model),
            corrections=None if edition is None else int(edition),
        )

    def _recorded_beside(self, method: str) -> dict[str, Any]:
        """The parameters in relax.json, which has only the folder's last run, or else in the relaxed file."""
        with suppress(InputError, ValueError, KeyError, TypeError):
            summary = json.loads(sizes.whole_text(self.folder / "relax.json", 10 * sizes.MB))
            return {"corrections": 0} | dict(summary["methods"][method]["parameters"])
        with suppress(InputError):
            text = sizes.whole_text(self.folder / f"relax-{method}.extxyz", 10 * sizes.MB)
            if stated := re.search(r"\bdispersion=(\w+)", text):
                return {"dispersion": stated[1]}
        return {}


def _unrecorded(info: Mapping[str, Any]) -> str:
    return f"the relaxation {info['job']}, whose settings are not recorded"


def _with_dispersion(name: str, dispersion: Any) -> str:
    """A number under this name is an energy, and says nothing of the method."""
    text = str(dispersion).strip().lower()
    if text in ("none", "false", "no", "off", "") or re.fullmatch(r"[-+\d.e]+", text):
        return spelled(name)
    if text in ("true", "yes"):
        return spelled(name if "+" in spelled(name) else f"{name}+dispersion")
    return spelled(f"{name}+{text}")


def _stated(info: Mapping[str, Any]) -> str | None:
    names = [str(info[key]) for key in FUNCTIONAL_KEYS if key in info and not is_vague(str(info[key]))]
    method = str(info.get("method", ""))
    if method.lower() in METHODS:
        names.append(METHODS[method.lower()])
    elif not method.isdecimal() and known(spelled(method).partition("+")[0]):
        names.append(method)
    stated = sorted({_with_dispersion(name, info.get("dispersion")) for name in names})
    if len(stated) > 1:
        raise InputError(f"it names several functionals ({', '.join(stated)})")
    return stated[0] if stated else None


def _of_calculator(method: Any, dispersion: Any, model: Any, corrections: Any) -> Origin:
    """ASE stores only the parameters that were given, so the others are taken to have today's defaults."""
    method = str(method or "delta").lower()
    name = _with_dispersion(METHODS.get(method, method), dispersion)
    try:
        options = Settings(method, model if method == "delta" else None, corrections=corrections).options()
    except DeltaKSError, OSError:  # the model is not on this machine, so its path stands for it
        return Origin(name, model=str(model), corrections=None if corrections is None else int(corrections))
    return Origin(
        name,
        model=None if options.model is None else options.model.digest(),
        corrections=options.corrections.edition if options.corrections else 0,
    )
