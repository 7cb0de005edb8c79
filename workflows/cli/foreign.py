"""`deltaks import` and `export`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deltaks.errors import DeltaKSError, InputError
from deltaks.workflows.cli import options as shared
from deltaks.workflows.cli import parallel
from deltaks.workflows.executor import Executor

if TYPE_CHECKING:
    from deltaks.training.foreign.frames import Run

app = typer.Typer()
Every = Annotated[int, typer.Option(min=1, help="Take every nth frame of each file, from the first.")]


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in text.split()]
    except ValueError as error:
        raise InputError(f"--box takes numbers with spaces between them, not '{text}'") from error


def _described(path: Path, run: Run) -> dict[str, Any]:
    names = [name for frame in run.usable for name in frame.quantities]
    counts = {name: names.count(name) for name in dict.fromkeys(names)}
    return {"path": str(path), "source": run.source, "target": run.target, "frames": len(run.usable)} | counts


def _tell(lines: list[str]) -> list[str]:
    for line in lines:
        shared.errors.print(line)
    return lines


@app.command("import")
@parallel.with_executor
def import_labels(
    executor: Executor,
    paths: Annotated[
        list[Path],
        typer.Argument(help="Outputs of VASP, ABACUS or deepks-kit, extxyz files, or folders to search."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The ASE database (.db) to add to.")],
    every: Every = 1,
    target: Annotated[
        str | None, typer.Option(help="The functional, such as HSE06. Files that name another are refused.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="A name for runs that share their zero of energy for each element.")
    ] = None,
    box: Annotated[
        str | None, typer.Option(help='For frames without a cell: "a", "a b c" or three vectors, in Å.')
    ] = None,
    dry_run: Annotated[bool, typer.Option(help="Say what each file gives, and compute nothing.")] = False,
    kpts: shared.Kpts = None,
    kspacing: shared.Kspacing = None,
    cutoff: shared.Cutoff = None,
    basis: shared.Basis = None,
    pseudo: shared.Pseudo = None,
    device: shared.Device = "cpu",
    as_json: shared.Json = False,
) -> None:
    """Labels from another code's results, with our PBE of each frame. Run it again to resume."""
    from deltaks.settings import Settings
    from deltaks.training.foreign.importing import candidates_of, import_all
    from deltaks.training.foreign.reading import Choices, find_runs, read_run
    from deltaks.training.labels import LabelStore

    choices = Choices(every, source, target, None if box is None else _numbers(box))
    settings = Settings("pbe", None, kpts, kspacing, cutoff, basis, pseudo, device)
    settings.options()
    candidates, files, masked, refused = [], [], [], []
    for path in find_runs(paths):
        try:
            run = read_run(path, choices)
        except InputError as error:
            refused += _tell([str(error)])
            continue
        if run.usable:
            files.append(described := _described(path, run))
            counts = ", ".join(f"{name} {count}" for name, count in list(described.items())[3:])
            _tell([f"{path}: {run.target} from {run.source}: {counts}"])
        masked += _tell([f"{path}: {cause}" for cause in run.masks()])
        refused += _tell([f"{path}: {cause}" for cause in run.refusals()])
        candidates += candidates_of(path, run)
    if len(targets := sorted({file["target"] for file in files})) > 1:
        _tell([f"these are {' and '.join(targets)} labels, and a model is trained on one: --target picks it"])

    new = before = 0
    if candidates and not dry_run:
        store = LabelStore(output)
        with parallel.running(executor) as runner:
            for number, (candidate, outcome) in enumerate(import_all(candidates, settings, store, runner), 1):
                if isinstance(outcome, DeltaKSError):
                    refused += _tell([f"{candidate}: our PBE failed: {outcome}"])
                elif outcome is None:
                    before += 1
                else:
                    new += 1
                    gaps = f": gap {outcome.hse06.gap:.3f} eV (PBE {outcome.pbe.gap:.3f})"
                    _tell([f"{number}/{len(candidates)} {candidate}{gaps if outcome.mesh_points else ''}"])
    if as_json:
        shared.print_json(
            {"new": new, "already_stored": before, "files": files, "masked": masked, "failed": refused}
        )
    elif dry_run:
        print(f"{len(candidates)} usable frames in {len(files)} runs; {output} is unchanged")
    else:
        print(f"{output}: {new} new labels, {before} already stored")
    _fail_if(refused)


@app.command()
def export(
    paths: Annotated[list[Path], typer.Argument(help="ASE trajectories, extxyz files or label databases.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A new folder or file, as the format needs.")
    ],
    format: Annotated[
        str,
        typer.Option(help="One of dpdata's: deepmd/npy, deepmd/raw, deepmd/hdf5, extxyz, n2p2 and others."),
    ] = "deepmd/npy",
    every: Every = 1,
    overwrite: Annotated[bool, typer.Option(help="Replace an export that is already there.")] = False,
    mix_sources: Annotated[bool, typer.Option(help="Pool labels whose zeros of energy may differ.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Energies, forces and virials, for training an interatomic potential."""
    from deltaks.training.foreign import exporting

    done = exporting.export(paths, output, format, every, overwrite, mix_sources)
    _tell(done.masked + done.refused)
    if as_json:
        shared.print_json(asdict(done))
    else:
        print(f"{output}: {done.frames} frames in {len(done.systems)} systems, as {format}")
    _fail_if(done.refused)


def _fail_if(refused: list[str]) -> None:
    if refused:
        others = f" (and {len(refused) - 1} more, listed above)" if len(refused) > 1 else ""
        raise DeltaKSError(f"left out {refused[0]}{others}")
