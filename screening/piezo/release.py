"""Train the shipped model: `python -m deltaks.screening.piezo.release FOLDER_OF_TABLES`."""

import sys
from pathlib import Path

import numpy as np

from deltaks.screening.piezo.fitting import fit_family
from deltaks.screening.piezo.model import SHIPPED, PiezoModel
from deltaks.screening.piezo.response import NETWORK, PROCESS
from deltaks.screening.piezo.samples import Samples, concatenate, read_samples
from deltaks.screening.tables.reading import read_table


def literature(folder: Path) -> dict[str, Samples]:
    """The published rows of each family that has enough publications to hold some out."""
    titanates = read_table(folder / "batio3_d33.csv")
    tables = read_table(folder / "leadfree_d33.csv"), titanates[titanates.site_sums_ok == "1"]
    samples = concatenate([read_samples(table) for table in tables])
    found = {name: samples[samples.family == name] for name in np.unique(samples.family) if name}
    return {name: rows for name, rows in found.items() if len(set(rows.text("source"))) > 2}


def main(folder: str) -> None:
    families = {
        name: fit_family(rows, (PROCESS, NETWORK))[0] for name, rows in literature(Path(folder)).items()
    }
    model = PiezoModel(families)
    model.save(SHIPPED)
    for table in (model.scores(), model.accuracies()):
        print(table.to_string(index=False, float_format="{:.4g}".format))


if __name__ == "__main__":
    main(sys.argv[1])
