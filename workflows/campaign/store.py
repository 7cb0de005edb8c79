"""The ASE database of a campaign's calculations. docs/campaigns.md describes the format."""

import hashlib
import json
import re
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from deltaks.errors import DeltaKSError, InputError
from deltaks.io.database import check_writable, connect
from deltaks.workflows.campaign.phases import Phase

FORMAT = 1
_PASSING = re.compile("GB of memory and|ran out of memory")  # failures that are tried again
WRITE_TRIES, WRITE_PAUSE = 20, 3.0  # a finished result waits this many times, of this many seconds, for room


@dataclass(frozen=True, slots=True)
class Entry:
    id: int
    composition: str  # of the cell
    values: dict[str, float]
    error: str


class Store:
    """The results of one model and one set of `settings`, in a database that may hold others too."""

    def __init__(self, path: Path, model: str, settings: dict[str, Any], say: Callable[[str], None]) -> None:
        self.path, self.database, self.say = path, connect(path), say
        self.shared = {"model": f"sha256:{model}", "settings": json.dumps(settings, sort_keys=True)}
        self.version = f"deltaks {version('deltaks')}"
        self._stored: dict[str, list[int]] = {}  # the rows of each key
        self._ids: dict[str, int] = {}  # the one of them that is up to date
        self._seen = 0
        self.refresh()

    def check_writable(self) -> None:
        check_writable(self.database, self.path, "campaign_format")

    def refresh(self) -> None:
        """Finds what other campaigns have added."""
        for row in self.database.select(
            f"id>{self._seen}", columns=["id", "key_value_pairs"], include_data=False
        ):
            if "campaign_format" not in row:
                raise InputError(f"{self.path}: row {row.id} was not written by `deltaks campaign`")
            if row.campaign_format > FORMAT:
                raise InputError(
                    f"{self.path} has campaign format {row.campaign_format}: it needs a newer deltaks"
                )
            if not _PASSING.search(row.get("error", "")):
                self._stored.setdefault(row.key, []).append(row.id)
            self._seen = max(self._seen, row.id)

    def _key(self, phase: Phase) -> str:
        text = json.dumps([phase.formula, phase.form, phase.kind, phase.quasi_random, *self.shared.values()])
        return "k" + hashlib.sha256(text.encode()).hexdigest()[:20]

    def __contains__(self, phase: Phase) -> bool:
        if (key := self._key(phase)) not in self._ids:
            current = [row for row in self._stored.get(key, []) if self._is_current(phase, row)]
            self._stored[key] = current
            if current:
                self._ids[key] = current[0]
        return key in self._ids

    def _is_current(self, phase: Phase, row: int) -> bool:
        """Alloys of halides once had small cells with chains of one halide, whose gaps are too narrow."""
        if not phase.mixes_halides:
            return True
        stored = self.database.get(row).numbers
        return len(stored) == 0 or np.array_equal(stored, phase.atoms().numbers)

    def _row(self, phase: Phase) -> int:
        if phase not in self:
            raise KeyError(phase)
        return self._ids[self._key(phase)]

    def __getitem__(self, phase: Phase) -> Entry:
        row = self.database.get(self._row(phase))
        values = {name: x for name, x in row.key_value_pairs.items() if not isinstance(x, str)}
        values |= {"energy": row.energy / row.natoms, "atoms": row.natoms} if "energy" in row else {}
        return Entry(row.id, row.formula, values, row.get("error", ""))

    def atoms(self, phase: Phase) -> Atoms:
        return self.database.get_atoms(self._row(phase))

    def add(self, phase: Phase, outcome: tuple[Atoms, dict[str, float]] | DeltaKSError) -> None:
        """A failure is stored too, since it would only fail again. Lack of memory lasts one run."""
        values: dict[str, Any]
        if isinstance(outcome, DeltaKSError):
            atoms, values = Atoms(), {"error": str(outcome)}
        else:
            atoms, values = outcome[0].copy(), dict(outcome[1])
            atoms.calc = SinglePointCalculator(atoms, energy=values.pop("energy"))
        values |= self.shared | {"key": self._key(phase), "campaign_format": FORMAT, "version": self.version}
        values |= {"compound": phase.formula, "form": phase.form, "kind": phase.kind}
        for attempt in range(1, WRITE_TRIES + 1):
            try:
                self._ids[values["key"]] = self.database.write(atoms, values)
                return
            except sqlite3.OperationalError as error:
                cause = f"{self.path} cannot take the result for {phase}: {error}"
            if attempt == 1:
                self.say(f"{cause}. Waiting {WRITE_TRIES * WRITE_PAUSE:.0f} s for room.")
            time.sleep(WRITE_PAUSE)
        raise DeltaKSError(f"{cause}; make room and run the campaign again")
