"""A campaign as one HTML page that needs no other file."""

import math
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from io import BytesIO
from pathlib import Path
from string import Template
from typing import Any

import pandas as pd
from ase.units import GPa
from matplotlib.figure import Figure

from deltaks.screening.learning.shapley import Explanation
from deltaks.screening.selection import Range
from deltaks.workflows.campaign.ranking import needed

# Each column's heading, its unit for people, that unit in ASE's, and its decimals.
SHOWN = {
    "experimental_gap": ("Expected measured gap", "eV", 1.0, 2),
    "hybrid_gap": ("Δ-KS gap", "eV", 1.0, 2),
    "hybrid_gap_soc": ("Gap with spin-orbit", "eV", 1.0, 2),
    "hse06_gap": ("HSE06 gap", "eV", 1.0, 2),
    "decomposition_energy": ("Decomposition energy", "meV/atom", 1e-3, 0),
    "bulk_modulus": ("Bulk modulus", "GPa", GPa, 1),
}
MEETS, MISSES = "#0b5394", "#a0a0a0"
MOST_LISTED, LABELLED = 1000, 5


def _title(name: str) -> str:
    return "{} ({})".format(*SHOWN[name][:2])


def _shown(table: Any, name: str) -> Any:
    return table[name] / SHOWN[name][2]


def _image(figure: Figure, description: str) -> str:
    figure.savefig(data := BytesIO(), format="png", dpi=130)
    return (
        f'<img alt="{escape(description)}" src="data:image/png;base64,{b64encode(data.getvalue()).decode()}">'
    )


def landscape(table: pd.DataFrame, aim: Mapping[str, Range]) -> Figure:
    """Gap against stability."""
    gap = next((name for name in aim if "gap" in name), "experimental_gap")
    figure, rows = Figure((7.5, 4.4), layout="constrained"), table.dropna(subset="decomposition_energy")
    axes, energies = figure.subplots(), _shown(rows, "decomposition_energy")
    for meets, colour, label in (False, MISSES, "Misses the aim"), (True, MEETS, "Meets the aim"):
        axes.scatter(
            rows[gap][rows.meets_aim == meets], energies[rows.meets_aim == meets], 18, colour, label=label
        )
    for number, formula in enumerate(rows.index[:LABELLED], 1):
        axes.annotate(
            str(number), (rows[gap][formula], energies[formula]), (3, 3), textcoords="offset points"
        )
    axes.axhline(0, color="black", linewidth=0.7)
    if gap in aim:
        low, high = axes.get_xlim()
        ends = (end if math.isfinite(end) else edge for end, edge in zip(aim[gap], (low, high), strict=True))
        axes.axvspan(*ends, color=MEETS, alpha=0.08, linewidth=0)
    axes.set(xlabel=_title(gap), ylabel=_title("decomposition_energy"))
    axes.legend(frameon=False, title="Numbers are ranks")
    return figure


def learning_curve(table: pd.DataFrame, aim: Mapping[str, Range], rounds: Sequence[dict]) -> Figure:
    """The finds, and the errors of the predictions on which each batch was chosen."""
    names = needed(aim)
    figure, spent = (
        Figure((3.4 * (1 + len(names)), 3), layout="constrained"),
        pd.Series(map(len, rounds)).cumsum(),
    )
    first, *others = figure.subplots(1, 1 + len(names), sharex=True)
    first.plot(
        spent, pd.Series(table.meets_aim[list(batch)].sum() for batch in rounds).cumsum(), "o-", color=MEETS
    )
    first.set(xlabel="Candidates computed", title="Meet the aim", ylim=(0, None))
    for axes, name in zip(others, names, strict=True):
        expected = [
            pd.Series({f: row.get(name) for f, row in batch.items()}, dtype=float) for batch in rounds
        ]
        axes.plot(
            spent, [(e - table[name]).abs().mean() / SHOWN[name][2] for e in expected], "o-", color=MEETS
        )
        axes.set(xlabel="Candidates computed", title=SHOWN[name][0], ylim=(0, None))
        axes.set_ylabel(f"Error on the new batch ({SHOWN[name][1]})")
    return figure


def _shap(explanation: Explanation) -> Figure:
    figure, name = Figure((5.4, 3.3), layout="constrained"), explanation.target
    leading, axes = explanation.values.abs().mean().nlargest(10)[::-1] / SHOWN[name][2], figure.subplots()
    axes.barh(leading.index, leading, color=MEETS)
    axes.set(title=SHOWN[name][0], xlabel=f"Mean |SHAP value| ({SHOWN[name][1]})")
    return figure


def _table(headings: Iterable[str], rows: Iterable[str]) -> str:
    head = "".join(f'<th scope="col"><button>{escape(heading)}</button></th>' for heading in headings)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"


def _cells(*texts: Any) -> str:
    return "".join(f"<td>{escape(str(text))}</td>" for text in texts)


def _ranking(table: pd.DataFrame, files: Mapping[str, Path]) -> str:
    names, rows = [name for name in SHOWN if table[name].notna().any()], []
    for rank, (formula, row) in enumerate(table.head(MOST_LISTED).to_dict("index").items(), 1):
        numbers = (f"{_shown(row, n):.{SHOWN[n][3]}f}" if math.isfinite(row[n]) else "" for n in names)
        file = files[str(formula)]
        data = b64encode(file.read_bytes()).decode()
        link = f'<a download="{escape(file.name)}" href="data:chemical/x-cif;base64,{data}">'
        cells = _cells(rank, formula, "yes" if row["meets_aim"] else "no", row["form"], *numbers)
        rest = f"{_cells(row['decomposes_to'], row['note'])}<td>{link}CIF</a></td>"
        rows.append(f'<tr class="{"meets" if row["meets_aim"] else "misses"}">{cells}{rest}</tr>')
    return _table(
        ["Rank", "Formula", "Meets aim", "Form", *map(_title, names), "Lowest rivals", "Note", "Structure"],
        rows,
    )


def _wish(name: str, ends: Range) -> str:
    (low, high), (title, unit, size, _) = ends, SHOWN[name]
    limits = [
        f"{word} {end / size:.3g}" for word, end in (("from", low), ("up to", high)) if math.isfinite(end)
    ]
    return f"{title} {' '.join(limits)} {unit}"


def page(
    aim: Mapping[str, Range], table: pd.DataFrame, left_out: pd.Series, rounds: Sequence[dict],
    files: Mapping[str, Path], explanations: Sequence[Explanation],
) -> str:  # fmt: skip
    done = table.dropna(subset="energy")
    missing = pd.concat([table.note.drop(done.index), left_out])
    listed = (f"<tr>{_cells(*pair)}</tr>" for pair in missing.head(MOST_LISTED).items())
    summary = f"{done.meets_aim.sum()} of {len(done)} computed compounds meet the aim. "
    summary += "".join(f"{_wish(*item)}. " for item in aim.items())
    summary += f"Tables here show up to {MOST_LISTED} rows." * (max(len(done), len(missing)) > MOST_LISTED)
    return Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).substitute(
        summary=escape(summary),
        ranking=_ranking(done, files),
        landscape=_image(landscape(done, aim), "Gap against decomposition energy"),
        learning=_image(learning_curve(table, aim, rounds), "Finds and errors against candidates computed"),
        shap="".join(_image(_shap(e), f"SHAP values of {e.target}") for e in explanations)
        or "<p>Too few results.</p>",
        missing=_table(["Formula", "Reason"], listed) if len(missing) else "<p>None.</p>",
    )
