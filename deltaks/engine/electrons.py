"""A cell's charge and spin."""

from dataclasses import dataclass, field

CLOSED_SHELLS = "no shell is open"
MOST_CARRIERS = 0.08  # electrons or holes per atom, up to which a cell is a doped insulator and no metal


@dataclass(frozen=True)
class Electrons:
    """By default, those of a neutral cell without spin."""

    charge: float = 0.0  # of the cell; a uniform background makes up for it
    moments: tuple[float, ...] | None = None  # of each atom at the start, in μB; None for no spin
    fixed_moment: float | None = None  # of the cell; without one, the two spins share a Fermi level
    partly_filled: bool = False  # whether a band may be, as in a magnet or beside a defect
    origin: str = field(default="", compare=False)  # of the moments, or why there are none

    @property
    def spins(self) -> int:
        return 1 if self.moments is None else 2
