"""`deltaks piezo predict`, `fit`, `suggest` and `explain`."""

import re
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from deltaks.errors import InputError
from deltaks.workflows.cli.options import print_json
from deltaks.workflows.cli.screening import (
    Folder,
    FormulaColumn,
    Json,
    Sheet,
    Table,
    TableOut,
    deliver,
    guard_table,
    records,
    report_explanation,
    results_folder,
    words,
)

if TYPE_CHECKING:
    import pandas as pd

    from deltaks.screening.piezo.columns import Quantity

app = typer.Typer(help="d33, depolarisation and Curie temperatures, and permittivity of lead-free ceramics.")

Ceramics = Annotated[str, Argument(help="A table or list of ceramics, or one formula such as (1-x)BNT-xBT.")]
Model = Annotated[Path | None, Option(help="A model that `piezo fit` saved. Default: the shipped one.")]
Ranges = Annotated[
    list[str] | None,
    Option("--range", help="x, y, z or a condition: x=0:0.1, x=0:0.1:0.02 or sintering_C=1150."),
]
Group = Annotated[str | None, Option(help="The column of publications or labs, if it has an unusual name.")]


def _ceramics(text: str, formula_column: str | None, sheet: str | None) -> pd.DataFrame:
    from deltaks.screening.chemistry.notation import LONGEST
    from deltaks.screening.piezo.columns import CONDITIONS, TARGETS, recognise, unused_properties
    from deltaks.screening.piezo.composition import parse_ceramic
    from deltaks.screening.tables.candidates import as_table
    from deltaks.screening.tables.reading import read_table

    if len(text) <= LONGEST and not Path(text).exists() and not re.search(r"\.[a-zA-Z]{3,4}$", text):
        try:
            parse_ceramic(text, dict.fromkeys("xyz", 1e-6))
        except InputError as error:
            raise InputError(f"'{text}' is no file, and no formula: {error}") from error
        return as_table(text)
    table = _announced(read_table(text, formula_column, sheet), CONDITIONS)
    measured = [str(header) for header, _ in recognise(table, TARGETS).values()]
    if unused := [*measured, *unused_properties(table)]:
        print(f"Not used in the prediction: {', '.join(unused)}", file=sys.stderr)
    return table


def _announced(table: pd.DataFrame, wanted: Mapping[str, Quantity]) -> pd.DataFrame:
    """Say how the headers were understood, so that one passed over does not go unnoticed."""
    from deltaks.screening.piezo.columns import recognise

    if found := recognise(table, wanted):
        read = (name if name == header else f"{header} as {name}" for name, (header, _) in found.items())
        print(f"Reading {', '.join(read)}", file=sys.stderr)
    return table


@app.command()
def predict(
    ceramics: Ceramics,
    output: TableOut = None,
    model: Model = None,
    ranges: Ranges = None,
    bnn: Annotated[bool, Option("--bnn", help="Add the Bayesian network's mean and uncertainties.")] = False,
    formula_column: FormulaColumn = None,
    sheet: Sheet = None,
    group: Group = None,
    as_json: Json = False,
) -> None:
    """Predict d33, Td, Tc and permittivity, with 90% intervals."""
    from deltaks.screening.piezo import bounds, prediction

    guard_table(output, [Path(ceramics)])
    table = bounds.expand(
        _ceramics(ceramics, formula_column, sheet), bounds.parse_bounds(ranges or ()), True, formula_column
    )
    result = prediction.predict(table, model, bnn, formula_column, group)
    counts = {"rows": len(result), "errors": int((result["error"] != "").sum())}
    deliver(result, output, as_json, counts | {"in_domain": int(result["in_domain"].sum())})


