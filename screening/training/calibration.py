"""Sizes the database models' intervals by their errors on compounds and families that they never saw."""

from dataclasses import replace

import numpy as np
import pandas as pd

from deltaks.conformal import quantile
from deltaks.screening import shipped
from deltaks.screening.chemistry.sites import B, assign
from deltaks.screening.energetics import geometry_network, network
from deltaks.screening.energetics.model import USUAL_CONTRAST, Energetics
from deltaks.screening.energetics.network import TARGETS
from deltaks.screening.evaluation import hashed_fold
from deltaks.screening.learning import intervals
from deltaks.screening.learning.storage import Arrays
from deltaks.screening.tolerance import site_factors
from deltaks.screening.training import geometry, site_network
from deltaks.screening.training.datasets import Data, lowest_perovskites

FAMILY_FOLDS, COMPOUND_FOLDS = (0, 1), (0,)  # of ten each, that are held out


def labelled(data: Data) -> pd.DataFrame:
    """The perovskite form of each formula, on the current Materials Project scale."""
    rows = lowest_perovskites(data.entries)
    return rows[(rows.source == "mp") | (rows.family == "A2BX6")]


def split(data: Data) -> tuple[Data, pd.DataFrame]:
    """What to train on, and the labelled rows that are gone from every table of it.

    They are a fifth of the sets of B ions, marked `new_family`, and a tenth of the other formulas.
    """
    entries = data.entries.assign(b_ions=assign(data.entries.atoms).families())
    by_family = entries.b_ions.map(hashed_fold).isin(FAMILY_FOLDS)
    gone = entries.key[by_family | entries.fold.isin(COMPOUND_FOLDS)]
    rows = labelled(replace(data, entries=entries.assign(new_family=by_family)))
    return data.without(gone), rows[rows.key.isin(gone)]


def calibrated(model: Energetics, rows: pd.DataFrame) -> Energetics:
    """With intervals from `rows`, which the model must not have seen."""
    species = site_network.slots(rows)
    mean, spread = model.ensemble.predict(network.describe(species, model.hull))
    return replace(model, widths=_widths(mean[:, :3], rows, model.signs(species, mean, spread)))


def _widths(predicted: np.ndarray, rows: pd.DataFrame, signs: np.ndarray) -> np.ndarray:
    errors = predicted - rows[list(TARGETS)].to_numpy()
    return np.array([intervals.calibrate(e[~np.isnan(e)], signs[~np.isnan(e)]) for e in errors.T])


def ordered_alloys(model: Energetics, data: Data) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Compounds with two ions of one charge on a site; and the mean of their two ends, with its contrast."""
    rows = labelled(data).query("source == 'mp'")
    species, sites = site_network.slots(rows), assign(rows.atoms)
    mixed = (species[:, 0] != species[:, 1]) | (species[:, 2] != species[:, 3])
    mixed &= sites.neutral & ~sites.unlike_charges
    ends = [
        network.describe(species[mixed][:, slots], model.hull) for slots in ([0, 0, 2, 2, 4], [1, 1, 3, 3, 4])
    ]
    first, second = (model.ensemble.predict(end)[0][:, :3] for end in ends)
    return rows[mixed], (first + second) / 2, 1 + np.abs(first - second) / 2 / USUAL_CONTRAST


def complex_perovskites(model: Energetics, data: Data) -> pd.DataFrame:
    """Competing phases such as Ba3MgTa2O9, which have formation energies and are in no training table."""
    phases = data.phases[(data.phases.atoms.map(len) > 3) & ~data.phases.key.isin(data.entries.key)]
    sites = assign(phases.atoms)
    likely = shipped.perovskite_probability(site_factors(sites)["tau"]) > 0.5
    likely &= sites.neutral & (sites.mean(sites.radius, B) > 0.55) & (np.abs(sites.net_charge) < 1e-6)
    prediction = model.predict(sites[likely])
    return phases[likely][prediction.with_spectators & (prediction.withheld == "")]


def mixing_widths(model: Energetics, data: Data) -> np.ndarray:
    """What a mean over end members leaves out, such as mixing energy and bowing, over its contrast.

    No table has the gaps of compounds that need spectators, so those take the figure of plain alloys.
    """
    rows, means, contrast = ordered_alloys(model, data)
    plain = np.array(
        [quantile(scores) for scores in (np.abs(means - rows[list(TARGETS)].to_numpy()) / contrast).T]
    )
    rows = complex_perovskites(model, data)
    prediction = model.predict(assign(rows.atoms))
    energy = quantile(
        np.abs(prediction.values[:, 0] - rows.formation_energy.to_numpy()) / prediction.contrast[:, 0]
    )
    return np.array([plain, [energy, energy, plain[2]]])


def predict_structures(
    data: Data, model: Energetics, weights: Arrays, held_out: pd.DataFrame
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The structures of the held-out formulas, their predictions, and the signs of difficulty of those."""
    rows = geometry.with_structures(data)
    rows = rows[rows.key.isin(held_out.key) & (model.withheld(assign(rows.atoms)) == "")]
    prediction = model.predict(assign(rows.atoms))
    structures = [data.frames[i] for i in rows.frame]
    return rows, *geometry_network.corrected(weights, structures, prediction, rows.perovskite.to_numpy(bool))


def structure_widths(data: Data, model: Energetics, weights: Arrays, held_out: pd.DataFrame) -> np.ndarray:
    rows, values, signs = predict_structures(data, model, weights, held_out)
    return _widths(values, rows, signs)
