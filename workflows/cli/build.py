"""`deltaks build`."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from deltaks.errors import InputError
from deltaks.io.files import replacing
from deltaks.workflows.cli import options as shared
from deltaks.workflows.cli.calculator import Index

app = typer.Typer()
FORMATS = {".cif": "cif", ".vasp": "vasp", ".poscar": "vasp", ".xyz": "extxyz", ".extxyz": "extxyz"}
FORMATS |= {".traj": "traj", ".json": "json"}
WITHOUT_MOMENTS = "cif", "vasp"


def _holds(path: Path, draft: Path) -> bool:
    """Whether replacing it loses nothing. Some formats also store the time."""
    from deltaks.io.structures import read_structures

    with suppress(InputError):
        if path.stat().st_size == 0:
            return True
        old, new = read_structures(path), read_structures(draft)
        moments = [frames[0].get_initial_magnetic_moments().tolist() for frames in (old, new)]
        return old == new and moments[0] == moments[1]
    return False


@app.command()
def build(
    source: Annotated[str, typer.Argument(help="A formula, or a structure file with shared sites.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .cif, .vasp, POSCAR or .extxyz file.")],
    phase: Annotated[
        str | None,
        typer.Option(
            help="cubic (the default), tetragonal, orthorhombic, rhombohedral, P4mm, Amm2, R3m, R3c, delta "
            "or hexagonal. For A3B2X9, sheet or dimer. For Ruddlesden-Popper layers, untilted or tilted."
        ),
    ] = None,
    tilt: Annotated[
        float | None, typer.Option(help="Of the octahedra, in degrees; by default what suits the ions.")
    ] = None,
    magnetic: Annotated[
        str | None, typer.Option(help="The order of the initial moments: ferro, A, C, G or ferri.")
    ] = None,
    supercell: Annotated[
        tuple[int, int, int] | None, typer.Option(help="Repeats of the cell; an alloy gets one by default.")
    ] = None,
    orderings: Annotated[int, typer.Option(help="How many; several go to numbered files.")] = 1,
    seed: Annotated[int, typer.Option(help="Of the orderings and the molecules' orientations.")] = 0,
    index: Index = None,
    overwrite: Annotated[bool, typer.Option(help="Replace a file that holds something else.")] = False,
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
    if tilt and not building.has_tilts(source, phase):
        raise InputError("--tilt needs --phase with tilted octahedra, such as orthorhombic")
    start = read_structure(Path(source), index) if from_file else source
    cells = building.orderings(start, orderings, phase or None, supercell, tilt, seed, magnetic)
    moments = cells[0].get_initial_magnetic_moments()
    if moments.any() and kind in WITHOUT_MOMENTS:
        raise InputError(f"{output.name} cannot hold the magnetic moments: write .extxyz, .traj or .json")
    paths = [output.with_stem(f"{output.stem}-{n + 1}") for n in range(len(cells))]
    paths = paths if orderings > 1 else [output]
    if from_file and any(path.exists() and path.samefile(source) for path in paths):
        raise InputError(f"the output would replace {source}: choose another name")
    output.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:  # a refusal of one file leaves all as they were
        for path, atoms in zip(paths, cells, strict=True):
            ase.io.write(draft := drafts.enter_context(replacing(path)), atoms, kind)
            if path.is_file() and not overwrite and not _holds(path, draft):
                raise InputError(f"{path} holds something else: choose another name, or pass --overwrite")
    formula, files = cells[0].get_chemical_formula("metal"), list(map(str, paths))
    if len(cells) < orderings:
        shared.errors.print(f"Only {len(cells)} of the {orderings} orderings differ in this cell")
    if as_json:
        summary = {"formula": formula, "atoms": len(cells[0]), "cell": cells[0].cell[:], "files": files}
        shared.print_json(summary | ({"initial_magmoms": moments} if moments.any() else {}))
    else:
        spins = f", moments {(moments > 0).sum()} up and {(moments < 0).sum()} down" if moments.any() else ""
        print(f"Wrote {formula} ({len(cells[0])} atoms{spins}, not relaxed) to {', '.join(files)}")
