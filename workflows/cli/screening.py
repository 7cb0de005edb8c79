"""`deltaks enumerate`, `screen`, `fit` and `explain`."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from deltaks.errors import InputError
from deltaks.io.files import refuse_overwrite
from deltaks.io.folders import claimed, model_header, owner_of
from deltaks.io.structures import structure_format
from deltaks.workflows.cli.options import print_json

if TYPE_CHECKING:
    import pandas as pd

    from deltaks.screening.learning.shapley import Explanation

app = typer.Typer()

Table = Annotated[Path, Argument(help="A CSV, TSV or xlsx table, or a list with one formula a line.")]
TableOut = Annotated[
    Path | None, Option("--output", "-o", help="CSV, TSV or xlsx. Default: standard output.")
]
Folder = Annotated[Path, Option("--output", "-o", help="Folder for the results.")]
FormulaColumn = Annotated[str | None, Option(help="The column of formulas, if it has an unusual name.")]
Sheet = Annotated[str | None, Option(help="Of a workbook, by name or number. Default: the first usable one.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def words(options: list[str] | None) -> list[str]:
    return [word.strip() for option in options or () for word in option.split(",") if word.strip()]


def records(table: pd.DataFrame) -> Any:
    return json.loads(table.loc[:, ~table.columns.duplicated()].to_json(orient="records", date_format="iso"))


@contextmanager
def results_folder(folder: Path, command: str, tables: Iterable[str], source: str | Path) -> Iterator[None]:
    """Only a fit owns its folder. The other commands' files go with any."""
    for name in tables:
        refuse_overwrite(folder / name, [Path(source)])
    with claimed(folder, command, guest=not command.endswith("fit")):
        yield


def guard_table(output: Path | None, inputs: Iterable[Path]) -> None:
    """A table replaces an earlier table, and nothing else."""
    if output is None:
        return
    refuse_overwrite(output, inputs)
    stored = output.suffix.lower() in (".db", ".safetensors", ".json", ".toml")
    if output.is_file() and (stored or structure_format(output)):
        raise InputError(f"{output} exists and is no table: choose a name that ends in .csv, .tsv or .xlsx")
    if output.name == "table.csv" and owner_of(output.parent) == "campaign":
        raise InputError(f"{output} belongs to `deltaks campaign`: choose another name")


def deliver(table: pd.DataFrame, output: Path | None, as_json: bool, summary: dict[str, int]) -> None:
    from deltaks.screening.tables.writing import text_lines, write_table

    if output:
        write_table(table, output)
    if as_json:
        print_json(summary | ({"output": str(output)} if output else {"table": records(table)}))
        return
    if not output:
        sys.stdout.buffer.writelines(block.encode(errors="backslashreplace") for block in text_lines(table))
    print(", ".join(f"{name.replace('_', ' ')}: {n}" for name, n in summary.items()), file=sys.stderr)


@app.command("enumerate")
def enumerate_(
    a: Annotated[list[str], Option("--a", "-A", help="A-site ions, such as Cs,Rb,MA.")],
    b: Annotated[list[str], Option("--b", "-B", help="B-site ions, with or without charges: Ag+,Bi3+,Sn.")],
    x: Annotated[list[str], Option("--x", "-X", help="Anions, such as Cl,Br,I.")],
    b2: Annotated[list[str] | None, Option("--b2", help="B′-site ions. Default: those of --b.")] = None,
    family: Annotated[
        list[str] | None, Option(help="single, double or vacancy. Default: single,double.")
    ] = None,
    output: TableOut = None,
    as_json: Json = False,
) -> None:
    """List the charge-neutral perovskites that the given ions make."""
    from deltaks.screening.enumeration import enumerate_candidates

    guard_table(output, ())
    table = enumerate_candidates(a, b, x, b2, words(family) or ("single", "double"))
    if table.empty:
        raise InputError("no combination of these ions is charge-neutral")
    deliver(table, output, as_json, {"candidates": len(table)})


