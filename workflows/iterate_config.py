"""The config file of `deltaks iterate`. docs/training.md describes each key."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from deltaks.errors import InputError
from deltaks.workflows.config import located, located_model, read_toml, text, whole, words

LISTS = "a_site", "b_site", "x_site", "phases"
LEAST = {"batch": 0, "validation": 1, "candidates": 1, "rounds": 1, "patience": 1, "seed": 0, "steps": 1}


@dataclass(frozen=True)
class Config:
    start: str | None = None
    a_site: tuple[str, ...] = ("Cs",)
    b_site: tuple[str, ...] = ()
    x_site: tuple[str, ...] = ("Cl", "Br", "I")
    phases: tuple[str, ...] = ()
    structures: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    batch: int = 15
    validation: int = 8
    candidates: int = 3
    rounds: int = 6
    patience: int = 2
    seed: int = 0
    steps: int = 600
    kspacing: float | None = None
    cutoff: float | None = None
    basis: str | None = None
    pseudo: str | None = None

    @property
    def samples(self) -> bool:
        return bool(self.b_site or self.structures)


def _checked(path: Path, name: str, value: Any) -> Any:
    if name in ("structures", "labels"):
        return tuple(
            located(path, file) for file in words(name, [value] if isinstance(value, str) else value)
        )
    if name in LISTS:
        return words(name, value)
    if name in LEAST:
        return whole(name, value, LEAST[name])
    if name == "start":
        return located_model(path, text(name, value))
    return text(name, value) if name in ("basis", "pseudo") else value


def read_config(path: Path) -> Config:
    data = read_toml(path, [field.name for field in fields(Config)])
    config = Config(**{name: _checked(path, name, value) for name, value in data.items()})
    if not (config.samples or config.labels):
        raise InputError(f"{path} names nothing to learn from: give b_site, structures or labels")
    return config
