from dataclasses import replace

import ase.db
import numpy as np
import pytest

from deltaks.errors import InputError
from deltaks.model.storage import load_model
from deltaks.settings import Settings
from deltaks.training.description import check_alike
from deltaks.training.evaluation import evaluate
from deltaks.training.labelling import compute_label, key_of
from deltaks.training.labels import LabelStore, read_labels


@pytest.fixture(scope="module")
def held_out(root):
    return read_labels([root / "data/labels/test.db"])


@pytest.fixture(scope="module")
def iodides(held_out):
    return [
        label for label in held_out if len(label.atoms) == 5 and not {"Cl", "Br"} & set(label.atoms.symbols)
    ]


def test_the_shipped_model_was_trained_on_the_training_labels_alone(root, held_out):
    trained = set(load_model().description.training["labels"])
    assert trained == {label.key for label in read_labels([root / "data/labels/train.db"])}
    assert len(trained) >= 80 and not trained & {label.key for label in held_out}


def test_the_engine_still_gives_a_stored_label(root):
    """Stored forces hold the pull of a coarser mesh, which both methods share and training never sees."""
    labels = read_labels([root / "data/labels/test-eighteen.db"])
    stored = next(label for label in labels if label.atoms.get_chemical_formula("metal") == "CsPbI3")
    label = compute_label(stored.atoms, Settings(kpts=stored.kpoints, corrections=False))
    assert key_of(stored.atoms, Settings(kspacing=0.2)) == stored.key
    assert label.provenance.fingerprints == stored.provenance.fingerprints
    for new, old in (label.pbe, stored.pbe), (label.hse06, stored.hse06):
        assert new.energy == pytest.approx(old.energy, abs=1e-3)
        assert new.gap == pytest.approx(old.gap, abs=1e-3)
        np.testing.assert_allclose(new.forces, old.forces, atol=2e-3)
    learned, expected = (one.hse06.forces - one.pbe.forces for one in (label, stored))
    np.testing.assert_allclose(learned, expected, atol=1e-3)


def test_the_shipped_model_on_unseen_cells(held_out):
    chosen = held_out[:3] + [next(label for label in held_out if len(label.atoms) == 10)]
    evaluation = evaluate(load_model(), chosen)
    errors = evaluation.errors("delta")
    assert errors["gap"] < 0.010 and errors["direct_gaps"] < 0.015
    assert errors["energy"] < 1e-3 and errors["forces"] < 0.007
    assert evaluation.errors("pbe")["gap"] > 0.3 and evaluation.seen == 0


def test_a_label_is_stored_whole_and_ase_reads_it(held_out, tmp_path):
    store, label = LabelStore(tmp_path / "new/labels.db"), held_out[0]
    store.add(label)
    store.add(label)
    (read,) = store.read()
    assert label.key in store and read.atoms == label.atoms and read.provenance == label.provenance
    np.testing.assert_array_equal(read.hse06.bands, label.hse06.bands)
    np.testing.assert_array_equal(ase.db.connect(store.path).get_atoms(1).get_forces(), label.hse06.forces)


def test_other_files_are_refused_and_left_alone(cubic, tmp_path):
    (path := tmp_path / "notes.db").write_text("not a database " * 20)
    with pytest.raises(InputError, match="cannot be opened"):
        LabelStore(path)
    assert path.read_text() == "not a database " * 20
    ase.db.connect(path := tmp_path / "plain.db").write(cubic)
    with pytest.raises(InputError, match="not written by"):
        read_labels([path])


def test_labels_in_different_bases_are_not_fitted_together(iodides):
    first = iodides[0]
    other = replace(first, provenance=replace(first.provenance, fingerprints={"I": "other"}))
    with pytest.raises(InputError, match="another basis"):
        check_alike([first, other])
    other = replace(first, provenance=replace(first.provenance, target="PBE0"))
    with pytest.raises(InputError, match="result of PBE0"):
        check_alike([first, other])
