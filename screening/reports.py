"""The folders of tables and figures that `fit` and `explain` write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import pyplot, rc_context

from deltaks.screening.tables.writing import write_table

if TYPE_CHECKING:
    from deltaks.screening.fitting import Fit
    from deltaks.screening.learning.shapley import Explanation

FIT_TABLES = ("models.csv", "descriptor_sets.csv", "rows.csv", "descriptors.csv")
EXPLAIN_TABLES = ("shap_values.csv", "descriptor_values.csv", "interactions.csv", "skipped.csv")


@contextmanager
def figure(
    path: Path, size: tuple[float, float], rows: int = 1, columns: int = 1, **layout: Any
) -> Iterator[Any]:
    """Axes that are saved at `path` on leaving. A `$` in a user's column name stays text."""
    with rc_context({"text.parse_math": False, "font.size": 9}), pyplot.ioff():
        canvas, axes = pyplot.subplots(rows, columns, figsize=size, **layout)
        try:
            yield axes
            canvas.tight_layout()
            canvas.savefig(path, dpi=110)
        finally:
            pyplot.close(canvas)


def _heat_map(axes: Any, matrix: pd.DataFrame, label: str, **style: Any) -> None:
    axes.figure.colorbar(axes.imshow(matrix, **style), label=label, shrink=0.7)
    axes.set_xticks(range(len(matrix)), matrix.columns, rotation=90)
    axes.set_yticks(range(len(matrix)), matrix.index)


def parity(axes: Any, true: Any, predicted: Any, name: str) -> None:
    axes.scatter(true, predicted, s=8, alpha=0.6, linewidths=0)
    axes.axline((np.mean(true),) * 2, slope=1, color="black", linewidth=0.8)
    axes.set(xlabel=name, ylabel="predicted")


def write_fit(result: Fit, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    result.model.save(folder / "model.safetensors")
    for name, table in zip(
        FIT_TABLES, (result.models, result.descriptor_sets, result.rows, result.columns), strict=True
    ):
        write_table(table.round(6), folder / name)
    target, rows = result.model.target, result.rows.dropna(subset="predicted")
    strength = result.columns.set_index("descriptor").correlation_with_target.abs().dropna()
    values = result.x[strength.nlargest(30).index].copy()
    values.insert(0, target, rows.value.to_numpy(), allow_duplicates=True)
    with figure(folder / "distributions.png", (12, 7), 3, 4) as grid:
        for axes, (name, cells) in zip(grid.flat, values.items(), strict=False):
            counts = axes.hist(cells.dropna(), bins=25, alpha=0.6)[0]
            axes.boxplot(
                cells.dropna(),
                orientation="horizontal",
                positions=[1.15 * counts.max()],
                widths=0.12 * counts.max(),
                manage_ticks=False,
            )
            axes.set(xlabel=name, yticks=[])
    with figure(folder / "correlation.png", (10, 9)) as axes:
        _heat_map(axes, values.corr(), "Pearson correlation", cmap="RdBu_r", vmin=-1, vmax=1)
    with figure(folder / "comparison.png", (10, 4), 1, 2) as pair:
        for axes, table in zip(pair, (result.models, result.descriptor_sets), strict=True):
            if len(table):
                axes.bar_label(axes.barh(table.iloc[::-1, 0], table.mae[::-1]), fmt="%.3g")
            axes.set(xlabel=f"cross-validated MAE of {target}", xmargin=0.15)
    with figure(folder / "parity.png", (5, 5)) as axes:
        parity(axes, rows.value, rows.predicted, target)
        axes.set_title(f"{result.model.header['model']}, held-out folds")
    with figure(folder / "residuals.png", (8, 4), 1, 2, sharey=True, width_ratios=[3, 1]) as (axes, margin):
        axes.scatter(rows.predicted, rows.predicted - rows.value, s=8, alpha=0.6, linewidths=0)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(xlabel=f"predicted {target}", ylabel="predicted minus true")
        margin.hist(rows.predicted - rows.value, bins=40, orientation="horizontal")


def write_explanation(result: Explanation, folder: Path, waterfall: Explanation | None = None) -> None:
    """The waterfall is that of the first compound of `waterfall`, or else of `result`."""
    import shap

    def for_shap(e: Explanation) -> Any:
        base = np.full(len(e.values), e.base)
        return shap.Explanation(
            e.values.to_numpy(), base, e.descriptors.to_numpy(), feature_names=list(e.values)
        )

    folder.mkdir(parents=True, exist_ok=True)
    descriptors = pd.concat([result.formulas, result.descriptors], axis=1)
    tables = result.table(), descriptors, result.interactions.reset_index(names="descriptor"), result.skipped
    for name, table in zip(EXPLAIN_TABLES, tables, strict=True):
        write_table(table.round(6), folder / name)
    size = f"mean |SHAP value| of {result.target}"
    for name, table in (("bar", result.values), ("sites", result.by_group())):
        leading = table.abs().mean().nlargest(15)[::-1]
        with figure(folder / f"{name}.png", (7, 1.5 + 0.25 * len(leading))) as axes:
            axes.bar_label(axes.barh(leading.index, leading), fmt="%.3g")
            axes.set(xlabel=size, xmargin=0.12)
    with figure(folder / "beeswarm.png", (9, 6.5)) as axes:
        shap.plots.beeswarm(for_shap(result), max_display=15, ax=axes, show=False, plot_size=None)
        axes.set_xlabel(f"SHAP value of {result.target}")
    with figure(folder / "dependence.png", (10, 7), 2, 2) as grid:
        for axes, name in zip(grid.flat, result.interactions, strict=False):
            partner = result.interactions[name].idxmax()
            points = axes.scatter(
                result.descriptors[name], result.values[name], c=result.descriptors[partner], s=14
            )
            axes.figure.colorbar(points, label=partner)
            axes.set(xlabel=name, ylabel=f"SHAP value of {result.target}")
    with figure(folder / "interactions.png", (7.5, 6.5)) as axes:
        _heat_map(axes, result.interactions, f"mean |pair term| of {result.target}")
    one = waterfall or result
    with figure(folder / "waterfall.png", (9, 6.5)) as axes, rc_context({"text.parse_math": True}):
        compound = for_shap(one)[0]
        compound.feature_names = [name.replace("$", r"\$") for name in compound.feature_names]
        shap.plots.waterfall(compound, max_display=12, show=False)
        axes.figure.suptitle(f"{one.target} of {one.formulas.iloc[0]}", parse_math=False)
