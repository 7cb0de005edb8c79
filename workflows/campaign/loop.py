"""Choose a batch, compute it, refit, and again. Each batch is written down first, so a killed run resumes."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from deltaks.errors import DeltaKSError, InputError, LostJobError
from deltaks.io.files import write_json
from deltaks.io.folders import claimed, is_empty
from deltaks.jobs import Runner, serial
from deltaks.model.storage import load_model
from deltaks.screening.electronic import halides
from deltaks.settings import Settings
from deltaks.workflows.campaign import computing, folder, products
from deltaks.workflows.campaign.config import Config
from deltaks.workflows.campaign.outcomes import outcomes
from deltaks.workflows.campaign.phases import Phase, competing_phases, forms
from deltaks.workflows.campaign.pool import candidates
from deltaks.workflows.campaign.ranking import ranked
from deltaks.workflows.campaign.store import Store
from deltaks.workflows.campaign.surrogate import Surrogate

FIXED = "phases", "quasi_random"  # with the model and the candidates; the other keys may change on resuming
EARLIER_DEFAULTS = ("802e248b19c6",)  # the hashes of the default models of earlier releases
STATUS_SECONDS, LEADERS = 1.0, 5


@dataclass
class Campaign:
    config: Config
    path: Path
    device: str = "cpu"
    runner: Runner = serial
    say: Callable[[str], None] = print
    compute: Callable[..., Any] = computing.compute

    def __post_init__(self) -> None:
        """Refuses bad input before anything is written."""
        self.model = Settings(model=self.config.model, device=self.device).options().model
        assert self.model is not None
        self.hash, self.protocol = self.model.digest(), computing.Protocol()
        self.reasons = candidates(self.config, self.model.description.elements)
        self.pool = self.reasons.index[self.reasons == ""]
        self.budget = min(self.config.budget, len(self.pool))

    def _open(self) -> None:
        config, listed = self.config, hashlib.sha256(" ".join(sorted(self.pool)).encode()).hexdigest()[:12]
        fixed = {name: getattr(config, name) for name in FIXED} | {"model": self.hash, "candidates": listed}
        self.state: dict[str, Any] = {
            "format": folder.FORMAT,
            "fixed": json.loads(json.dumps(fixed)),
            "rounds": [],
        }
        if (self.path / folder.STATE).exists():
            wanted, self.state = self.state["fixed"], folder.read_state(self.path)
            if config.model in (None, "default") and self.state["fixed"]["model"] in EARLIER_DEFAULTS:
                self.say(
                    "The default model has changed: results are computed again, and the old ones are kept"
                )
                self.state["fixed"]["model"] = self.hash
            if changed := [name for name in wanted if wanted[name] != self.state["fixed"][name]]:
                raise InputError(
                    f"{self.path} was started with other {' and '.join(changed)}: "
                    f"choose a new folder, and name its {folder.DATABASE} as `database` to keep its results"
                )
        counts = dict.fromkeys(("round", "computed", "failed", "meet_aim", "jobs", "jobs_done"), 0)
        sizes = {
            "budget": self.budget,
            "candidates": len(self.pool),
            "left_out": int(sum(self.reasons != "")),
        }
        self.state["progress"] = {"finished": False, "leaders": []} | sizes | counts
        self._save()
        database = Path(config.database) if config.database else self.path / folder.DATABASE
        self.store = Store(database, self.hash, asdict(self.protocol), self.say)
        shipped = config.prior and self.hash == load_model().digest()
        if config.prior and not shipped:
            self.say("The shipped table is no prior for another model, so the first batch is drawn by lot")
        self.surrogate = Surrogate(
            self.pool, halides.table() if shipped else pd.DataFrame(), config.aim, config.seed
        )

    def _save(self, **progress: Any) -> None:
        self.state["progress"] |= progress
        write_json(self.path / folder.STATE, self.state)
        self.saved = time.monotonic()

    def _compute(self, phases: Iterable[Phase], name: str) -> None:
        self.store.refresh()
        missing, lost = [phase for phase in dict.fromkeys(phases) if phase not in self.store], []
        if missing:
            self.store.check_writable()
        missing.sort(key=lambda phase: -phase.effort)  # so that the workers finish together
        starts = [
            (phase, self.store.atoms(replace(phase, kind="candidate")) if phase.kind == "hse06" else None)
            for phase in missing
        ]
        self._save(jobs=len(missing), jobs_done=0)
        job = partial(self.compute, self.protocol, self.model, self.device)
        for count, (index, outcome) in enumerate(self.runner(job, starts, name), 1):
            if isinstance(outcome, LostJobError):
                lost.append(f"{missing[index]}: {outcome}")
                continue
            self.store.add(missing[index], outcome)
            if isinstance(outcome, DeltaKSError):
                self.say(f"No result for {missing[index]}: {outcome}")
            if time.monotonic() - self.saved > STATUS_SECONDS:
                with suppress(OSError):  # on a full disk, the results come first
                    self._save(jobs_done=count)
        if lost:
            raise LostJobError(f"{lost[0]}; the other results are stored, so run the campaign again")
        self._save(jobs_done=len(missing))

    def _batch(self, formulas: list[str], name: str) -> None:
        """Competing phases are computed only for candidates that have a result themselves."""
        config = self.config
        own = {formula: forms(formula, config.phases, config.quasi_random) for formula in formulas}
        self._compute((phase for phases in own.values() for phase in phases), f"{name}: candidates")
        solved = [formula for formula in own if not all(self.store[phase].error for phase in own[formula])]
        self._compute(
            (p for formula in solved for p in competing_phases(formula, config.phases)),
            f"{name}: competing phases",
        )

    def _publish(self, chosen: list[str]) -> pd.DataFrame:
        table = ranked(outcomes(sorted(chosen), self.config, self.store), self.config.aim)
        products.write_ranking(table, self.path)
        done = table.dropna(subset="energy")
        self._save(
            computed=len(done), failed=len(table) - len(done), meet_aim=int(done.meets_aim.sum()),
            leaders=done.index[:LEADERS].tolist(),
        )  # fmt: skip
        return table

    def run(self) -> dict[str, Any]:
        """Returns the status. The results are in the folder."""
        with claimed(self.path, "campaign"):
            if not (is_empty(self.path) or (self.path / folder.STATE).exists()):
                raise InputError(f"{self.path} is not empty, and holds no campaign to resume")
            self._open()
            chosen: list[str] = []
            rounds, number = self.state["rounds"], 0
            table = outcomes([], self.config, self.store)
            while number < len(rounds) or len(chosen) < self.budget:
                if number == len(rounds):
                    picks = self.surrogate.choose(table, min(self.config.batch, self.budget - len(chosen)))
                    rounds.append({formula: picks.loc[formula].round(4).to_dict() for formula in picks.index})
                batch, number = list(rounds[number]), number + 1
                self._save(round=number)
                self._batch(batch, f"Round {number}")
                chosen += batch
                if number == len(rounds):
                    table = self._publish(chosen)
                    self.say(
                        f"Round {number}: {', '.join(batch)}. So far {table.meets_aim.sum()} meet the aim"
                    )
            lowest = {formula: self._lowest(formula, form) for formula, form in table.form.items() if form}
            if finalists := list(lowest.values())[: self.config.finalists]:
                self._compute((replace(phase, kind="hse06") for phase in finalists), "HSE06")
                table = self._publish(chosen)
            structures = {formula: self.store.atoms(phase) for formula, phase in lowest.items()}
            products.write_all(
                self.path, self.config, table, self.reasons, rounds, structures, self.surrogate
            )
            self._save(finished=True)
        return folder.status(self.path)

    def _lowest(self, formula: Any, form: str) -> Phase:
        return next(p for p in forms(formula, self.config.phases, self.config.quasi_random) if p.form == form)
