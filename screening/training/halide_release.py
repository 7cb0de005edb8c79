"""Train the shipped halide models: `python -m deltaks.screening.training.halide_release DATA [TABLE]`.

TABLE is the `table.csv` of a campaign, which then replaces the shipped one. The measured gaps are in DATA
and in the folder `gaps` beside it.
"""

import sys
from pathlib import Path

import pandas as pd

from deltaks.screening import shipped
from deltaks.screening.electronic import halides, measured
from deltaks.screening.electronic.descriptors import GAPS
from deltaks.screening.training import measured_gaps

KEPT = (
    "form", "atoms", "hybrid_gap", "hybrid_gap_soc", "direct_gap", "gap_uncertainty", "bulk_modulus",
    "decomposition_energy", "decomposes_to", "formation_energy",
)  # fmt: skip


def main(folder: Path, table: Path | None = None) -> None:
    if table:
        rows = pd.read_csv(table, index_col="formula").dropna(subset="energy").astype({"atoms": int})
        rows["decomposition_energy"] = rows.get("halide_decomposition_energy", rows.decomposition_energy)
        rows[list(KEPT)].sort_index().to_csv(shipped.FOLDER / "halide_perovskites.csv")
    rows = halides.computed()
    for name in halides.COLUMNS:
        model = halides.regressor(rows[name].dropna(), refit=True)
        if name in GAPS:  # how far Δ-KS itself may be from another code's HSE06
            model.header["label_error"] = rows.gap_uncertainty.median()
        model.save(shipped.FOLDER / f"{name}.safetensors")
    gaps = measured_gaps.train(folder, folder.resolve().with_name("gaps"))
    gaps.save(shipped.FOLDER / f"{measured.NAME}.safetensors")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
