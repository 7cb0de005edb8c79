"""The config file of `deltaks campaign`. docs/campaigns.md describes each key."""

import math
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from deltaks.errors import InputError
from deltaks.screening.selection import Range, parse_range
from deltaks.workflows.campaign.ranking import SCALES
from deltaks.workflows.config import located, located_model, named, read_toml, text, whole, words

FORMS = "cubic", "tetragonal", "rhombohedral", "orthorhombic"
CHOICES = {"families": ("single", "double", "vacancy"), "mix": ("a", "b", "x"), "phases": FORMS}
LEAST = {"budget": 1, "batch": 1, "finalists": 0, "seed": 0}
FLAGS = "lead_free", "stable"


@dataclass(frozen=True)
class Config:
    candidates: str | tuple[str, ...] = ()  # a file, or formulas
    a_site: tuple[str, ...] = ("Cs",)
    b_site: tuple[str, ...] = ()
    x_site: tuple[str, ...] = ("Cl", "Br", "I")
    families: tuple[str, ...] = ("single", "double")
    mix: tuple[str, ...] = ()
    lead_free: bool = False
    aim: dict[str, Range] = field(default_factory=dict)
    budget: int = 24
    batch: int = 6
    finalists: int = 0
    phases: tuple[str, ...] = ()
    quasi_random: bool = False
    model: str | None = None
    database: str | None = None
    prior: bool = True
    seed: int = 0


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def _range(name: str, value: Any) -> Range:
    if isinstance(value, str):
        return parse_range(f"{name}={value}")[1]
    numbers = isinstance(value, list) and len(value) == 2 and all(type(end) in (int, float) for end in value)
    if not (numbers and value[0] <= value[1] and value[0] < math.inf and value[1] > -math.inf):
        raise InputError(f'the aim for {name} must be a range such as [1.1, 1.6] or ":0.02", not {value!r}')
    return float(value[0]), float(value[1])


def _aim(path: Path, table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{path}: aim must be a table, under a line [aim]")
    aim = named(table, [*FLAGS, *SCALES], f"{path}, under [aim], which must come after the other keys")
    lead_free, stable = (_flag(name, aim.pop(name, False)) for name in FLAGS)
    ranges = {"decomposition_energy": (-math.inf, 0.0)} if stable else {}
    ranges |= {name: _range(name, value) for name, value in aim.items()}
    if any(1 < end < math.inf for end in ranges.get("bulk_modulus", ())):
        raise InputError("bulk_modulus is in eV/Å³: divide GPa by 160.2")
    if any(1 < abs(end) < math.inf for end in ranges.get("decomposition_energy", ())):
        raise InputError("decomposition_energy is in eV/atom: divide meV by 1000")
    return {"lead_free": lead_free, "aim": ranges}


def _checked(path: Path, name: str, value: Any) -> Any:
    if name in LEAST:
        return whole(name, value, LEAST[name])
    if name in CHOICES:
        chosen = tuple(dict.fromkeys(w.lower().replace("tilted", "orthorhombic") for w in words(name, value)))
        if unknown := sorted(set(chosen) - set(CHOICES[name])):
            raise InputError(
                f"{name} cannot hold {', '.join(unknown)}: choose from {', '.join(CHOICES[name])}"
            )
        return chosen
    if name == "model":
        return located_model(path, text(name, value))
    if name == "database" or (name == "candidates" and isinstance(value, str)):
        return located(path, text(name, value))
    return _flag(name, value) if name in ("quasi_random", "prior") else words(name, value)


def read_config(path: Path) -> Config:
    data = read_toml(path, [f.name for f in fields(Config) if f.name not in FLAGS])
    aim = _aim(path, data.pop("aim", {}))
    config = replace(Config(**{name: _checked(path, name, value) for name, value in data.items()}), **aim)
    if not (config.candidates or config.b_site):
        raise InputError(f"{path} names nothing to search: give candidates, or b_site")
    return config
