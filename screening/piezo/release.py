"""Train the shipped model: `python -m deltaks.screening.piezo.release FOLDER_OF_TABLES`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.screening.piezo.fitting import fit_family
from deltaks.screening.piezo.model import SHIPPED, PiezoModel
from deltaks.screening.piezo.response import NETWORK, PROCESS
from deltaks.screening.piezo.samples import BEST_SAMPLES, Samples, concatenate, read_samples
from deltaks.screening.tables.reading import read_table

_TYPOS = {"B0.5Na0.5TiO3": "Bi0.5Na0.5TiO3", "Nb0.975Sb0.25O3": "Nb0.975Sb0.025O3"}


def element_sets(samples: Samples) -> np.ndarray:
    """Each row's elements, as in "K Li Na Nb"."""
    elements = samples.elements
    return np.array([" ".join(elements.columns[row > 0]) for row in elements.to_numpy()], dtype=object)


def compiled_niobates(folder: Path) -> Samples:
    """The KNN table names no publications, so each set of elements stands for one. Repeats count once."""
    table = read_table(folder / "knn_d33_tc.csv", "Component")
    for wrong, right in _TYPOS.items():
        table["Component"] = table["Component"].str.replace(wrong, right)
    samples = read_samples(table)
    samples = samples[samples.text("error") == ""]
    samples = samples[~pd.Series(samples.keys(["d33", "tc"])).duplicated().to_numpy()]
    return samples.with_texts(source=f"{BEST_SAMPLES} " + element_sets(samples))


def titanate_curie_points(folder: Path) -> Samples:
    """Of plain (Ba,Sr)TiO3 ceramics. In a film or a composite, strain and diffusion move the transition."""
    table = read_table(folder / "bst_permittivity.csv").query("form == 'ceramic'")
    source = table.doi.where(table.doi.fillna("") != "", table.reference_no)
    samples = read_samples(table[["formula_as_written", "tc_C"]].assign(doi=source).drop_duplicates())
    return samples[(element_sets(samples) == "Ba Sr Ti") & samples.known.tc.to_numpy()]


def literature(folder: Path) -> dict[str, Samples]:
    """The published rows of each family that has enough publications to hold some out."""
    titanates = read_table(folder / "batio3_d33.csv")
    tables = read_table(folder / "leadfree_d33.csv"), titanates[titanates.site_sums_ok == "1"]
    samples = concatenate(
        [*map(read_samples, tables), compiled_niobates(folder), titanate_curie_points(folder)]
    )
    found = {name: samples[samples.family == name] for name in np.unique(samples.family) if name}
    return {name: rows for name, rows in found.items() if len(set(rows.text("source"))) > 2}


def main(folder: str) -> None:
    families = {
        name: fit_family(rows, (PROCESS, NETWORK))[0] for name, rows in literature(Path(folder)).items()
    }
    model = PiezoModel(families)
    model.save(SHIPPED)
    for table in (model.scores(), model.accuracies(), model.dopant_tests()):
        print(table.to_string(index=False, float_format="{:.4g}".format))


if __name__ == "__main__":
    main(sys.argv[1])
