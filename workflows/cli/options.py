"""Options and output that the commands share."""

import json
from typing import Annotated, Any

import typer
from rich.console import Console

errors = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)

Method = Annotated[str, typer.Option(help="delta, pbe or hse06.")]
Model = Annotated[str | None, typer.Option(help="A shipped model's name, or a folder that `train` wrote.")]
Kpts = Annotated[tuple[int, int, int] | None, typer.Option(help="A Γ-centred k-mesh.")]
Kspacing = Annotated[
    float | None, typer.Option(help="In 1/Å with 2π, as VASP's; by default from the elements.")
]
Cutoff = Annotated[
    float | None, typer.Option(help="Of the density's mesh, in eV; by default from the elements.")
]
Basis = Annotated[str | None, typer.Option(help="A PySCF basis name, in place of the default.")]
Pseudo = Annotated[str | None, typer.Option(help="A PySCF GTH pseudopotential name.")]
Device = Annotated[str, typer.Option(help="cpu or cuda.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, in ASE's units.")]


def given(**parameters: Any) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not None}


def print_json(data: dict[str, Any]) -> None:
    print(json.dumps(data, default=lambda array: array.tolist()))
