"""`deltaks build`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from deltaks.errors import InputError
from deltaks.workflows.cli import options as shared
from deltaks.workflows.cli.calculator import Index

app = typer.Typer()
FORMATS = {".cif": "cif", ".vasp": "vasp", ".poscar": "vasp", ".xyz": "extxyz", ".extxyz": "extxyz"}
FORMATS |= {".traj": "traj", ".json": "json"}


@app.command()
def build(
    source: Annotated[str, typer.Argument(help="A formula, or a structure file with shared sites.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .cif, .vasp, POSCAR or .extxyz file.")],
    phase: Annotated[
        str | None,
        typer.Option(help="cubic (the default), tetragonal, orthorhombic, rhombohedral, delta or hexagonal."),
    ] = None,
    tilt: Annotated[float | None, typer.Option(help="Of the octahedra, in degrees; by default 10.")] = None,
    supercell: Annotated[
        tuple[int, int, int] | None, typer.Option(help="Repeats of the cell; an alloy gets one by default.")
    ] = None,
    orderings: Annotated[int, typer.Option(help="How many; several go to numbered files.")] = 1,
    seed: Annotated[int, typer.Option(help="Of the orderings and the molecules' orientations.")] = 0,
    index: Index = None,
    as_json: shared.Json = False,
) -> None:
    """An ordered perovskite cell from a formula, or quasi-random supercells of an alloy."""
    import ase.io

    from deltaks.io.structures import read_structure
    from deltaks.workflows import building

    kind = "vasp" if output.name.upper().startswith(("POSCAR", "CONTCAR")) else None
    if (kind := FORMATS.get(output.suffix.lower(), kind)) is None:
        raise InputError(f"the output must be POSCAR, or end in {', '.join(FORMATS)}")
    from_file = os.path.isfile(source) or Path(source).suffix.lower() in FORMATS  # noqa: PTH113 (any length)
    if from_file and (phase or tilt is not None):
        raise InputError("--phase and --tilt are for a formula: a file keeps its own structure")
    if tilt and (phase or "cubic").lower() in ("cubic", "delta", "hexagonal"):
        raise InputError("--tilt needs --phase tetragonal, orthorhombic or rhombohedral")
    start = read_structure(Path(source), index, shared_sites=True) if from_file else source
    choices = shared.given(phase=phase, tilt=tilt)
    cells = building.orderings(start, orderings, supercell=supercell, seed=seed, **choices)
    paths = [output.with_stem(f"{output.stem}-{n + 1}") for n in range(len(cells))]
    paths = paths if orderings > 1 else [output]
    if from_file and any(path.exists() and path.samefile(source) for path in paths):
        raise InputError(f"the output would replace {source}: choose another name")
    output.parent.mkdir(parents=True, exist_ok=True)
    for path, atoms in zip(paths, cells, strict=True):
        ase.io.write(path, atoms, kind)
    formula, files = cells[0].get_chemical_formula("metal"), list(map(str, paths))
    if len(cells) < orderings:
        shared.errors.print(f"Only {len(cells)} of the {orderings} orderings differ in this cell")
    if as_json:
        shared.print_json(
            {"formula": formula, "atoms": len(cells[0]), "cell": cells[0].cell[:], "files": files}
        )
    else:
        print(f"Wrote {formula} ({len(cells[0])} atoms, not relaxed) to {', '.join(files)}")
