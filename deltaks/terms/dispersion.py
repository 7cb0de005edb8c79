"""The two-body D3 dispersion energy, −½ Σ (f₆ C₆/r⁶ + f₈ s₈ C₈/r⁸), from the dftd3 package.

Grimme, Antony, Ehrlich and Krieg, J. Chem. Phys. 132, 154104 (2010).
"""

import numpy as np
from dftd3.interface import DispersionModel, RationalDampingParam, ZeroDampingParam
from pyscf.data.elements import charge
from torch import Tensor

from deltaks.engine.crystal import Crystal
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.term import Classical

DAMPINGS = {"d3": ZeroDampingParam, "d3bj": RationalDampingParam}


class Dispersion(Classical):
    def __init__(self, crystal: Crystal, damping: str, functional: str) -> None:
        super().__init__(crystal.geometry)
        self.numbers = np.array([charge(symbol) for symbol in crystal.symbols])
        self.parameters = DAMPINGS[damping](method=functional, atm=False)

    def of(self, geometry: Geometry) -> Tensor:
        """The package's energy, with its derivatives attached for autograd."""
        lattice, fractional = geometry.numpy()
        model = DispersionModel(self.numbers, fractional @ lattice, lattice, np.ones(3, bool))
        found = {name: geometry.tensor(x) for name, x in model.get_dispersion(self.parameters, True).items()}
        fixed = geometry.lattice.detach()
        linear = (found["gradient"] * (geometry.fractional @ fixed)).sum()
        linear = linear + (found["virial"] * (fixed.inverse() @ geometry.lattice)).sum()
        return found["energy"] + (linear - linear.detach())
