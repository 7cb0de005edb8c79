"""The table and the scaling plot of `speed.py`'s results."""

from collections.abc import Iterator
from pathlib import Path

from cells import timed_cell
from matplotlib.figure import Figure

START, END = "<!-- speed.py -->", "<!-- end -->"
# For each group: what the two times are, and which of a job's times counts.
COMPARISONS = {
    "abacus": ("ABACUS PBE; Δ-KS", "process"),
    "gpaw": ("GPAW PBE; our PBE", "process"),
    "stock": ("Stock PySCF; deltaks", "processor"),
    "labels": ("An HSE06 label in 0.1.0; now", "processor"),
    "overhead": ("PBE; Δ-KS", "seconds"),
}


def title(name: str) -> str:
    if name in ("pbe", "hse06"):
        return f"CsPbI3, 5 atoms, {name.upper()}"
    formula, _, size = name.partition("/")
    return f"{formula}, {len(timed_cell(name)[0])} atoms" + (f", {size}" if size.isalpha() else "")


def rows(results: dict) -> Iterator[tuple[str, str, float, float]]:
    for group, (what, key) in COMPARISONS.items():
        for name, row in results.get(group, {}).items():
            yield what, title(name), row["peer"][key], row["ours"][key]
    for name, row in results.get("steps", {}).items():
        yield (
            f"First step of {name.split()[1]}; a later one",
            title(name.split()[0]),
            row["first"],
            row["later"],
        )


def write_report(results: dict, docs: Path) -> None:
    lines = ["| Compared | Cell | First (s) | Second (s) | Ratio |", "| --- " * 5 + "|"]
    lines += [
        f"| {what} | {cell} | {a:.1f} | {b:.2f} | {a / b:.{2 if a < 3 * b else 1}f} |"
        for what, cell, a, b in rows(results)
    ]
    page = (docs / "speed.md").read_text(encoding="utf-8")
    page = "\n".join([page[: page.index(START) + len(START)], *lines, page[page.index(END) :]])
    (docs / "speed.md").write_text(page, encoding="utf-8")

    runs = {
        len(timed_cell(name)[0]): row
        for name, row in results.get("abacus", {}).items()
        if not name[-1].isalpha()
    }
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    times, memory = figure.subplots(1, 2)
    for side, label, colour in ("peer", "ABACUS, PBE", "#999999"), ("ours", "deltaks, Δ-KS", "#0b5394"):
        times.loglog(
            list(runs), [row[side]["process"] for row in runs.values()], "o-", label=label, color=colour
        )
    times.set(xlabel="Atoms", ylabel="Whole process (s)", xticks=list(runs), xticklabels=list(runs))
    times.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    times.legend(frameon=False)
    memory.plot(list(runs), [row["ours"]["megabytes"] / 1e3 for row in runs.values()], "o-", color="#0b5394")
    memory.set(xlabel="Atoms", ylabel="Peak memory of deltaks (GB)", xlim=0, ylim=0)
    figure.savefig(docs / "speed-scaling.png", dpi=110)
