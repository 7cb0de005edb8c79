"""The config file of `deltaks campaign`. docs/campaigns.md describes each key."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from deltaks.errors import InputError
from deltaks.screening.selection import Range, parse_range
from deltaks.workflows.campaign.ranking import SCALES
from deltaks.workflows.config import (
    Count,
    File,
    Flag,
    Model,
    PositiveCount,
    Words,
    named,
    read_toml,
    validated,
)

FLAGS = "lead_free", "stable"


def _among(*choices: str) -> AfterValidator:
    def check(words: tuple[str, ...]) -> tuple[str, ...]:
        chosen = tuple(dict.fromkeys(word.lower().replace("tilted", "orthorhombic") for word in words))
        if unknown := sorted(set(chosen) - set(choices)):
            raise ValueError(f"cannot hold {', '.join(unknown)}: choose from {', '.join(choices)}")
        return chosen

    return AfterValidator(check)


@dataclass(frozen=True)
class Config:
    candidates: File | tuple[str, ...] = ()  # a file, or formulas
    a_site: Words = ("Cs",)
    b_site: Words = ()
    x_site: Words = ("Cl", "Br", "I")
    families: Annotated[Words, _among("single", "double", "vacancy")] = ("single", "double")
    mix: Annotated[Words, _among("a", "b", "x")] = ()
    lead_free: Flag = False
    aim: dict[str, Range] = field(default_factory=dict)
    budget: PositiveCount = 24
    batch: PositiveCount = 6
    finalists: Count = 0
    phases: Annotated[Words, _among("cubic", "tetragonal", "rhombohedral", "orthorhombic")] = ()
    quasi_random: Flag = False
    model: Model | None = None
    database: File | None = None
    prior: Flag = True
    seed: Count = 0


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
    flags = validated(dict[str, Flag], {name: aim.pop(name, False) for name in FLAGS}, path)
    ranges = {"decomposition_energy": (-math.inf, 0.0)} if flags["stable"] else {}
    ranges |= {name: _range(name, value) for name, value in aim.items()}
    if any(1 < end < math.inf for end in ranges.get("bulk_modulus", ())):
        raise InputError("bulk_modulus is in eV/Å³: divide GPa by 160.2")
    if any(1 < abs(end) < math.inf for end in ranges.get("decomposition_energy", ())):
        raise InputError("decomposition_energy is in eV/atom: divide meV by 1000")
    return {"lead_free": flags["lead_free"], "aim": ranges}


def read_config(path: Path) -> Config:
    data = read_toml(path, [key.name for key in fields(Config) if key.name not in FLAGS])
    config = validated(Config, data | _aim(path, data.get("aim", {})), path)
    if not (config.candidates or config.b_site):
        raise InputError(f"{path} names nothing to search: give candidates, or b_site")
    return config
