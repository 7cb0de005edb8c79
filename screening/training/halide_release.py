"""Train the shipped halide models: `python -m deltaks.screening.training.halide_release DATA [TABLE]`.

TABLE is the `table.csv` of a campaign, which then replaces the shipped one.
"""

import sys
from pathlib import Path

import pandas as pd

from deltaks.screening import shipped
from deltaks.screening.electronic import halides
from deltaks.screening.training import small_models

FOLDS = 10
KEPT = (
    "form", "atoms", "hybrid_gap", "hybrid_gap_soc", "direct_gap", "gap_uncertainty", "bulk_modulus",
    "decomposition_energy", "decomposes_to", "formation_energy",
)  # fmt: skip


def main(folder: Path, table: Path | None = None) -> None:
    if table:
        rows = pd.read_csv(table, index_col="formula").dropna(subset="energy").astype({"atoms": int})
        rows[list(KEPT)].sort_index().to_csv(shipped.FOLDER / "halide_perovskites.csv")
    for name, values in halides.computed().items():
        if name in halides.COLUMNS:
            halides.regressor(values.dropna(), FOLDS).save(shipped.FOLDER / f"{name}.safetensors")
    model, _ = small_models.calibration(small_models.experimental_gaps(folder))
    model.save(shipped.FOLDER / "experimental_gap.safetensors")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
