"""The config file of `deltaks iterate`. docs/training.md describes each key."""

from dataclasses import dataclass, fields
from pathlib import Path

from deltaks.errors import InputError
from deltaks.workflows.config import Count, Files, Model, Number, PositiveCount, Words, read_toml, validated


@dataclass(frozen=True)
class Config:
    start: Model | None = None
    a_site: Words = ("Cs",)
    b_site: Words = ()
    x_site: Words = ("Cl", "Br", "I")
    phases: Words = ()
    structures: Files = ()
    labels: Files = ()
    batch: Count = 15
    validation: PositiveCount = 8
    candidates: PositiveCount = 3
    rounds: PositiveCount = 6
    patience: PositiveCount = 2
    seed: Count = 0
    steps: PositiveCount = 600
    kspacing: Number | None = None
    cutoff: Number | None = None
    basis: str | None = None
    pseudo: str | None = None

    @property
    def samples(self) -> bool:
        return bool(self.b_site or self.structures)


def read_config(path: Path) -> Config:
    config = validated(Config, read_toml(path, [field.name for field in fields(Config)]), path)
    if not (config.samples or config.labels):
        raise InputError(f"{path} names nothing to learn from: give b_site, structures or labels")
    return config
