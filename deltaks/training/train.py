"""From labels to a Δ-model."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace

import torch

from deltaks.calculation import Calculation
from deltaks.errors import ConvergenceError, InputError
from deltaks.model.description import Description
from deltaks.model.functional import DeltaModel
from deltaks.settings import LOWEST_CUTOFF, Settings
from deltaks.terms.delta import ElectronicDelta
from deltaks.training.baselines import Baselines
from deltaks.training.electronic_fit import Penalties, equations, fit_electronic
from deltaks.training.geometric_fit import Remainder, Schedule, fit_geometric
from deltaks.training.labels import Label

# Wraps the labels of one pass, given its name, to show progress.
Track = Callable[[Sequence[Label], str], Iterable[Label]]
FIT_TOLERANCE = 4e-4  # bands are then good to a meV; forces need the default
# The first fit takes only orbitals from its SCF, and they need little precision.
ROUGH_TOLERANCE, ROUGH_KSPACING, ROUGH_CUTOFF = 4e-3, 0.36, 0.6


@dataclass(frozen=True)
class Recipe:
    rounds: int = 2  # fits of the electronic part: first on PBE's orbitals, then on its own
    penalties: Penalties = field(default_factory=Penalties)
    schedule: Schedule = field(default_factory=Schedule)


def describe(labels: Sequence[Label], recipe: Recipe) -> Description:
    """What the labels have in common. Labels with different bases or potentials cannot be fitted together."""
    first = labels[0].provenance
    fingerprints = first.fingerprints
    for label in labels:
        other = label.provenance
        fingerprints = other.fingerprints | fingerprints
        same_names = (other.basis, other.pseudo) == (first.basis, first.pseudo)
        if not (same_names and other.fingerprints.items() <= fingerprints.items()):
            raise InputError(f"{label} was computed with another basis or pseudopotential than {labels[0]}")
    elements, gaps = tuple(sorted(fingerprints)), [label.hse06.gap for label in labels]
    training = {
        "recipe": asdict(recipe),
        "families": dict(Counter(label.atoms.info["family"] for label in labels).most_common()),
        "gaps": [min(gaps), max(gaps)],
        "baselines": asdict(Baselines.fit(labels, elements)),
        "labels": sorted(label.key for label in labels),
    }
    return Description(elements, first.basis, first.pseudo, fingerprints, training=training)


def solve_like(
    label: Label, model: DeltaModel, device: str, tolerance: float = Settings.tolerance
) -> Calculation:
    """Δ-KS at the label's own settings, so that errors of mesh and cutoff cancel."""
    model.check(label.provenance.fingerprints)
    settings = Settings(
        model=model, cutoff=label.provenance.cutoff, device=device, tolerance=tolerance, extrapolate=True
    )
    options = settings.options()
    options = replace(options, convergence=replace(options.convergence, needs_gap=False))
    calculation = Calculation(settings.cell(label.atoms, options), label.kpoints, options)
    try:
        calculation.solve()
    except ConvergenceError as error:
        raise ConvergenceError(f"{label}: {error}") from error
    return calculation


def _rough(label: Label) -> Label:
    provenance = replace(label.provenance, cutoff=max(ROUGH_CUTOFF * label.provenance.cutoff, LOWEST_CUTOFF))
    return replace(
        label, provenance=provenance, kpoints=Settings(kspacing=ROUGH_KSPACING).kpoints(label.atoms)
    )


def train(labels: Sequence[Label], recipe: Recipe, device: str, track: Track) -> DeltaModel:
    model = DeltaModel(describe(labels, recipe))

    def solved(name: str, tolerance: float) -> Iterator[tuple[Calculation, Label]]:
        return ((solve_like(label, model, device, tolerance), label) for label in track(labels, name))

    for number in range(1, recipe.rounds + 1):
        name = f"Bands, round {number}"
        if number == 1:
            found = [
                equations(solve_like(_rough(label), model, device, ROUGH_TOLERANCE), label)
                for label in track(labels, name)
            ]
        else:
            found = [equations(*pair) for pair in solved(name, FIT_TOLERANCE)]
        model.electronic.weights.copy_(
            fit_electronic(found, len(model.description.elements), recipe.penalties)
        )
    remainders, densities = [], []
    for calculation, label in solved("Forces", Settings.tolerance):
        remainders.append(Remainder.of(calculation, label))
        densities.append(calculation.solution.fields[calculation.term(ElectronicDelta)].cpu())
    populations = model.cpu().electronic.populations(torch.cat(densities))
    model.domain.fit(populations, torch.cat([remainder.kinds for remainder in remainders]))
    fit_geometric(model.geometric, remainders, recipe.schedule)
    return model
