"""The folders of tables and figures that `piezo fit` and `piezo suggest` write."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from deltaks.screening.learning.storage import FILE_NAME
from deltaks.screening.piezo.response import MEDIAN
from deltaks.screening.reports import figure, parity
from deltaks.screening.tables.writing import write_table

if TYPE_CHECKING:
    from deltaks.screening.piezo.fitting import Fit
    from deltaks.screening.piezo.suggestion import Suggestions

FIT_TABLES = ("scores.csv", "rows.csv", "accuracy.csv", "confusion.csv")
SUGGEST_TABLES = ("proposals.csv", "candidates.csv")
_AXES = {
    "d33": "d33 (pC/N)", "td": "Td (°C)", "tc": "Tc (°C)", "permittivity": "relative permittivity",
    "past_cliff": "probability of being past the cliff",
}  # fmt: skip


def write_fit(result: Fit, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    result.model.save(folder / FILE_NAME)
    counts = [
        {"family": family, "label": label, "measured": measured, "predicted": predicted, "rows": rows}
        for (family, label), held in result.structure.items()
        for (measured, predicted), rows in held.confusion(label).stack().items()
    ]
    confusion = pd.DataFrame(counts, columns=["family", "label", "measured", "predicted", "rows"])
    tables = result.model.scores(), result.rows, result.model.accuracies(), confusion
    for name, table in zip(FIT_TABLES, tables, strict=True):
        write_table(table.round(4), folder / name)
    panels = len(result.held_out)
    with figure(folder / "parity.png", (3.6 * panels, 3.6), 1, panels, squeeze=False) as grid:
        for axes, ((family, target), held) in zip(grid.flat, result.held_out.items(), strict=True):
            kind = result.model.families[family].responses[target].kind
            axes.set_title(f"{family}, held out")
            if kind == MEDIAN:
                axes.text(0.5, 0.5, f"no model of {target} beats the median", ha="center")
                axes.set_axis_off()
            else:
                pairs = pd.DataFrame(
                    {"y": held.samples.values[target], "p": held.values(target, kind)}
                ).dropna()
                parity(axes, pairs.y, pairs.p, _AXES[target])


def _trade_off(axes: Any, result: Suggestions) -> None:
    """d33 against Td or Tc; against the risk of the cliff, or the rank, where neither is a prediction."""
    rows, best = result.candidates.dropna(subset="d33"), result.proposals
    rows = rows[rows.family == best.family[0]]
    minima = {"td": result.min_td, "tc": result.min_tc}
    predicted = [name for name in minima if best[f"{name}_basis"].isin(["model", "extrapolated"]).all()]
    if predicted:
        across = next((name for name in predicted if minima[name] is not None), predicted[0])
    elif best.past_cliff.notna().all():
        across = "past_cliff"
    else:
        across, best = "rank", best.assign(rank=best.index + 1)
        axes.set_xticks(best["rank"])
    if across in rows:
        style = {"s": 9, "alpha": 0.4, "linewidths": 0, "vmin": 0, "vmax": 1, "cmap": "coolwarm"}
        points = axes.scatter(rows[across], rows.d33, c=rows.past_cliff.fillna(0), **style)
        if rows.past_cliff.notna().any():
            axes.figure.colorbar(points, label=_AXES["past_cliff"])

    def bars(name: str) -> Any:
        if f"{name}_low" not in best:
            return None
        return [best[name] - best[f"{name}_low"], best[f"{name}_high"] - best[name]]

    axes.errorbar(
        best[across], best.d33, bars("d33"), bars(across), "ko", elinewidth=0.6, label="proposals, 90%"
    )
    for rank, place in enumerate(zip(best[across], best.d33, strict=True), 1):
        axes.annotate(str(rank), place, xytext=(4, 4), textcoords="offset points")
    if minima.get(across) is not None:
        axes.axvline(minima[across], color="grey", linestyle="--", label=f"minimum {across.capitalize()}")
    axes.set(xlabel=_AXES.get(across, across), ylabel=_AXES["d33"])
    axes.legend()


def write_suggestions(result: Suggestions, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in zip(SUGGEST_TABLES, (result.proposals, result.candidates), strict=True):
        write_table(table, folder / name)
    (folder / "d33_td.png").unlink(missing_ok=True)  # an earlier run's must not pass for this one's
    if result.ranked:
        with figure(folder / "d33_td.png", (7, 4.5)) as axes:
            _trade_off(axes, result)
