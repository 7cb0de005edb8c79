"""What some labels have in common, and the model that a fit to them starts from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from ase import Atoms
from ase.units import Bohr

from deltaks.bonds import HALOGENS, bond_name, bonds_of
from deltaks.corrections import LATEST
from deltaks.engine.lattice.geometry import Geometry
from deltaks.errors import InputError
from deltaks.model.description import Description, Network
from deltaks.model.electronic import Polynomial
from deltaks.model.functional import DeltaModel
from deltaks.training.baselines import Baselines
from deltaks.training.electronic_fit import Penalties, similarity
from deltaks.training.foreign.functionals import spelled
from deltaks.training.labels import OWN_SOURCE, Label

ARCHITECTURES = "polynomial", "deepks"
# Covalent bonds are short and stiff, and need the finest radial functions.
WITH_MOLECULES = Network(start=1.6, radial=15, logarithmic=True, channels=8, hidden=12)


def check_alike(labels: Sequence[Label]) -> dict[str, str]:
    """Each element's fingerprint. Refuses labels of different bases, potentials or target functionals."""
    first, fingerprints = labels[0].provenance, labels[0].provenance.fingerprints
    for label in labels:
        other = label.provenance
        fingerprints = other.fingerprints | fingerprints
        same_names = (other.basis, other.pseudo) == (first.basis, first.pseudo)
        if not (same_names and other.fingerprints.items() <= fingerprints.items()):
            raise InputError(f"{label} was computed with another basis or pseudopotential than {labels[0]}")
        if spelled(other.target) != spelled(first.target):
            raise InputError(f"{label} is a result of {other.target}, and {labels[0]} of {first.target}")
    return fingerprints


def masked(labels: Sequence[Label]) -> dict[str, list[str]]:
    """For each quantity, the labels that lack all or some of it."""
    names = {"energy": "energy", "forces": "forces", "stress": "stress", "bands": "gap"}
    lacking = {
        name: [label.key for label in labels if not np.isfinite(getattr(label.hse06, field)).all()]
        for name, field in names.items()
    }
    return {name: keys for name, keys in lacking.items() if keys}


def _geometry(atoms: Atoms) -> Geometry:
    return Geometry(torch.tensor(atoms.cell[:] / Bohr), torch.tensor(atoms.get_scaled_positions()))


def known_bonds(labels: Sequence[Label], before: dict[str, Any]) -> dict[str, Any]:
    """The record of the kinds of bond in these labels, and in those of a model that was trained `before`."""
    bonds = {bond for label in labels for bond in bonds_of(_geometry(label.atoms), list(label.atoms.symbols))}
    if "bonds" in before:
        return {"bonds": sorted({*before["bonds"], *map(bond_name, bonds)})}
    return {"halogen_bonds": bool(before.get("halogen_bonds")) or any(bond <= HALOGENS for bond in bonds)}


def describe(
    labels: Sequence[Label], architecture: str, start: DeltaModel | None, recipe: Any
) -> Description:
    if architecture not in ARCHITECTURES:
        raise InputError(f"unknown architecture '{architecture}': choose from {', '.join(ARCHITECTURES)}")
    fingerprints, first = check_alike(labels), labels[0].provenance
    sources = Counter(label.provenance.source for label in labels)
    gaps = [label.hse06.gap for label in labels if np.isfinite(label.hse06.gap)]
    training = {
        "recipe": recipe,
        "target": first.target,
        "source": OWN_SOURCE if OWN_SOURCE in sources else sources.most_common(1)[0][0],
        "sources": dict(sources),
        "families": dict(Counter(label.atoms.info["family"] for label in labels).most_common()),
        "gaps": [min(gaps), max(gaps)] if gaps else None,
        "masked": masked(labels),
        "labels": sorted(label.key for label in labels),
    }
    training |= known_bonds(labels, start.description.training if start else {"bonds": []})
    training["baselines"] = asdict(Baselines.fit(labels, sorted(fingerprints), training["source"]))
    if start is None:
        network = WITH_MOLECULES if {"H", "C", "N", "O"} & set(fingerprints) else Network()
        return Description(
            tuple(sorted(fingerprints)), first.basis, first.pseudo, fingerprints, network=network,
            architecture=architecture, cross=True, corrections=LATEST, training=training,
        )  # fmt: skip
    old = start.description
    if old.architecture != "polynomial" or architecture != "polynomial":
        raise InputError("only a polynomial model can be the start of another")
    start.check({symbol: value for symbol, value in fingerprints.items() if symbol in old.elements})
    new = tuple(sorted(set(fingerprints) - set(old.elements)))
    if new and spelled(target := old.training.get("target", "HSE06")) != spelled(first.target):
        raise InputError(
            f"{', '.join(new)} cannot be added to a model of {target} from {first.target} labels"
        )
    training["inherited"] = sorted({*old.training["labels"], *old.training.get("inherited", [])})
    return replace(
        old, elements=old.elements + new, fingerprints=old.fingerprints | fingerprints, training=training
    )


def grown(start: DeltaModel, description: Description, penalties: Penalties) -> DeltaModel:
    """A copy of `start` with more elements. Each new one's weights are what its relatives' suggest."""
    model = DeltaModel(description)
    for name, values in start.state_dict().items():
        model.state_dict()[name][tuple(map(slice, values.shape))] = values
    assert isinstance(model.electronic, Polynomial)
    kernel, old = similarity(description.elements, penalties), len(start.description.elements)
    expected = torch.tensor(kernel[old:, :old] @ np.linalg.inv(kernel[:old, :old]))
    model.electronic.weights[old:] = expected @ model.electronic.weights[:old]
    return model
