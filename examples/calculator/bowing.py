"""The bowing of the gap in CsPb(I,Br)3, from relaxed quasi-random cells."""

from typing import Any

import numpy as np

from deltaks.workflows import orderings, relax


def main(
    formulas: tuple[str, ...] = ("CsPbI3", "CsPbI2Br", "CsPbI1.5Br1.5", "CsPbIBr2", "CsPbBr3"),
    phase: str = "orthorhombic",
    count: int = 2,
    **parameters: Any,
) -> tuple[np.ndarray, float]:
    """The mean gaps, and b in E(x) = (1 − x) E(0) + x E(1) − b x (1 − x)."""
    shares, means = [], []
    for formula in formulas:
        cells = orderings(formula, count, phase, supercell=(1, 1, 1))
        gaps = [relax(atoms, cell=True, **parameters).summary["band_gap"] for atoms in cells]
        shares.append(cells[0].symbols.count("Br") / cells[0].symbols.count("Pb") / 3)
        means.append(np.mean(gaps))
        print(f"x = {shares[-1]:.2f}: gaps of {np.round(gaps, 3)} eV")
    bowing = np.polyfit(shares, means, 2)[0]
    print(f"Bowing parameter: {bowing:.2f} eV")
    return np.array(means), bowing


if __name__ == "__main__":
    main()
