"""Which labels count as the same compound, when some are held out."""

from ase import Atoms


def compound(atoms: Atoms) -> str:
    """The elements, with the two organic cations told apart. Phases and proportions do not count."""
    counts = atoms.symbols.formula.count()
    carbon, nitrogen = counts.get("C", 0), counts.get("N", 0)
    if 0 < carbon <= nitrogen <= 2 * carbon:
        ions = {"MA": 2 * carbon - nitrogen, "FA": nitrogen - carbon}
        counts = {name: n for name, n in (counts | ions).items() if n and name not in ("C", "N", "H")}
    return "-".join(sorted(counts))
