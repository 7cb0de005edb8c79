"""`deltaks bands`, `dos`, `cubes`, `relax` and `eos`."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from deltaks import workflows
from deltaks.errors import DeltaKSError, InputError, UnfinishedError
from deltaks.io.folders import claimed, set_aside
from deltaks.workflows.cli import options as shared
from deltaks.workflows.cli import parallel
from deltaks.workflows.cli.calculator import (
    File,
    Index,
    gap_lines,
    numbers,
    spin_lines,
    title_of,
    vacuum_lines,
    with_calculator,
)
from deltaks.workflows.executor import Executor

app = typer.Typer()
Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder for the data and the figure.")]
Methods = Annotated[
    list[str] | None,
    typer.Option("--method", help="delta (the default), pbe or hse06. Repeat it to overlay."),
]
Fmax = Annotated[float, typer.Option(help="The largest force that may remain, in eV/Å.")]
Orbitals = Annotated[
    str, typer.Option(help='Those to draw, such as "Pb s, Br p, Cs"; by default those at the edges.')
]
Energies = Annotated[
    tuple[float, float] | None, typer.Option(help="The range to draw, in eV from the valence band's top.")
]
FIGURES = {
    "bands": "bands_figure", "dos": "dos_figure", "relax": "relaxation_figure", "eos": "eos_figure",
    "cubes": "potential_figure",
}  # fmt: skip


def _clear_for(name: str, structure: str, folder: Path) -> None:
    """Another structure's results are neither overwritten nor left to be taken for this one's."""
    resumed = {*folder.glob(f"{name}-*.traj"), *folder.glob(f"{name}-*.points.json")}
    endings = "|".join(("csv", "cif", "extxyz", "json", "png", "pdf", r"pymatgen\.json", r"states\.csv"))
    own = [
        path
        for path in folder.iterdir()
        if re.fullmatch(rf"{name}(-(delta|pbe|hse06))?(\.({endings})|-\w+\.cube)", path.name)
    ]
    recorded = None
    with suppress(OSError, ValueError, AttributeError):
        recorded = json.loads((folder / f"{name}.json").read_bytes()).get("structure")
    if resumed and recorded not in (None, structure):
        raise InputError(f"{min(resumed)} is of another structure: move it, or write elsewhere")
    if resumed or recorded == structure:  # then only a relaxed cell without its trajectory is in doubt
        own = [
            path
            for path in own
            if path.suffix in (".cif", ".extxyz") and path.with_suffix(".traj") not in resumed
        ]
    if earlier := set_aside(own):
        shared.errors.print(f"Moved the earlier results of {name} to {earlier}")


def _run(
    name: str,
    job: Callable[..., Any],
    describe: Callable[[dict[str, Any]], list[str]],
    source: tuple[Path, int | None],
    folder: Path,
    methods: list[str] | None,
    as_json: bool,
    parameters: dict[str, Any],
    **drawing: Any,
) -> None:
    """Runs `job` with each method, and writes whatever it gave before reporting a failure."""
    from deltaks.bands.character import LETTERS, orbital_names
    from deltaks.calculators import DeltaKS
    from deltaks.crystals.checks import check_structure
    from deltaks.io.files import write_json
    from deltaks.io.structures import read_structure
    from deltaks.workflows import figures
    from deltaks.workflows.parameters import job_key

    check_structure(atoms := read_structure(*source))
    low, high = drawing.get("energies") or (0, 1)
    if not -math.inf < low < high < math.inf:
        raise InputError("--energies takes the lowest and then the highest energy, in eV")
    possible = [
        f"{symbol} {letter}".strip() for symbol in sorted(set(atoms.symbols)) for letter in ("", *LETTERS)
    ]
    orbital_names(drawing.get("orbitals", ()), possible)
    chosen = [m.strip().lower() for listed in methods or ["delta"] for m in listed.split(",")]
    settings: dict[str, dict[str, Any]] = {method: parameters | {"method": method} for method in chosen}
    for method, own in settings.items():
        if method != "delta" and "delta" in chosen:
            own.pop("model", None)
        DeltaKS(**own)  # a bad setting stops the command before any SCF
    with claimed(folder, name, guest=True):
        _clear_for(name, structure := job_key(atoms), folder)
        results, causes = {}, []
        for method, own in settings.items():
            shared.errors.print(f"Running {title_of(method)}", style="dim")
            try:
                result = job(atoms, **own)
            except DeltaKSError as error:
                causes.append(f"{title_of(method)}: {error}" if len(settings) > 1 else str(error))
                result = error.partial if isinstance(error, UnfinishedError) else None
            if result:
                results[method] = result
                result.write(folder / f"{name}-{method}")
        summaries = {method: result.summary for method, result in results.items()}
        data = next(iter(summaries.values()), {}) | {
            "method": next(iter(results), None),
            "methods": summaries,
        }
        data["structure"] = structure
        titled = {
            title_of(method) + (" + SOC" if parameters["soc"] else ""): result
            for method, result in results.items()
        }
        if results:
            write_json(folder / f"{name}.json", data)
            figures.save(getattr(figures, FIGURES[name])(titled, **drawing), folder / name)
    if causes:
        raise UnfinishedError("; ".join(causes))
    if as_json:
        shared.print_json(data)
        return
    for method, summary in summaries.items():
        dispersion = summary["parameters"]["dispersion"]
        title = title_of(method) + (f" + {dispersion.upper()}" if dispersion else "")
        print(f"{atoms.get_chemical_formula('metal')}, {title}", *describe(summary), sep="\n")
    print(f"Wrote the data and {name}.png to {folder}")


def _edges(summary: dict[str, Any]) -> list[str]:
    lines = gap_lines(summary, summary["parameters"]["soc"]) + spin_lines(summary) + vacuum_lines(summary)
    for carrier in "hole", "electron":
        if mass := summary.get(f"{carrier}_mass"):
            principal = numbers(mass["principal"], 8, 3)
            lines.append(f"{carrier.title() + 's':10}mass {mass['mean']:.3f}; along its axes{principal}")
    return lines


def _cell(summary: dict[str, Any]) -> str:
    from ase.cell import Cell

    lengths, angles = Cell(summary["cell"]).cellpar().reshape(2, 3)
    return f"Cell     {numbers(lengths, 8, 4)} Å,{numbers(angles, 7, 2)}°, {summary['volume']:.2f} Å³"


@app.command()
@with_calculator
def bands(
    file: File,
    output: Folder,
    methods: Methods = None,
    path: Annotated[str | None, typer.Option(help="Such as GXMGR,MR; by default the standard one.")] = None,
    points: Annotated[int, typer.Option(help="k-points along the path.")] = 200,
    project: Annotated[
        bool, typer.Option(help="Give each state's share of the elements and orbitals.")
    ] = False,
    unfold: Annotated[
        str | None,
        typer.Option(help='To a smaller cell: auto, or its repeats, such as "2 2 2" or nine numbers.'),
    ] = None,
    orbitals: Orbitals = "",
    energies: Energies = None,
    index: Index = None,
    as_json: shared.Json = False,
    **parameters: Any,
) -> None:
    """The band structure, with its edges, gaps and effective masses."""
    job = partial(workflows.bands, path=path, points=points, project=project or bool(orbitals), unfold=unfold)
    _run(
        "bands",
        job,
        _edges,
        (file, index),
        output,
        methods,
        as_json,
        parameters,
        orbitals=orbitals,
        energies=energies,
    )


@app.command()
@with_calculator
def dos(
    file: File,
    output: Folder,
    methods: Methods = None,
    width: Annotated[float, typer.Option(help="The Gaussian's standard deviation, in eV.")] = 0.05,
    spacing: Annotated[float, typer.Option(help="Of the DOS's own k-mesh, in 1/Å.")] = 0.1,
    orbitals: Orbitals = "",
    energies: Energies = None,
    index: Index = None,
    as_json: shared.Json = False,
    **parameters: Any,
) -> None:
    """The density of states: total, and by element and orbital."""
    job = partial(workflows.dos, width=width, spacing=spacing)
    _run(
        "dos",
        job,
        _edges,
        (file, index),
        output,
        methods,
        as_json,
        parameters,
        orbitals=orbitals,
        energies=energies,
    )


@app.command()
@with_calculator
def cubes(
    file: File,
    output: Folder,
    methods: Methods = None,
    index: Index = None,
    as_json: shared.Json = False,
    **parameters: Any,
) -> None:
    """The density, spin density, electrostatic potential and band-edge states, as cube files."""
    _run("cubes", workflows.cubes, _edges, (file, index), output, methods, as_json, parameters)


@app.command()
@with_calculator
def relax(
    file: File,
    output: Folder,
    methods: Methods = None,
    cell: Annotated[bool, typer.Option(help="Relax the cell too.")] = False,
    keep_symmetry: Annotated[bool, typer.Option(help="Hold the space group, found to 0.01 Å.")] = False,
    fmax: Fmax = 0.01,
    steps: Annotated[int, typer.Option(help="The most steps in this run.")] = 300,
    index: Index = None,
    as_json: shared.Json = False,
    **parameters: Any,
) -> None:
    """Relax the atoms, and the cell if asked. Run it again to go on from its trajectory."""
    from deltaks.workflows.properties.relaxation import largest_force

    def report(stem: Path, step: int, frame: Any) -> None:
        for suffix in ".cif", ".extxyz":  # the trajectory has gone on from the structure that they hold
            stem.with_suffix(suffix).unlink(missing_ok=True)
        state = f"{frame.get_potential_energy():.4f} eV   {largest_force(frame):.4f} eV/Å"
        shared.errors.print(f"Step {step:3d}   {state}   {frame.get_volume():.2f} Å³", style="dim")

    def job(atoms: Any, **own: Any) -> Any:
        trajectory = output / f"relax-{own['method']}.traj"
        return workflows.relax(
            atoms, cell, keep_symmetry, fmax, steps, trajectory, report=partial(report, trajectory), **own
        )

    def describe(summary: dict[str, Any]) -> list[str]:
        reached = f"forces up to {summary['fmax']:.4f} eV/Å after {summary['steps']} steps"
        return [f"Energy    {summary['energy']:.4f} eV, with {reached}", _cell(summary), *_edges(summary)]

    _run("relax", job, describe, (file, index), output, methods, as_json, parameters)


@app.command()
@parallel.with_executor
@with_calculator
def eos(
    executor: Executor,
    file: File,
    output: Folder,
    methods: Methods = None,
    volumes: Annotated[
        tuple[float, float], typer.Option(help="The least and the most, as multiples of the cell's.")
    ] = (0.9, 1.1),
    points: Annotated[int, typer.Option(min=5, max=200, help="How many volumes.")] = 7,
    relaxed: Annotated[
        str, typer.Option(help="What follows the volume: shape (and atoms), positions or none.")
    ] = "shape",
    fmax: Fmax = 0.01,
    index: Index = None,
    as_json: shared.Json = False,
    **parameters: Any,
) -> None:
    """Equilibrium volume, bulk modulus, and the gap against volume. Finished volumes are not run again."""
    import numpy as np
    from ase.units import GPa

    def job(atoms: Any, **own: Any) -> Any:
        store, scales = output / f"eos-{own['method']}.points.json", np.linspace(*volumes, points)
        with parallel.running(executor) as runner:
            return workflows.eos(atoms, scales, relaxed, fmax, store, runner, **own)

    def describe(summary: dict[str, Any]) -> list[str]:
        modulus, slope = summary["bulk_modulus"] / GPa, summary["bulk_modulus_derivative"]
        coupling = "with" if parameters["soc"] else "without"
        return [
            _cell(summary),
            f"Modulus   {modulus:.2f} GPa, with a pressure derivative of {slope:.2f}",
            f"Band gap  {summary['band_gap']:.3f} eV {coupling} spin-orbit coupling",
        ]

    _run("eos", job, describe, (file, index), output, methods, as_json, parameters)
