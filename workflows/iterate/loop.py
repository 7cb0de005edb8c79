"""Sample, label, fit, test, and again. All state is in one folder, so a killed run resumes."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.units import GPa

from deltaks.errors import ConvergenceError, DeltaKSError, InputError
from deltaks.io.files import replacing, write_json, write_whole
from deltaks.io.folders import claimed, is_empty
from deltaks.io.structures import read_structures
from deltaks.jobs import Runner, serial
from deltaks.model.functional import DeltaModel
from deltaks.model.storage import load_model, save_model
from deltaks.settings import Settings
from deltaks.training import sampling
from deltaks.training.evaluation import Evaluation, evaluate
from deltaks.training.geometric_fit import Schedule
from deltaks.training.labelling import key_of, label_all
from deltaks.training.labels import Label, LabelStore, read_labels
from deltaks.training.selection import least_certain
from deltaks.training.train import Recipe, train
from deltaks.workflows import model_report
from deltaks.workflows.iterate.config import Config

# Errors of these sizes count alike in a round's score.
SCALES = {"gap": 0.015, "direct_gaps": 0.025, "energy": 1e-3, "forces": 0.015, "stress": 0.02 * GPa}
LEAST_GAIN = 0.03  # a score must fall by this share to count as still falling
MAY_CHANGE = "rounds", "patience"


def score(evaluation: Evaluation) -> float:
    errors = evaluation.errors("delta")
    return math.inf if evaluation.failed else float(np.mean([errors[name] / SCALES[name] for name in errors]))


@dataclass
class Iteration:
    config: Config
    folder: Path
    device: str = "cpu"
    runner: Runner = serial
    say: Callable[[str], None] = print

    def __post_init__(self) -> None:
        config, self.path = self.config, self.folder / "state.json"
        self.start = load_model(config.start) if config.start else None
        trained = self.start.description if self.start else config
        self.settings = Settings(
            "pbe", kspacing=config.kspacing, cutoff=config.cutoff, basis=config.basis or trained.basis,
            pseudo=config.pseudo or trained.pseudo, device=self.device,
        )  # fmt: skip
        self.settings.options()
        self.structures = [atoms for file in config.structures for atoms in read_structures(Path(file))]
        self.given = read_labels(list(map(Path, config.labels))) if config.labels else []
        self._cells(0, int(config.samples))  # refuses bad sites before anything is written

    def _open(self) -> None:
        config = self.config
        fixed = json.loads(json.dumps({k: v for k, v in asdict(config).items() if k not in MAY_CHANGE}))
        self.state: dict[str, Any] = {"config": fixed, "rounds": [], "failed": {}}
        if self.path.exists():
            self.state = json.loads(self.path.read_bytes())
            if changed := [name for name in fixed if fixed[name] != self.state["config"].get(name)]:
                raise InputError(
                    f"{self.folder} was started with another {', '.join(changed)}: choose a new folder"
                )
        elif not is_empty(self.folder):
            raise InputError(f"{self.folder} is not empty, and holds no run to resume")
        self._save()

    def _save(self) -> None:
        write_json(self.path, self.state, indent=1)

    def _cells(self, stream: int, count: int) -> list[Atoms]:
        config, rng = self.config, np.random.default_rng((self.config.seed, stream))
        sites = config.a_site, config.b_site, config.x_site
        return sampling.generate(rng, count, self.structures, sites, config.phases) if count else []

    def _labelled(self, cells: list[Atoms], name: str) -> list[Label]:
        """Every label of a database, after adding those of `cells`. A cell that failed is not tried again."""
        store, failed = LabelStore(self.folder / name), self.state["failed"]
        cells = [atoms for atoms in cells if key_of(atoms, self.settings) not in failed]
        for index, outcome in label_all(cells, self.settings, store, self.runner):
            if isinstance(outcome, DeltaKSError):
                failed[key := key_of(cells[index], self.settings)] = f"{cells[index].symbols}: {outcome}"
                ase.io.write(self.folder / f"failed-{key}.extxyz", cells[index])
                self._save()
                self.say(f"No label for {key}, {failed[key]}")
        return sorted(store.read(), key=lambda label: label.key)

    def _validation(self) -> list[Label]:
        if self.config.samples:
            return self._labelled(self._cells(0, self.config.validation), "validation.db")
        if len(self.given) <= self.config.validation:
            raise InputError(
                f"{len(self.given)} labels leave none to fit beside {self.config.validation} for validation"
            )
        order = np.random.default_rng(self.config.seed).permutation(len(self.given))
        return [self.given[index] for index in order[: self.config.validation]]

    def _batch(self, number: int) -> list[Atoms]:
        """Chosen once, by the best model so far, and then read back."""
        path, config = self.folder / f"round-{number}" / "cells.extxyz", self.config
        if not (config.samples and config.batch):
            return []
        if not path.exists():
            cells = self._cells(number, config.batch * config.candidates)
            path.parent.mkdir(exist_ok=True)
            chosen = least_certain(self._model(self.best), cells, config.batch, self.device, self.runner)
            with replacing(path) as draft:
                ase.io.write(draft, chosen)
        return read_structures(path)

    def _model(self, record: dict[str, Any] | None) -> DeltaModel | None:
        return load_model(self.folder / f"round-{record['round']}") if record else None

    @property
    def best(self) -> dict[str, Any] | None:
        return min(
            (r for r in self.state["rounds"] if r["score"] is not None),
            key=lambda r: r["score"],
            default=None,
        )

    def _falling(self) -> bool:
        scores = [math.inf if r["score"] is None else r["score"] for r in self.state["rounds"]]
        earlier, recent = scores[: -self.config.patience], scores[-self.config.patience :]
        return not earlier or min(recent) < (1 - LEAST_GAIN) * min(earlier)

    def _round(self, number: int, validation: list[Label]) -> None:
        """Round 0 is the starting model as it is."""
        record: dict[str, Any] = {"round": number, "labels": 0, "score": None}
        folder, model, held = self.folder / f"round-{number}", self.start, {label.key for label in validation}
        try:
            if number:
                labels = [
                    l
                    for l in self.given + self._labelled(self._batch(number), "train.db")
                    if l.key not in held
                ]
                record["labels"] = len(labels)
                if not labels:
                    raise ConvergenceError("no cell has a label yet")
                recipe = Recipe(schedule=Schedule(self.config.steps))
                model = train(labels, recipe, self.device, self.runner, self.start)
            assert model is not None
            if unseen := {s for label in validation for s in label.atoms.symbols} - set(
                model.description.elements
            ):
                raise ConvergenceError(f"no training label has {', '.join(sorted(unseen))} yet")
            evaluation = evaluate(model, validation, self.device, self.runner)
        except ConvergenceError as error:
            record["failed"] = {f"round {number}": str(error)}
        else:
            save_model(model, folder)
            model_report.write_errors(evaluation, folder)
            model_report.write_card(model, evaluation, folder)
            failed = (model.description.training["failed"] if number else {}) | evaluation.failed
            record |= {"mae": evaluation.errors("delta"), "failed": failed}
            record["score"] = score(evaluation) if math.isfinite(score(evaluation)) else None
        self.state["rounds"].append(record)
        self._save()
        self.say(describe_round(record, self.best))

    def _publish(self) -> None:
        if (best := self.best) and (model := self._model(best)):
            save_model(model, self.folder / "best")
            for name in "card.md", "errors.json", "parity.png":
                source = self.folder / f"round-{best['round']}" / name
                write_whole(self.folder / "best" / name, source.read_bytes())

    def run(self) -> dict[str, Any]:
        """Returns the rounds, the best one's number, and the cells that got no label."""
        with claimed(self.folder, "iterate"):
            self._open()
            return self._rounds()

    def _rounds(self) -> dict[str, Any]:
        if not (validation := self._validation()):
            raise ConvergenceError(f"no validation cell got a label; {self.path} has the causes")
        rounds, elements = self.state["rounds"], {s for label in validation for s in label.atoms.symbols}
        if not rounds and self.start and elements <= set(self.start.description.elements):
            self._round(0, validation)
        last = self.config.rounds if self.config.samples and self.config.batch else 1
        self._publish()
        while (number := rounds[-1]["round"] + 1 if rounds else 1) <= last and self._falling():
            self._round(number, validation)
            self._publish()
        if self.best is None:
            raise ConvergenceError(f"no round gave a usable model; {self.path} has the causes")
        return {"best": self.best["round"], "rounds": rounds, "failed": self.state["failed"]}


def describe_round(record: dict[str, Any], best: dict[str, Any] | None) -> str:
    verdict = (
        "the best so far"
        if record is best
        else "rolled back" + (f" to round {best['round']}" if best else "")
    )
    result = "no score" if record["score"] is None else f"score {record['score']:.2f}"
    failures = "".join(f"\n  {name}: {cause}" for name, cause in record["failed"].items())
    return f"Round {record['round']}: {record['labels']} labels, {result}; {verdict}{failures}"
