"""Builds γ-CsPbI3, relaxes its atoms and its cell, and prints its gaps."""

from typing import Any

from deltaks.workflows import build, relax, single_point


def main(phase: str = "orthorhombic", fmax: float = 0.01, **parameters: Any) -> dict[str, Any]:
    relaxed = relax(build("CsPbI3", phase), cell=True, keep_symmetry=True, fmax=fmax, **parameters)
    results = single_point(relaxed.atoms, dispersion="d3", **parameters)
    print(f"{relaxed.summary['steps']} steps gave a cell of {relaxed.atoms.cell.lengths().round(3)} Å")
    print(f"Gap: {results['band_gap']:.3f} eV, and {results['band_gap_soc']:.3f} eV with spin-orbit coupling")
    return results


if __name__ == "__main__":
    main()
