"""Whole fits, on the labels of two-atom salts."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from deltaks.calculators import DeltaKS
from deltaks.errors import InputError
from deltaks.model.functional import DeltaModel
from deltaks.model.storage import load_model, save_model
from deltaks.training import calibration
from deltaks.training.evaluation import evaluate
from deltaks.training.geometric_fit import Schedule
from deltaks.training.labels import read_labels
from deltaks.training.train import Recipe, train

QUICK = Recipe(rounds=1, schedule=Schedule(steps=40))


@pytest.fixture(scope="module")
def salts(root):
    """For each halide, its caesium salts."""
    labels = [
        label for label in read_labels([root / "tests/training/format-1/labels.db"]) if len(label.atoms) == 2
    ]
    return {x: [label for label in labels if x in label.atoms.symbols] for x in ("Br", "I")}


@pytest.fixture(scope="module")
def iodides(root):
    """The three forms of CsI among the shipped model's labels."""
    labels = read_labels([root / "data/labels/train.db"])
    return [label for label in labels if label.atoms.get_chemical_formula() == "CsI"]


@pytest.fixture(scope="module")
def unseen(root):
    """For each halide, a cell of its caesium salt that no model here is trained on."""
    labels = read_labels([root / "data/labels/test-products.db"])
    return {x: [own for own in labels if set(own.atoms.symbols) == {"Cs", x}] for x in ("Br", "I")}


def foreign(label, number, **changes):
    """The same result from a code with another zero of energy."""
    provenance, result = (
        replace(label.provenance, source="other"),
        replace(label.hse06, energy=label.hse06.energy + 500),
    )
    return replace(label, key=f"k{number}", provenance=provenance, hse06=replace(result, **changes))


@pytest.fixture(scope="module")
def iodide(iodides):
    first, second, _ = iodides
    bare = {
        "band_kpoints": np.zeros((0, 3)),
        "mesh_points": 0,
        "pbe": replace(first.pbe, bands=first.pbe.bands[:0]),
    }
    lacking = [
        replace(foreign(first, 1, gap=np.nan, bands=first.hse06.bands[:0]), **bare),
        foreign(second, 2, energy=np.nan, forces=np.full((2, 3), np.nan), stress=np.full(6, np.nan)),
    ]
    return train([*iodides, *lacking], QUICK)


def test_missing_values_are_masked_and_each_source_has_its_zero(unseen, iodide):
    masked = iodide.description.training["masked"]
    assert masked == {"energy": ["k2"], "forces": ["k2"], "stress": ["k2"], "bands": ["k1"]}
    errors = evaluate(iodide, unseen["I"]).errors("delta")
    assert errors["gap"] < 0.05 and errors["energy"] < 0.01


def test_an_element_is_added_without_changing_the_others(root, salts, unseen):
    whole = load_model(root / "tests/training/format-1/model")
    assert whole.description.elements[0] == "Br"
    start = DeltaModel(replace(whole.description, elements=whole.description.elements[1:]))
    for name, values in start.state_dict().items():
        source = whole.state_dict()[name]
        for axis in np.flatnonzero(np.subtract(source.shape, values.shape)):
            source = torch.tensor(np.delete(source.numpy(), source.shape[axis] - 6, axis))
        values.copy_(source)
    model = train(salts["Br"], QUICK, start=start)
    assert model.description.elements == (*start.description.elements, "Br")
    atoms = salts["I"][0].atoms
    before, after = (DeltaKS(model=m, kpts=(2, 2, 2)).get_potential_energy(atoms) for m in (whole, model))
    assert after == pytest.approx(before, abs=1e-4)
    assert evaluate(model, unseen["Br"]).errors("delta")["gap"] < 0.05
    unfitted = evaluate(model, salts["I"][:1])  # the baselines have no energy zero for iodine
    assert "energy" in unfitted.errors("delta") and set(unfitted.errors("pbe")) >= {"gap", "forces"}
    assert "energy" not in unfitted.errors("pbe") | unfitted.errors("line")


def test_the_deepks_architecture_opens_the_gap(iodides, unseen, tmp_path):
    save_model(train(iodides, replace(QUICK, architecture="deepks")), tmp_path)
    evaluation = evaluate(load_model(tmp_path), unseen["I"])
    assert evaluation.errors("delta")["gap"] < evaluation.errors("pbe")["gap"] / 4
    with pytest.raises(InputError, match="only a polynomial"):
        train(iodides, QUICK, start=load_model(tmp_path))


def test_a_model_of_format_1_still_gives_its_numbers(root, salts):
    model = load_model(root / "tests/training/format-1/model")
    evaluation = evaluate(model, salts["I"][:1])
    assert evaluation.errors("delta")["gap"] < 0.02 and evaluation.errors("delta")["energy"] < 2e-3
    assert evaluation.aligned == [] and evaluation.coverage() == {}


@given(st.integers(0, 2**31))
def test_calibrated_intervals_cover_fresh_errors(seed):
    rng = np.random.default_rng(seed)
    spreads = rng.lognormal(size=4000)
    errors = rng.standard_t(4, 4000) * np.hypot(3 * spreads, 2)
    factor, floor = calibration.gap_scales(errors[:2000], spreads[:2000])
    assert np.mean(
        np.abs(errors) < np.hypot(factor * spreads, floor), where=np.arange(4000) >= 2000
    ) == pytest.approx(0.9, abs=0.04)


def test_a_bias_after_the_scf_widens_the_floor():
    errors = np.append(np.random.default_rng(0).normal(-4, 3, 500), np.nan)
    floor = calibration.self_consistent_floor(1.0, errors)
    assert np.mean(np.abs(errors[:-1]) < floor) == pytest.approx(0.9, abs=0.02)
    assert calibration.self_consistent_floor(1.0, errors[-1:]) == 1.0
