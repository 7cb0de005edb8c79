"""`deltaks label`, `train`, `test` and `iterate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from deltaks.errors import DeltaKSError, InputError
from deltaks.io.files import refuse_overwrite
from deltaks.io.folders import claimed, is_empty
from deltaks.model.catalog import locate
from deltaks.workflows.cli import options as shared
from deltaks.workflows.cli import parallel
from deltaks.workflows.executor import Executor

app = typer.Typer()
Labels = Annotated[list[Path], typer.Argument(help="Databases that `label` wrote.")]
MOST_GENERATED = 100_000


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


@app.command()
@parallel.with_executor
def label(
    executor: Executor,
    output: Annotated[Path, typer.Option("--output", "-o", help="The ASE database (.db) to add to.")],
    files: Annotated[list[Path] | None, typer.Argument(help="Structures; every frame is labelled.")] = None,
    generate: Annotated[
        int,
        typer.Option(
            min=0, max=MOST_GENERATED, help="Label this many new cells: disturbed FILES, or else ABX3."
        ),
    ] = 0,
    seed: Annotated[int, typer.Option(min=0, help="The same seed generates the same cells.")] = 0,
    a_site: Annotated[
        str, typer.Option(help="Ions on the A site of generated cells; MA, FA, BA and PEA too.")
    ] = "Cs",
    b_site: Annotated[str, typer.Option(help="Elements on the B site.")] = "Sn,Pb",
    x_site: Annotated[
        str, typer.Option(help="Elements on the X site: O, S, Se, F, Cl, Br or I.")
    ] = "Cl,Br,I",
    phases: Annotated[
        str | None, typer.Option(help="Generate only these, each with any magnetic order: cubic,R3c:G,rp1.")
    ] = None,
    kpts: shared.Kpts = None,
    kspacing: shared.Kspacing = None,
    cutoff: shared.Cutoff = None,
    basis: shared.Basis = None,
    pseudo: shared.Pseudo = None,
    device: shared.Device = "cpu",
    as_json: shared.Json = False,
) -> None:
    """HSE06 labels, with PBE at the same settings. Run it again to resume."""
    import numpy as np

    from deltaks.io.structures import read_structures
    from deltaks.settings import Settings
    from deltaks.training import sampling
    from deltaks.training.labelling import label_all
    from deltaks.training.labels import LabelStore

    refuse_overwrite(output, files or [])
    structures = [atoms for file in files or [] for atoms in read_structures(file)]
    if generate:
        sites, rng = [_listed(site) for site in (a_site, b_site, x_site)], np.random.default_rng(seed)
        structures = sampling.generate(rng, generate, structures, sites, _listed(phases or ""))
    if not structures:
        raise InputError("there is nothing to label: give structure files, or --generate N")
    settings = Settings(
        "pbe", kpts=kpts, kspacing=kspacing, cutoff=cutoff, basis=basis, pseudo=pseudo, device=device
    )
    settings.options()
    new, failures, store = 0, [], LabelStore(output)
    with parallel.running(executor) as runner:
        for index, outcome in label_all(structures, settings, store, runner):
            name = f"{index + 1}/{len(structures)} {structures[index].get_chemical_formula('metal')}"
            if isinstance(outcome, DeltaKSError):
                failures.append(f"{name}: {outcome}")
                shared.errors.print(failures[-1])
            else:
                new += 1
                shared.errors.print(f"{name}: gap {outcome.hse06.gap:.3f} eV (PBE {outcome.pbe.gap:.3f})")
    before = len(structures) - new - len(failures)
    if as_json:
        shared.print_json({"new": new, "already_stored": before, "failed": failures})
    else:
        print(f"{output}: {new} new labels, {before} already stored, {len(failures)} failed")
    if failures:
        raise DeltaKSError(
            f"{len(failures)} of {len(structures)} structures got no label; the first is {failures[0]}"
        )


@app.command()
@parallel.with_executor
def train(
    executor: Executor,
    labels: Labels,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder for the model.")],
    test: Annotated[
        list[Path] | None, typer.Option(help="Other labels, whose errors go on the card.")
    ] = None,
    start: Annotated[str | None, typer.Option(help="A model to add elements to, or to adjust.")] = None,
    architecture: Annotated[str, typer.Option(help="polynomial, or deepks for that paper's.")] = "polynomial",
    rounds: Annotated[
        int, typer.Option(min=1, help="Fits of the electronic part, each on the last's orbitals.")
    ] = 2,
    steps: Annotated[int | None, typer.Option(min=1, help="Optimiser steps for the geometric part.")] = None,
    overwrite: Annotated[bool, typer.Option(help="Replace a model that is already there.")] = False,
    device: shared.Device = "cpu",
) -> None:
    """Fits a Δ-model to labels."""
    from deltaks.model.storage import load_model, save_model
    from deltaks.training import train as training
    from deltaks.training.evaluation import evaluate
    from deltaks.training.geometric_fit import Schedule
    from deltaks.training.labels import read_labels
    from deltaks.workflows import model_report

    fitted, held_out = read_labels(labels), read_labels(test) if test else None
    recipe = training.Recipe(rounds, architecture.lower(), schedule=Schedule(**shared.given(steps=steps)))
    with claimed(output, "train"), parallel.running(executor) as runner:
        if not (is_empty(output) or overwrite):
            raise InputError(f"{output} is not empty: choose another folder, or pass --overwrite")
        model = training.train(fitted, recipe, device, runner, load_model(start) if start else None)
        save_model(model, output)
        for name in "errors.json", "parity.png":  # those of the model that this one replaces
            (output / name).unlink(missing_ok=True)
        model_report.write_card(model, None, output)
        for line in model_report.omissions(model, fitted):
            shared.errors.print(line)
        print(f"{output}: a model of {', '.join(model.description.elements)}, from {len(fitted)} labels")
        evaluation = evaluate(model, held_out, device, runner) if held_out else None
        if evaluation:
            model_report.write_errors(evaluation, output)
            model_report.write_card(model, evaluation, output)
            print(model_report.error_table(evaluation))


@app.command("test")
@parallel.with_executor
def test_model(
    executor: Executor,
    labels: Labels,
    model: shared.Model = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for errors.json, parity.png and card.md.")
    ] = None,
    device: shared.Device = "cpu",
    as_json: shared.Json = False,
) -> None:
    """Errors of self-consistent Δ-KS on labels, beside PBE's and a straight line's."""
    from deltaks.model.storage import load_model
    from deltaks.training.evaluation import evaluate
    from deltaks.training.labels import read_labels
    from deltaks.workflows import model_report

    loaded, read = load_model(model), read_labels(labels)
    # A report may go into its own model's folder, and would replace the card of any other.
    command = "train" if output and output.resolve() == locate(model).resolve() else "test"
    with claimed(output, command) if output else nullcontext(), parallel.running(executor) as runner:
        evaluation = evaluate(loaded, read, device, runner)
        if output:
            model_report.write_errors(evaluation, output)
            model_report.write_card(loaded, evaluation, output)
    if as_json:
        shared.print_json(evaluation.summary())
    else:
        print(model_report.error_table(evaluation))


@app.command()
@parallel.with_executor
def iterate(
    executor: Executor,
    config: Annotated[Path, typer.Argument(help="A TOML file that says what to learn.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The run's folder; give it again to resume.")
    ],
    device: shared.Device = "cpu",
    as_json: shared.Json = False,
) -> None:
    """Samples, labels, fits and tests until the validation error stops falling."""
    from deltaks.workflows.iterate.config import read_config
    from deltaks.workflows.iterate.loop import Iteration

    settings = read_config(config)
    with parallel.running(executor) as runner:
        summary = Iteration(settings, output, device, runner, shared.errors.print).run()
    if as_json:
        shared.print_json(summary)
    else:
        print(f"{output / 'best'}: round {summary['best']}; {len(summary['failed'])} cells got no label")
