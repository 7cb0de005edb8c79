"""The loop's decisions, with stand-ins for its costly steps. test_training.py runs the steps themselves."""

import json
from dataclasses import replace

import numpy as np
import pytest

from deltaks.errors import InputError, NoGapError
from deltaks.model.storage import load_model
from deltaks.training import labelling
from deltaks.training.baselines import quantities
from deltaks.training.evaluation import compare
from deltaks.training.labels import read_labels
from deltaks.workflows import model_report
from deltaks.workflows.iterate import loop as iterate
from deltaks.workflows.iterate.config import read_config


class Killed(BaseException):
    pass


@pytest.fixture
def loop(root, tmp_path, monkeypatch):
    """Rounds have gap errors of 0.3, 0.1, 0.2, 0.15, 0.01; the fifth cell has no gap."""
    stored, computed = next(l for l in read_labels([root / "data/labels/test.db"]) if len(l.atoms) == 5), []

    def compute(atoms, settings):
        if len(computed) == run.dies_at:
            raise Killed
        computed.append(key := labelling.key_of(atoms, settings))
        if len(computed) == 5:
            raise NoGapError
        return replace(stored, key=key, atoms=atoms)

    def train(labels, *_):
        model = load_model()
        model.description.training.update(labels=[label.key for label in labels], failed={})
        return model

    def evaluate(model, labels, *_):
        error = {2: 0.3, 3: 0.1, 5: 0.2, 7: 0.15, 9: 0.01}[len(model.description.training["labels"])]
        return compare(
            model, labels, [quantities(l, replace(l.hse06, gap=l.hse06.gap + error)) for l in labels]
        )

    def run(text=""):
        config = 'b_site = "Pb"\nphases = ["cubic"]\nbatch = 2\nvalidation = 2\ncandidates = 1\n'
        (tmp_path / "run.toml").write_text(config + text)
        return iterate.Iteration(
            read_config(tmp_path / "run.toml"), tmp_path / "run", say=run.said.append
        ).run()

    monkeypatch.setattr(labelling, "compute_label", compute)
    monkeypatch.setattr(iterate, "train", train)
    monkeypatch.setattr(iterate, "evaluate", evaluate)
    monkeypatch.setattr(model_report, "parity_figure", lambda _: model_report.Figure((1, 1)))
    run.dies_at, run.computed, run.said = None, computed, []
    return run


def test_it_resumes_keeps_the_best_round_and_stops(loop, tmp_path):
    for loop.dies_at in 1, 5, 7:
        with pytest.raises(Killed):
            loop()
    loop.dies_at = None
    summary = loop()
    np.testing.assert_allclose([r["mae"]["gap"] for r in summary["rounds"]], [0.3, 0.1, 0.2, 0.15])
    assert summary["best"] == 2 and len(load_model(tmp_path / "run/best").description.training["labels"]) == 3
    assert len(loop.computed) == len(set(loop.computed)) == 10
    assert ["no band gap" in cause for cause in summary["failed"].values()] == [True]
    assert sum("rolled back to round 2" in line for line in loop.said) == 2

    assert loop("patience = 3\nrounds = 5")["best"] == 5
    assert json.loads((tmp_path / "run/best/errors.json").read_text())["mae"]["delta"][
        "gap"
    ] == pytest.approx(0.01)
    with pytest.raises(InputError, match="another seed"):
        loop("seed = 1")


@pytest.mark.parametrize(
    "text, cause",
    [
        ("epochs = 3", "unknown key epochs"),
        ("rounds = 0", "whole number"),
        ("rounds = ", "not a TOML file"),
        ("x_site = [1]", "list of names"),
        ('x_site = "N"', "no bond length is known for N"),
        ('kspacing = "fine"', "positive number"),
        ('start = "missing"', "no model"),
    ],
)
def test_a_bad_config_is_refused_before_anything_is_written(loop, tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        loop(text)
    assert not (tmp_path / "run").exists()