def _screen_files(
    files: list[Path], models: list[Path], formula_column: str | None, sheet: str | None
) -> pd.DataFrame:
    from deltaks.io.structures import TABLES, read_structures, structure_format
    from deltaks.screening.pipeline import screen, screen_structures
    from deltaks.screening.tables.reading import read_table

    if len(files) == 1 and not structure_format(files[0]):
        return screen(read_table(files[0], formula_column, sheet), models, formula_column)
    if any(path.suffix.lower() in TABLES for path in files):
        raise InputError("give one table, or any number of structure files")
    if formula_column or sheet:
        raise InputError("--formula-column and --sheet are for a table, and these are structure files")
    frames: list[Any] = []
    names: list[str] = []
    for path in files:
        try:
            found: list[Any] = read_structures(path)
        except InputError as error:
            if len(files) == 1:
                raise
            found = [InputError(os.fsencode(str(error)).decode(errors="backslashreplace"))]
        frames += found
        name = os.fsencode(path).decode(errors="backslashreplace")  # it need not be text in any encoding
        names += [f"{name}@{i}" if len(found) > 1 else name for i in range(len(found))]
    return screen_structures(frames, names, models)


@app.command()
def screen(
    files: Annotated[list[Path], Argument(help="A table or list of formulas, or structure files.")],
    output: TableOut = None,
    model: Annotated[list[Path] | None, Option(help="Also predict with a model that `fit` saved.")] = None,
    lead_free: Annotated[bool, Option("--lead-free", help="Filter: no Pb.")] = False,
    in_domain: Annotated[bool, Option("--in-domain", help="Filter: within the models' data.")] = False,
    max_hull: Annotated[float | None, Option(help="Filter: e_above_hull in eV/atom.")] = None,
    max_tau: Annotated[float | None, Option(help="Filter: Bartel's τ (his cut is 4.18).")] = None,
    ranges: Annotated[
        list[str] | None, Option("--range", "--gap", help="Filter, as in band_gap=1.1:1.6.")
    ] = None,
    geometric_window: Annotated[
        bool, Option("--geometric-window", help="Filter: t 0.8-0.9, μ 0.4-0.8.")
    ] = False,
    electronegativity_window: Annotated[
        bool, Option("--electronegativity-window", help="Filter: mean B-site electronegativity up to 1.6.")
    ] = False,
    sort: Annotated[
        str | None, Option(help="COLUMN, -COLUMN (highest first) or COLUMN=VALUE (nearest).")
    ] = None,
    top: Annotated[int | None, Option(min=1, help="Keep only the best rows that pass the filters.")] = None,
    formula_column: FormulaColumn = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Predict formation energy, stability and gaps, with 90% intervals. Filters fill the column `passes`."""
    from deltaks.screening.selection import Filters, parse_range, select

    guard_table(output, files)
    limits = dict(map(parse_range, ranges or ()))
    filters = Filters(
        lead_free, in_domain, max_hull, max_tau, geometric_window, electronegativity_window, limits
    )
    result = _screen_files(files, model or [], formula_column, sheet)
    summary = {"rows": len(result), "errors": int((result["error"] != "").sum())}
    summary["in_domain"] = int(result["in_domain"].sum())
    if filters != Filters():
        summary["passing"] = int(filters.passes(result).sum())
    deliver(select(result, filters, sort, top), output, as_json, summary)


def _structures(table: pd.DataFrame, name: str, folder: Path) -> list[Any]:
    from deltaks.io.structures import read_structures
    from deltaks.screening.tables.columns import column

    return [read_structures(folder / str(cell).strip())[0] for cell in column(table, name)]


@app.command()
def fit(
    file: Table,
    target: Annotated[str, Option(help="The column to predict.")],
    output: Folder,
    model: Annotated[list[str] | None, Option(help="Models to compare, by name, or `all`.")] = None,
    descriptors: Annotated[
        str, Option(help="full, site, ong, magpie, hybrid, fractions or occupancy.")
    ] = "full",
    feature: Annotated[list[str] | None, Option(help="A numeric column to use as an input too.")] = None,
    group: Annotated[
        str | None, Option(help="A column, such as a DOI, whose rows are held out together.")
    ] = None,
    folds: int = 5,
    overwrite: Annotated[bool, Option(help="Replace a model of another target.")] = False,
    prune: Annotated[float, Option(help="Drop a descriptor correlated beyond this with another.")] = 0.98,
    compare: Annotated[bool, Option(help="Compare descriptor sets too.")] = True,
    structure_column: Annotated[
        str | None, Option(help="A column of structure files, for that comparison.")
    ] = None,
    formula_column: FormulaColumn = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Compare regressors on your own table, and save the best for `screen` and `explain`."""
    from deltaks.screening import fitting, reports
    from deltaks.screening.tables import reading
    from deltaks.screening.tables.columns import plain

    with results_folder(output, "fit", reports.FIT_TABLES, file):
        earlier = model_header(output / "model.safetensors").get("target", target)
        if plain(earlier) != plain(target) and not overwrite:
            raise InputError(
                f"{output} holds a model of {earlier}: choose another folder, or pass --overwrite"
            )
        table = reading.read_table(file, formula_column, sheet)
        result = fitting.fit(
            table,
            target,
            words(model) or fitting.DEFAULT_MODELS,
            descriptors.lower(),
            feature or (),
            group,
            folds,
            prune,
            fitting.COMPARED_SETS if compare else (),
            _structures(table, structure_column, file.parent) if structure_column else None,
            formula_column,
            progress=lambda step: print(f"Cross-validating {step}", file=sys.stderr),
        )
        reports.write_fit(result, output)
    header, left_out = result.model.header, Counter(result.rows.left_out[result.rows.left_out != ""])
    if as_json:
        summary = {"model": header["model"], **header["scores"], "left_out": left_out.total()}
        print_json(
            summary | {"models": records(result.models), "descriptor_sets": records(result.descriptor_sets)}
        )
        return
    for scores in (result.models, result.descriptor_sets)[: 1 + compare]:
        print(scores.to_string(index=False, float_format="{:.4g}".format), end="\n\n")
    for cause, count in left_out.most_common(5):
        print(f"Left out {count}: {cause}")
    print(f"Flagged {int(result.rows.outlier.sum())} outliers in rows.csv, and kept them.")
    if "new_family_mae" in header["scores"]:
        print(f"With whole sets of B ions held out, its MAE is {header['scores']['new_family_mae']:.4g}.")
    if result.models.model[0] == "median":
        print("No model beats the median: its predictions tell compounds apart no better than chance.")
    print(f"Saved {header['model']}, fitted to {header['scores']['rows']} rows, in {output}")


@app.command()
def explain(
    file: Table,
    output: Folder,
    target: Annotated[str, Option(help="The column of `screen` to explain.")] = "formation_energy",
    model: Annotated[Path | None, Option(help="Explain a model that `fit` saved instead.")] = None,
    compound: Annotated[str | None, Option(help="Formula for the waterfall. Default: the first row.")] = None,
    most: Annotated[int, Option(min=1, help="Explain a random sample of at most this many rows.")] = 200,
    formula_column: FormulaColumn = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Show what drives a prediction: SHAP values as tables and figures."""
    from deltaks.screening import explanation, reports
    from deltaks.screening.tables import candidates, reading

    with results_folder(output, "explain", reports.EXPLAIN_TABLES, file):
        table = reading.read_table(file, formula_column, sheet)
        first, waterfall = 0, None
        if compound:
            formulas = [text.strip() for text in candidates.read_sites(table, formula_column)[0]]
            if compound in formulas:
                first = formulas.index(compound)
            else:
                waterfall = explanation.explain(compound, target, model)
        result = explanation.explain(table, target, model, most, formula_column, first)
        if compound and not waterfall and first in result.skipped.index:
            raise InputError(f"{compound} has no {result.target} to explain: {result.skipped.cause[first]}")
        reports.write_explanation(result, output, waterfall)
    report_explanation(result, len(table), as_json)


def report_explanation(result: Explanation, rows: int, as_json: bool) -> None:
    leading, sites = result.values.abs().mean().nlargest(10), result.by_group().abs().mean()
    if as_json:
        summary = {"target": result.target, "rows": len(result.values), "skipped": len(result.skipped)}
        print_json(summary | {"base": result.base, "importance": leading.to_dict(), "sites": sites.to_dict()})
        return
    print(f"Mean |SHAP value| of {result.target}, over {len(result.values)} of {rows} rows:")
    print(leading.to_string(float_format="{:.4f}".format))
    print("\nBy group:", sites.to_string(float_format="{:.4f}".format), sep="\n")
