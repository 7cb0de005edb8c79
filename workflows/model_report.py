"""A Δ-model's table of errors, parity plots and card."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from deltaks.model.functional import DeltaModel
from deltaks.training.evaluation import DISPLAY, METHODS, Evaluation
from deltaks.training.labels import Label

COLOURS = {"delta": "#0b5394", "line": "#e69138", "pbe": "#999999"}


def _row(title: str, errors: dict[str, float]) -> str:
    cells = (
        f"{errors[n] / unit:.{4 if unit == 1 else 2}f}" if n in errors else ""
        for n, (_, _, unit) in DISPLAY.items()
    )
    return f"| {title} | {' | '.join(cells)} |"


def error_table(evaluation: Evaluation) -> str:
    """Markdown: each method on all labels, then Δ-KS on each family of them."""
    target = evaluation.labels[0].provenance.target
    header = " | ".join(f"{title} ({unit})" for title, unit, _ in DISPLAY.values())
    seen = f"{evaluation.seen} of them were in the training set" if evaluation.seen else "none was trained on"
    lines = [
        f"Mean absolute errors against {target} on {len(evaluation.labels)} labels; {seen}.",
        "",
    ]
    lines += [f"| Method | {header} |", "| --- " * (1 + len(DISPLAY)) + "|"]
    lines += [_row(title, evaluation.errors(method)) for method, title in METHODS.items()]
    if len(families := evaluation.families) > 1:
        lines += [
            _row(f"Δ-KS, {name} ({n})", evaluation.errors("delta", name)) for name, n in families.items()
        ]
    if coverage := evaluation.coverage():
        shares = " and ".join(
            f"{share:.0%} of the {name.removesuffix('s')}s" for name, share in coverage.items()
        )
        lines += ["", f"The 90% intervals hold {shares}."]
    if evaluation.aligned:
        lines += ["", f"Energy zeros were fitted on these labels for: {', '.join(evaluation.aligned)}."]
    lines += [f"\nNo result, and in no mean: {name}: {cause}" for name, cause in evaluation.failed.items()]
    return "\n".join(lines)


def omissions(model: DeltaModel, labels: Sequence[Label]) -> list[str]:
    """What the fit had to leave out, by label."""
    training, names = model.description.training, {label.key: str(label) for label in labels}
    masked = [
        f"No {name} in {', '.join(names[key] for key in keys)}" for name, keys in training["masked"].items()
    ]
    return masked + [f"Left out {name} in {cause}" for name, cause in training["failed"].items()]


def parity_figure(evaluation: Evaluation) -> Figure:
    """Gaps as they are; the rest less PBE's, since at full scale every method lies on the diagonal."""
    figure = Figure(figsize=(16, 3.6), layout="constrained")
    for axes, (name, (title, unit, size)) in zip(
        figure.subplots(1, len(DISPLAY)), DISPLAY.items(), strict=True
    ):
        whole = "gap" in name
        zero = 0 if whole else evaluation.column("pbe", name)
        reference = (evaluation.column("hse06", name) - zero) / size
        for method in reversed(METHODS):
            values = (evaluation.column(method, name) - zero) / size
            axes.scatter(reference, values, s=9, color=COLOURS[method], label=METHODS[method], linewidths=0)
        axes.axline(
            (np.nan_to_num(reference).sum() / max(1, np.isfinite(reference).sum()),) * 2,
            slope=1,
            color="black",
            linewidth=0.6,
        )
        suffix = f" ({unit})" if whole else f" − PBE ({unit})"
        axes.set(title=title, xlabel="HSE06" + suffix, ylabel="Predicted" + suffix)
    figure.axes[0].legend(frameon=False)
    return figure


def write_errors(evaluation: Evaluation, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "errors.json").write_text(json.dumps(evaluation.summary(), indent=1) + "\n", encoding="utf-8")
    parity_figure(evaluation).savefig(folder / "parity.png", dpi=110)


def write_card(model: DeltaModel, evaluation: Evaluation | None, folder: Path) -> None:
    description, training = model.description, model.description.training
    families = ", ".join(f"{count} {name}" for name, count in training["families"].items())
    errors = "Not tested: run `deltaks test` on labels that it was not trained on."
    if evaluation:
        errors = f"{error_table(evaluation)}\n\n![Parity plots](parity.png)"
    target, sources = training.get("target", "HSE06"), ", ".join(training.get("sources", ["deltaks"]))
    gaps = "{:.2f} to {:.2f} eV".format(*training["gaps"]) if training["gaps"] else "none given"
    inherited = f", on top of a model of {len(training['inherited'])}" if "inherited" in training else ""
    card = f"""# Δ-model card

Corrects PBE to {target}, self-consistently, without spin-orbit coupling.

| | |
| --- | --- |
| Elements | {", ".join(description.elements)} |
| Basis | {description.basis if isinstance(description.basis, str) else "listed in model.json"} |
| Pseudopotentials | {description.pseudo} |
| Trained on | {len(training["labels"])} {target} labels computed by {sources} ({families}){inherited} |
| Their gaps | {gaps} |
| Fixed corrections | {f"edition {description.corrections}" if description.corrections else "none"} |
| Electronic part | {description.architecture} |
| Uncertainty | {"90% intervals, sized on held-out labels" if description.samples else "none"} |

## Errors

{errors}

## Limits

It refuses other elements, bases and pseudopotentials, kinds of bond that no label had, and atoms whose
bonding is far from any that it was trained on. The errors above hold for structures like the labels. They
leave out those of {target} itself and, where deltaks computed the labels, its distance from other codes.
"""
    (folder / "card.md").write_text(card, encoding="utf-8")
