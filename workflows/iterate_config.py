"""The config file of `deltaks iterate`. docs/training.md describes each key."""

import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from deltaks.errors import InputError
from deltaks.model.catalog import shipped_names

LISTS = "a_site", "b_site", "x_site", "phases", "structures", "labels"
LEAST = {"batch": 0, "validation": 1, "candidates": 1, "rounds": 1, "patience": 1, "seed": 0, "steps": 1}
MOST = 100_000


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


def _checked(name: str, value: Any) -> Any:
    if name in LISTS:
        paths = name in ("structures", "labels")
        value = ([value] if paths else value.replace(",", " ").split()) if isinstance(value, str) else value
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            return tuple(value)
        raise InputError(f"{name} must be a list of names, not {value!r}")
    if name in LEAST and not (type(value) is int and LEAST[name] <= value <= MOST):
        raise InputError(f"{name} must be a whole number from {LEAST[name]} to {MOST:,}, not {value!r}")
    if name in ("start", "basis", "pseudo") and not isinstance(value, str):
        raise InputError(f"{name} must be a name in quotes, not {value!r}")
    return value


def read_config(path: Path) -> Config:
    """Paths in it are relative to the file."""
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}") from error
    data, known = (
        {key.lower().replace("-", "_"): value for key, value in data.items()},
        [f.name for f in fields(Config)],
    )
    if unknown := sorted(set(data) - set(known)):
        raise InputError(f"{path}: unknown key {', '.join(unknown)}; the keys are {', '.join(known)}")
    config = Config(**{name: _checked(name, value) for name, value in data.items()})
    if not (config.samples or config.labels):
        raise InputError(f"{path} names nothing to learn from: give b_site, structures or labels")

    def located(name: str) -> str:
        return str((path.parent / Path(name).expanduser()).resolve())

    start = config.start if config.start is None or config.start in shipped_names() else located(config.start)
    return replace(
        config,
        start=start,
        structures=tuple(map(located, config.structures)),
        labels=tuple(map(located, config.labels)),
    )
