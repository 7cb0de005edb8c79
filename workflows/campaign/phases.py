"""The structures that a candidate needs computed: its own forms, and the halides it could decompose into."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from ase import Atoms

from deltaks.crystals.assembly import assemble
from deltaks.crystals.ions import MOLECULES
from deltaks.crystals.prototypes import A, B, X, prototype
from deltaks.screening.chemistry.sites import assign
from deltaks.screening.tolerance import site_factors
from deltaks.workflows.building import build, smallest

COMPETING = "rival"  # as databases store it
UNTILTED_ABOVE = 0.97  # tolerance factor; a tilted start would only straighten itself
OFF_CENTRE = 0.13  # Å along each cubic axis, by which divalent germanium leaves its octahedron's centre


@dataclass(frozen=True)
class Phase:
    """`kind` is "candidate", `COMPETING`, or "hse06" for a finalist. Only a competing phase has `ions`."""

    formula: str
    form: str
    kind: str = "candidate"
    ions: tuple[str, ...] = ()
    quasi_random: bool = False

    def __str__(self) -> str:
        return f"{self.formula} ({self.form})"

    @property
    def competes(self) -> bool:
        return self.kind == COMPETING

    @property
    def mixes_halides(self) -> bool:
        return not (self.competes or self.quasi_random) and len(_sites(self.formula)["X"]) > 1

    @property
    def effort(self) -> int:
        """Roughly in order of the time that it takes."""
        sites = len(prototype(self.form)) if self.ions else 10
        slow = self.quasi_random or any(ion in self.formula for ion in MOLECULES)
        return sites + 40 if slow else sites

    def atoms(self) -> Atoms:
        if self.ions:
            template = prototype(self.form)
            return assemble(template, [self.ions[tag] for tag in template.get_tags()])
        atoms = (build if self.quasi_random else smallest)(self.formula, self.form)
        if round(_sites(self.formula)["B"].get("Ge", (0, 0))[1]) == 2:
            atoms.positions[atoms.symbols == "Ge"] += OFF_CENTRE
        return atoms


@lru_cache(maxsize=4096)
def _sites(formula: str) -> dict[str, dict[str, tuple[float, float]]]:
    return assign([formula]).describe(0)


def forms(formula: str, phases: tuple[str, ...], quasi_random: bool) -> list[Phase]:
    """With no `phases`, the one that suits the ions' sizes. Molecules distort a cubic cell for themselves."""
    a, b, x = _sites(formula).values()
    if "vacancy" in b:
        phases = ("cubic",)
    elif not phases:
        roomy = (
            set(a) & set(MOLECULES) or site_factors(assign([formula]))["tolerance_factor"][0] > UNTILTED_ABOVE
        )
        phases = ("cubic" if roomy else "rhombohedral",)
    alloy = len(end_members(formula)) > 1
    return [Phase(formula, phase, quasi_random=quasi_random and alloy) for phase in phases]


def _metals(formula: str) -> dict[int, list[str]]:
    metals: dict[int, list[str]] = {}
    for ion, (_, charge) in _sites(formula)["B"].items():
        if ion != "vacancy":
            metals.setdefault(round(charge), []).append(ion)
    return metals


def end_members(formula: str) -> list[str]:
    (a_ions, _, halides), metals = _sites(formula).values(), _metals(formula)
    choices = product(a_ions, product(*metals.values()), halides)
    return [f"{a}{b[0]}{x}3" if 2 in metals else f"{a}2{''.join(b)}{x}6" for a, b, x in choices]


def _halides(a: str, b: str, charge: int, x: str) -> Iterator[tuple[str, tuple[str, str, str]]]:
    """Prototypes and their ions. Ternaries with molecules have too many atoms and orientations to try."""
    for ion in [a, b] if charge == 1 else [a]:
        salts = ["cesiumchloride"] if ion in MOLECULES else ["rocksalt"]
        salts += {"Cs": ["cesiumchloride"], "In": ["cesiumchloride"], "Ag": ["zincblende"]}.get(ion, [])
        yield from ((name, (ion, "", x)) for name in salts)
    binaries = {
        2: ["dihalide"] if b == "Ge" or x == "I" else ["dihalide", "cotunnite"],
        3: ["trihalide"],
        4: ["tetrahalide"],
    }
    ternaries = {
        2: ["delta", "hexagonal", "isolated"],
        3: ["sheet", "dimer"] if x == "I" or b == "In" else ["sheet"],
    }
    yield from ((name, ("", b, x)) for name in binaries.get(charge, []))
    yield from ((name, (a, b, x)) for name in ternaries.get(charge, []) if a not in MOLECULES)


@lru_cache
def _proportions(form: str) -> list[int]:
    counts = np.bincount(prototype(form).get_tags(), minlength=3)[[A, B, X]]
    return (counts // np.gcd.reduce(counts)).tolist()


def competing_phases(formula: str, phases: tuple[str, ...]) -> list[Phase]:
    """An alloy's end members, A2BX6 among them, and the binary and ternary halides of its ions."""
    (a_ions, _, halides), found = _sites(formula).values(), []
    metals = [(ion, charge) for charge, ions in _metals(formula).items() for ion in ions]
    for a, (b, charge), x in product(a_ions, metals, halides):
        for form, ions in _halides(a, b, charge, x):
            name = "".join(
                ion + str(n) * (n > 1) for ion, n in zip(ions, _proportions(form), strict=True) if n
            )
            found.append(Phase(name, form, COMPETING, ions))
    if len(ends := end_members(formula)) > 1:
        found += [phase for end in ends for phase in forms(end, phases, False)]
    return list(dict.fromkeys(found))
