import numpy as np
import pandas as pd
import pytest

from deltaks.screening import assign, screen
from deltaks.screening.training import calibration, datasets, release


@pytest.fixture(scope="module")
def folder(structures):
    return structures.with_name("screening")


def test_bartels_test_rows(folder):
    rows = pd.read_csv(folder / "bartel_abx3.csv").query("not is_train")
    assert ((screen(rows[["formula"]]).perovskite_probability > 0.5) == rows.is_perovskite).mean() >= 0.92


def test_a_short_training_predicts_unseen_formulas(folder):
    data = datasets.load(folder)
    training, test = calibration.split(data)
    assert not set(test.key) & {*training.entries.key, *training.phases.key}
    lowest = datasets.lowest_perovskites(data.entries).query("source == 'mp' and formula == 'CsPbBr3'")
    assert lowest.band_gap.item() < 2.3  # not the δ phase
    predicted = release.uncalibrated(training, networks=1, epochs=15).predict(assign(test.atoms)).values[:, 0]
    assert np.nanmean(np.abs(predicted - test.formation_energy)) < 0.08
