"""Train the shipped models of database values: `python -m deltaks.screening.training.release DATA OUT`."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.screening.chemistry.sites import assign
from deltaks.screening.energetics import geometry_network, network
from deltaks.screening.energetics.model import FLOOR, SITE_OF_SLOT, Energetics, difficulty
from deltaks.screening.learning import intervals, storage
from deltaks.screening.species import SYMBOLS
from deltaks.screening.training import geometry, site_network, small_models
from deltaks.screening.training.datasets import CALIBRATION_FOLD, TEST_FOLD, Data, load, lowest_perovskites

CREDIT = "Trained on data of the Materials Project and the OQMD, both CC BY 4.0"


def labelled(data: Data, *folds: int) -> pd.DataFrame:
    """The perovskite form of each formula in `folds`, on the current Materials Project scale."""
    rows = lowest_perovskites(data.entries)
    return rows[rows.fold.isin(folds) & ((rows.source == "mp") | (rows.family == "A2BX6"))]


def uncalibrated(data: Data, networks: int = 4, epochs: int = 80) -> Energetics:
    hull, ensemble = site_network.train(data, networks, epochs)
    rows = lowest_perovskites(data.entries).drop_duplicates("key")
    species = site_network.slots(rows)
    seen = np.zeros((3, len(SYMBOLS), len(SYMBOLS)), dtype=int)
    np.add.at(seen, (SITE_OF_SLOT, species, species[:, 4:]), np.diff(species, prepend=-1) != 0)
    reference = np.random.default_rng(0).permutation(species[rows.source == "mp"])[:32]
    return Energetics(hull, ensemble, np.zeros((3, 11)), seen.clip(max=255).astype(np.uint8), reference)


def calibrated(model: Energetics, rows: pd.DataFrame) -> Energetics:
    """With intervals from `rows`, which the model must not have seen."""
    species = site_network.slots(rows)
    mean, spread = model.ensemble.predict(network.describe(species, model.hull))
    return replace(model, widths=_widths(mean[:, :3], rows, difficulty(species, mean, spread)))


def _widths(predicted: np.ndarray, rows: pd.DataFrame, signs: np.ndarray) -> np.ndarray:
    errors = predicted - rows[list(network.TARGETS)].to_numpy()
    return np.array([intervals.calibrate(e[~np.isnan(e)], signs[~np.isnan(e)]) for e in errors.T])


def predict_structures(
    data: Data, model: Energetics, weights: storage.Arrays, *folds: int
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The structures in `folds`, their predictions, and the signs of difficulty of those."""
    rows = geometry.with_structures(data)
    rows = rows[rows.fold.isin(folds) & (model.withheld(assign(rows.atoms)) == "")]
    prediction = model.predict(assign(rows.atoms))
    formula = np.column_stack([prediction.values, prediction.competing, rows.perovskite.to_numpy(bool)])
    values = np.maximum(
        geometry_network.predict(weights, [data.frames[i] for i in rows.frame], formula), FLOOR
    )
    signs = geometry_network.difficulty(values, formula, prediction.half_width)
    return rows, values, signs


def calibrated_geometry(
    data: Data, model: Energetics, weights: storage.Arrays, *folds: int
) -> storage.Arrays:
    rows, values, signs = predict_structures(data, model, weights, *folds)
    return weights | {"widths": _widths(values, rows, signs)}


def main(folder: Path, out: Path) -> None:
    """The shipped networks learn from every row; their intervals come from twins that saw 80%."""
    out.mkdir(parents=True, exist_ok=True)
    data, held_out = load(folder), (TEST_FOLD, CALIBRATION_FOLD)
    training = data.without_folds(*held_out)
    twin = calibrated(uncalibrated(training), labelled(data, *held_out))
    model = replace(uncalibrated(data), widths=twin.widths)
    model.save(out / "energetics.safetensors", {"credit": CREDIT})
    weights = calibrated_geometry(data, twin, geometry.train(training, twin.hull, twin.ensemble), *held_out)
    weights |= geometry.train(data, model.hull, model.ensemble)
    storage.write(out / "geometry.safetensors", "geometry", {"credit": CREDIT}, weights)
    storage.write(out / "tau.safetensors", "tau", {}, {"line": small_models.tau_line(folder)})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
