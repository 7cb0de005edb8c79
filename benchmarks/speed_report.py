"""The table and the scaling plot of `speed.py`'s results."""

from collections.abc import Iterator
from pathlib import Path

from ase.units import GPa
from cells import timed_cell
from matplotlib.figure import Figure

KBAR = GPa / 10


def title(name: str) -> str:
    formula, _, size = name.partition("/")
    return f"{formula}, {len(timed_cell(name)[0])} atoms" + (f", {size}" if size.isalpha() else "")


def times(row: dict, clock: str) -> list[str]:
    peer, ours = row["peer"][clock], row["ours"][clock]
    return [f"{peer:.1f}", f"{ours:.1f}", f"{peer / ours:.{2 if peer < 3 * ours else 1}f}"]


def tables(results: dict) -> Iterator[tuple[str, list[list[str]]]]:
    """Each group's rows, after its headings."""
    headings = ["Cell", "ABACUS, PBE (s)", "Δ-KS (s)", "Ratio", "Gap difference (eV)"]
    rows = [[*headings, "Force difference (eV/Å)", "Pressure difference (kbar)"]]
    for name, row in results["abacus"].items():
        gap, force, pressure = (row["differences"][key] for key in ("gap", "forces", "pressure"))
        rows.append(
            [title(name), *times(row, "process"), f"{gap:.2f}", f"{force:.3f}", f"{pressure / KBAR:.1f}"]
        )
    yield "abacus", rows
    rows = [
        ["Cell", "CP2K (s)", "deltaks (s)", "Ratio", "Force difference (eV/Å)", "Pressure difference (kbar)"]
    ]
    for name, row in results["oxide"].items():
        force, pressure = row["differences"]["forces"], row["differences"]["pressure"]
        rows.append([title(name), *times(row, "process"), f"{force:.3f}", f"{pressure / KBAR:.1f}"])
    yield "oxide", rows
    rows = [["PBE job", "Stock PySCF (s)", "deltaks (s)", "Ratio", "Energy difference (meV)"]]
    for way, job in ("multigrid", "SCF, with multigrid"), ("fft", "SCF, forces and stress, with FFTs"):
        row = results["stock"][way]
        rows.append(
            [job, *times(row, "processor"), f"{1e3 * abs(row['peer']['energy'] - row['ours']['energy']):.1f}"]
        )
    yield "stock", rows
    rows = [["Cell", "PBE (s)", "Δ-KS (s)", "Later step of dynamics (s)", "Later step of relaxation (s)"]]
    for name, row in results["overhead"].items():
        later = (f"{results['steps'][f'{name} {kind}']['later']:.1f}" for kind in ("dynamics", "relaxation"))
        rows.append([title(name), *times(row, "seconds")[:2], *later])
    yield "overhead", rows


def write_report(results: dict, docs: Path) -> None:
    """Each table replaces what stands between its two comments in the page."""
    page = (docs / "speed.md").read_text(encoding="utf-8")
    for group, (headings, *rows) in tables(results):
        lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)]
        before, start, rest = page.partition(f"<!-- speed.py {group} -->")
        page = "\n".join([before + start, *lines, rest[rest.index("<!-- end -->") :]])
    (docs / "speed.md").write_text(page, encoding="utf-8")

    runs = {
        len(timed_cell(name)[0]): row
        for name, row in results.get("abacus", {}).items()
        if not name[-1].isalpha()
    }
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    seconds, memory = figure.subplots(1, 2)
    for side, label, colour in ("peer", "ABACUS, PBE", "#999999"), ("ours", "deltaks, Δ-KS", "#0b5394"):
        seconds.loglog(
            list(runs), [row[side]["process"] for row in runs.values()], "o-", label=label, color=colour
        )
    seconds.set(xlabel="Atoms", ylabel="Whole process (s)", xticks=list(runs), xticklabels=list(runs))
    seconds.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    seconds.legend(frameon=False)
    memory.plot(list(runs), [row["ours"]["megabytes"] / 1e3 for row in runs.values()], "o-", color="#0b5394")
    memory.set(xlabel="Atoms", ylabel="Peak memory of deltaks (GB)", xlim=0, ylim=0)
    figure.savefig(docs / "speed-scaling.png", dpi=110)
