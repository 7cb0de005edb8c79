"""The tables, models and structures that a campaign leaves in its folder."""

from pathlib import Path

import ase.io
import pandas as pd
from ase import Atoms

from deltaks.io.files import write_whole
from deltaks.screening.electronic import halides
from deltaks.screening.explanation import explain
from deltaks.screening.tables.writing import write_table
from deltaks.workflows.campaign import folder, report
from deltaks.workflows.campaign.config import Config
from deltaks.workflows.campaign.ranking import SCALES, needed
from deltaks.workflows.campaign.surrogate import FEWEST, Surrogate

EXPLAINED = 24  # of the ranked compounds


def write_ranking(table: pd.DataFrame, path: Path) -> None:
    rows = table.round(4).astype({"atoms": "Int64"}).reset_index()
    rows.insert(0, "rank", pd.Series(range(1, len(rows) + 1), dtype="Int64").where(rows.energy.notna()))
    rows.insert(2, "meets_aim", rows.pop("meets_aim"))
    write_table(rows, path / folder.TABLE)


def _others(table: pd.DataFrame, reasons: pd.Series, surrogate: Surrogate) -> pd.DataFrame:
    """What was not computed: its predictions, or why it is left out."""
    others = reasons.drop(table.index).rename("left_out").rename_axis("formula").to_frame()
    waiting = others.index[others.left_out == ""]
    if len(waiting) and (models := surrogate.fit(table)):
        predicted = surrogate.predict(models, waiting)
        others = others.join([predicted[0], predicted[1].add_suffix("_sd")])
    return others.round(4).reset_index()


def write_all(
    path: Path, config: Config, table: pd.DataFrame, reasons: pd.Series, rounds: list[dict],
    structures: dict[str, Atoms], surrogate: Surrogate,
) -> None:  # fmt: skip
    write_table(_others(table, reasons, surrogate), path / "not_computed.csv")
    for name in "models", "structures":
        (path / name).mkdir(exist_ok=True)
    files = {formula: path / "structures" / f"{formula}.cif" for formula in structures}
    for formula, atoms in structures.items():
        ase.io.write(files[formula], atoms)
    explanations = []
    for target in [*SCALES, "formation_energy"]:
        if len(known := surrogate.known(table, target)) >= FEWEST and known.std() > 0:
            model = halides.regressor(known)
            model.save(path / "models" / f"{target}.safetensors")
            if target in needed(config.aim) and len(own := table[target].dropna()):
                explanations.append(explain(own.index[:EXPLAINED], model=model))
    page = report.page(config.aim, table, reasons[reasons != ""], rounds, files, explanations)
    write_whole(path / "report.html", page)
