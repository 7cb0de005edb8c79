"""Options and output that the commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer
from rich.console import Console

from deltaks.io.files import to_json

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


def with_options(
    options: Callable[..., Any], passed: Callable[[dict[str, Any]], dict[str, Any]], in_place_of: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A decorator that swaps a command's parameter for those of `options`, which `passed` converts."""
    added = inspect.signature(options).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def wrapper(**values: Any) -> None:
            command(**passed({name: values.pop(name) for name in added}), **values)

        own = inspect.signature(command).parameters.values()
        every = sorted([*(p for p in own if p.name != in_place_of), *added.values()], key=lambda p: p.kind)
        wrapper.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in every}
        return wrapper

    return decorate


def given(**parameters: Any) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not None}


def print_json(data: dict[str, Any]) -> None:
    print(to_json(data))
