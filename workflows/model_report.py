"""A Δ-model's table of errors, parity plots and card."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from deltaks.model.functional import DeltaModel
from deltaks.training.evaluation import DISPLAY, METHODS, Evaluation

COLOURS = {"delta": "#0b5394", "line": "#e69138", "pbe": "#999999"}


def _row(title: str, errors: dict[str, float]) -> str:
    cells = (f"{errors[name] / unit:.{4 if unit == 1 else 2}f}" for name, (_, _, unit) in DISPLAY.items())
    return f"| {title} | {' | '.join(cells)} |"


def error_table(evaluation: Evaluation) -> str:
    """Markdown: each method on all labels, then Δ-KS on each family of them."""
    header = " | ".join(f"{title} ({unit})" for title, unit, _ in DISPLAY.values())
    seen = f"{evaluation.seen} of them were in the training set" if evaluation.seen else "none was trained on"
    lines = [f"Mean absolute errors against HSE06 on {len(evaluation.labels)} labels; {seen}.", ""]
    lines += [f"| Method | {header} |", "| --- " * (1 + len(DISPLAY)) + "|"]
    lines += [_row(title, evaluation.errors(method)) for method, title in METHODS.items()]
    if len(families := evaluation.families) > 1:
        lines += [
            _row(f"Δ-KS, {name} ({n})", evaluation.errors("delta", name)) for name, n in families.items()
        ]
    return "\n".join(lines)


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
        axes.axline((reference[0],) * 2, slope=1, color="black", linewidth=0.6)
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
    card = f"""# Δ-model card

Corrects PBE to HSE06, self-consistently, without spin-orbit coupling.

| | |
| --- | --- |
| Elements | {", ".join(description.elements)} |
| Basis | {description.basis if isinstance(description.basis, str) else "listed in model.json"} |
| Pseudopotentials | {description.pseudo} |
| Trained on | {len(training["labels"])} HSE06 labels computed by deltaks ({families}) |
| Their HSE06 gaps | {training["gaps"][0]:.2f} to {training["gaps"][1]:.2f} eV |

## Errors

{errors}

## Limits

It refuses other elements, bases and pseudopotentials, and atoms whose bonding is far from any that it was
trained on. Its errors hold for structures like the labels. They are against HSE06 in the same basis, and so
leave out the errors of that basis and of HSE06 itself.
"""
    (folder / "card.md").write_text(card, encoding="utf-8")