@app.command()
def fit(
    file: Table,
    output: Folder,
    alone: Annotated[bool, Option("--alone", help="Learn from this table only.")] = False,
    base: Annotated[Path | None, Option(help="The model to add to. Default: the shipped one.")] = None,
    model: Annotated[
        list[str] | None,
        Option(help="To compare: gaussian-process (default), extra-trees, dnn, resnet, bnn, all."),
    ] = None,
    folds: int = 10,
    formula_column: FormulaColumn = None,
    sheet: Sheet = None,
    group: Group = None,
    as_json: Json = False,
) -> None:
    """Add your own measurements to what the shipped model knows, or train on them alone."""
    from deltaks.screening.piezo import fitting, reports
    from deltaks.screening.piezo.columns import QUANTITIES
    from deltaks.screening.tables.reading import read_table

    with results_folder(output, "piezo fit", reports.FIT_TABLES, file):
        result = fitting.fit(
            _announced(read_table(file, formula_column, sheet), QUANTITIES),
            base,
            alone,
            words(model) or (fitting.PROCESS,),
            group,
            folds,
            formula_column,
            progress=lambda step: print(f"Cross-validating {step}", file=sys.stderr),
        )
        reports.write_fit(result, output)
    fitted, rows = [family for family, _ in result.held_out], result.rows
    tables = result.model.scores(), result.model.accuracies(), result.model.dopant_tests()
    scores, accuracy, dopants = (table[table.family.isin(fitted)] for table in tables)
    left_out, faults = Counter(rows.left_out[rows.left_out != ""]), Counter(rows.note[rows.note != ""])
    if as_json:
        counts = {"rows": len(rows), "left_out": left_out.total(), "unusable_cells": faults.total()}
        figures = {"scores": records(scores), "accuracy": records(accuracy), "new_elements": records(dopants)}
        print_json(counts | figures | {"unused_columns": result.unused})
        return
    shown = ["family", "target", "model", "chosen", "held_out", "rows", "mae", "rmse", "r2", "coverage"]
    print(scores[shown].to_string(index=False, float_format="{:.4g}".format))
    if len(accuracy):
        print("", accuracy.to_string(index=False, float_format="{:.3f}".format), "", sep="\n")
    for header, reason in result.unused.items():
        print(f"Did not use the column '{header}': {reason}")
    for test in dopants[dopants.passed].itertuples():
        print(f"New {test.family} dopants get {test.target}: held-out elements missed by {test.mae:.3g}.")
    for what, causes in (("Left out", left_out), ("Passed over a cell in", faults)):
        for cause, count in causes.most_common(5):
            print(f"{what} {count}: {cause}")
    for score in scores[scores.chosen & (scores.model == "median")].itertuples():
        print(
            f"No model of {score.target} beats the {score.family} median, so the median is what it will give."
        )
    for score in accuracy.itertuples():
        if not score.chosen:
            print(f"No classifier of {score.label} beats the commonest {score.family} class.")
    print(f"Saved the model, with {len(rows) - left_out.total()} of your {len(rows)} rows, in {output}")


@app.command()
def suggest(
    ceramics: Ceramics,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Folder for the tables and the plot.")
    ] = None,
    ranges: Ranges = None,
    count: Annotated[int, Option("--count", "-n", min=1, max=1000, help="How many samples to propose.")] = 5,
    min_td: Annotated[float | None, Option(help="The lowest Td that you can use, in °C.")] = None,
    min_tc: Annotated[float | None, Option(help="The lowest Curie temperature, in °C.")] = None,
    model: Model = None,
    extrapolate: Annotated[bool, Option("--extrapolate", help="Allow candidates outside the data.")] = False,
    formula_column: FormulaColumn = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Propose the next charge-balanced samples within your bounds, and plot d33 against Td or Tc."""
    from deltaks.screening.piezo import bounds, suggestion

    table, limits = _ceramics(ceramics, formula_column, sheet), bounds.parse_bounds(ranges or ())
    result = suggestion.suggest(table, limits, count, min_td, model, extrapolate, formula_column, min_tc)
    if output:
        from deltaks.screening.piezo import reports

        with results_folder(output, "suggest", reports.SUGGEST_TABLES, ceramics):
            reports.write_suggestions(result, output)
    if as_json:
        summary = {"candidates": len(result.candidates), "ranked": result.ranked, "remarks": result.remarks}
        print_json(summary | {"proposals": records(result.proposals)})
        return
    own = list(result.proposals)[: list(result.proposals).index("family")]
    shown = [target + end for target in ("d33", "td", "tc") for end in ("", "_low", "_high", "_basis")]
    shown += ["past_cliff", "td_above_minimum", "tc_above_minimum"]
    table = result.proposals.filter(own + shown)
    print(table.loc[:, (table.notna() & (table != "")).any()].to_string(index=False))
    for remark in result.remarks:
        print(remark)


@app.command()
def explain(
    ceramics: Ceramics,
    output: Folder,
    target: Annotated[str, Option(help="d33, td, tc or permittivity.")] = "d33",
    model: Model = None,
    ranges: Ranges = None,
    most: Annotated[int, Option(min=1, help="Explain a random sample of at most this many rows.")] = 60,
    formula_column: FormulaColumn = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Show what drives a prediction: SHAP values by descriptor and by group, with dependence plots."""
    from deltaks.screening import reports
    from deltaks.screening.piezo import bounds, explanation

    with results_folder(output, "explain", reports.EXPLAIN_TABLES, ceramics):
        table = bounds.expand(
            _ceramics(ceramics, formula_column, sheet),
            bounds.parse_bounds(ranges or ()),
            False,
            formula_column,
        )
        result = explanation.explain(table, target, model, most, formula_column)
        reports.write_explanation(result, output)
    report_explanation(result, len(table), as_json)
