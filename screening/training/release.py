"""Train the shipped models of database values: `python -m deltaks.screening.training.release DATA OUT`.

With `--keep-networks`, the networks in OUT stay, and only their intervals are made again. Users' models with
the `halide` or `measured` descriptors hold weights for what those networks predict.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from deltaks.screening.energetics.hull import Hull
from deltaks.screening.energetics.model import SITE_OF_SLOT, Energetics
from deltaks.screening.energetics.network import Ensemble
from deltaks.screening.learning import storage
from deltaks.screening.species import SYMBOLS
from deltaks.screening.training import calibration, geometry, site_network, small_models
from deltaks.screening.training.datasets import Data, load, lowest_perovskites

CREDIT = {"credit": "Trained on data of the Materials Project and the OQMD, both CC BY 4.0"}


def uncalibrated(data: Data, networks: int = 4, epochs: int = 80) -> Energetics:
    return with_domain(data, *site_network.train(data, networks, epochs))


def with_domain(data: Data, hull: Hull, ensemble: Ensemble) -> Energetics:
    rows = lowest_perovskites(data.entries).drop_duplicates("key")
    species = site_network.slots(rows)
    seen = np.zeros((3, len(SYMBOLS), len(SYMBOLS)), dtype=int)
    np.add.at(seen, (SITE_OF_SLOT, species, species[:, 4:]), np.diff(species, prepend=-1) != 0)
    families = np.zeros((len(SYMBOLS), len(SYMBOLS)), bool)
    families[species[:, 2], species[:, 3]] = True
    reference = np.random.default_rng(0).permutation(species[rows.source == "mp"])[:32]
    seen, families = seen.clip(max=255).astype(np.uint8), families | families.T
    return Energetics(hull, ensemble, seen, families, reference, np.zeros((3, 12)), np.zeros((2, 3)))


def main(folder: Path, out: Path, keep_networks: bool = False) -> None:
    """The shipped networks learn from every row. Their intervals come from twins that saw about 70%."""
    out.mkdir(parents=True, exist_ok=True)
    data = load(folder)
    training, held_out = calibration.split(data)
    twin = calibration.calibrated(uncalibrated(training), held_out)
    if keep_networks:
        kept = Energetics.load(out / "energetics.safetensors")
        model = with_domain(data, kept.hull, kept.ensemble)
        weights = storage.read(out / "geometry.safetensors", "geometry")[1]
    else:
        model = uncalibrated(data)
        weights = geometry.train(data, model.hull, model.ensemble)
    model = replace(model, widths=twin.widths)
    model = replace(model, mixing_widths=calibration.mixing_widths(model, data))
    model.save(out / "energetics.safetensors", CREDIT)
    twin_weights = geometry.train(training, twin.hull, twin.ensemble)
    weights["widths"] = calibration.structure_widths(data, twin, twin_weights, held_out)
    storage.write(out / "geometry.safetensors", "geometry", CREDIT, weights)
    storage.write(out / "tau.safetensors", "tau", {}, {"line": small_models.tau_line(folder)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--keep-networks", action="store_true")
    main(*vars(parser.parse_args()).values())
